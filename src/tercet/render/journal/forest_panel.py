"""What a forest plot shows, and a funnel plot too."""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.arrays import Array
from tercet.render.journal.panels import Panel

MOST_LABELLED = 60


@dataclass(frozen=True, kw_only=True)
class Forest(Panel):
    labels: Sequence[str]
    y: Array
    errors: Array
    z: float  # How many of those an interval reaches.
    weights: Array
    fitted: Array | None = None  # By the moderators, if there are any.
    overall: Array | None = None  # The estimate and its interval, and then the prediction interval.

    @property
    def is_labelled(self) -> bool:
        return len(self.y) <= MOST_LABELLED


class Funnel(Forest):
    """With moderators, it shows what they leave."""
