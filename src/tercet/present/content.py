"""The sections that each kind of record shows."""

from importlib import import_module

from tercet.present.document import Section

# By the record's class. Imported on first use, so that light commands do not wait for pandas.
_PRESENTERS = {
    "Result": "result.result_sections",
    "SummaryRecord": "table_summary.summary_sections",
    "AnsweredRecord": "answered.answered_sections",
    "ComparisonRecord": "comparison.comparison_sections",
    "SignalRecord": "signal.signal_sections",
    "IndependentContrastsRecord": "signal.contrast_sections",
    "GroupTestsRecord": "groups.group_sections",
    "WrittenResult": "written.written_sections",
    "PosteriorRecord": "written.posterior_sections",
    "CountsRecord": "counts.counts_sections",
    "RuleRecord": "rule.rule_sections",
    "DiagnosticRecord": "diagnostic.diagnostic_sections",
    "ScreenRecord": "screen.screen_sections",
    "PowerRecord": "power.power_sections",
    "PlanRecord": "power.plan_sections",
    "CheckRecord": "checks.check_sections",
    "SensitivityRecord": "checks.sensitivity_sections",
    "CoverageRecord": "coverage.coverage_sections",
}


def sections(record: object) -> list[Section]:
    module, function = _PRESENTERS[type(record).__name__].rsplit(".", 1)
    return getattr(import_module(f"tercet.present.{module}"), function)(record)
