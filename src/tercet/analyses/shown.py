"""How any result prints, shows in a notebook, and turns into plain data."""

from typing import Any


class Shown:
    record: Any

    def __repr__(self) -> str:
        from tercet.present.text import to_text

        return to_text(self.record)

    def _repr_html_(self) -> str:
        from tercet.present.html import to_html

        return to_html(self.record)

    def to_dict(self) -> dict[str, Any]:
        """Every number and note, as plain data that is strict JSON."""
        from tercet.present.data import to_dict

        return to_dict(self.record)
