"""One row of a file or sheet, before the table has been found."""

from collections.abc import Sequence
from typing import NamedTuple

from tercet.inputs.cells import tidy


class Row(NamedTuple):
    number: int  # As the user's editor or spreadsheet shows it.
    cells: Sequence[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, map(tidy, self.cells)))
