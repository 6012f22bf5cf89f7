"""The sections that each kind of record shows."""

from tercet.answers.record import ComparisonRecord, GroupTestsRecord, Result
from tercet.present.comparison import comparison_sections
from tercet.present.document import Section
from tercet.present.groups import group_sections
from tercet.present.result import result_sections

Record = Result | ComparisonRecord | GroupTestsRecord


def sections(record: Record) -> list[Section]:
    match record:
        case Result():
            return result_sections(record)
        case ComparisonRecord():
            return comparison_sections(record)
        case GroupTestsRecord():
            return group_sections(record)
