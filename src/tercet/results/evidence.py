"""What p, AIC and the Bayes factor say about one term, before it is put into words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

LEAST_FACTOR = 3  # A Bayes factor between this and its reciprocal settles nothing.
EFFECT, NO_EFFECT, UNDECIDED, UNRELIABLE = "effect", "no effect", "undecided", "unreliable"


@dataclass(frozen=True, slots=True)
class Evidence:
    """The three answers about one term."""

    name: str
    p: float
    delta_aic: float
    log_bf: float
    threshold: float  # Of p.
    count: int = 1  # Of the comparisons that it is one of.
    intervals_agree: bool = True
    withheld: str = ""  # Why it has no verdict.
    survived: tuple[str, ...] = ()  # The assumptions that it was shown not to need.
    weaker: tuple[str, float] | None = None  # One that flatters it, and the robust p without that.
    part: str = NO_EFFECT  # Where it joins other terms, the strongest finding among those.

    @property
    def significant(self) -> bool:
        return self.p < self.threshold

    @property
    def direction(self) -> int:
        """1 if the Bayes factor favours the term, -1 if it is against it, and otherwise 0."""
        bar = math.log(LEAST_FACTOR)
        if self.log_bf <= -bar:
            return -1
        # The largest of many Bayes factors is large by chance, unless a test has allowed for that.
        return int(self.log_bf >= bar + (0 if self.significant else math.log(self.count)))

    @property
    def finding(self) -> str:
        if self.withheld:
            return UNRELIABLE
        if self.significant and self.part == EFFECT:
            return EFFECT
        if self.significant:
            return EFFECT if self.direction > 0 or math.isnan(self.log_bf) else UNDECIDED
        if self.direction < 0:  # Berger (1982): to rule out the whole, rule out each part.
            return NO_EFFECT if self.part == NO_EFFECT else UNDECIDED
        return EFFECT if self.direction > 0 and math.isnan(self.p) else UNDECIDED


def thresholds(p: pd.Series, families: Sequence[Sequence[str]], alpha: float) -> dict[str, float]:
    """Holm's (1979) steps over families whose p-values each allow only for their own members."""
    found: dict[str, float] = {}
    left = [list(family) for family in families]
    while left:
        threshold = alpha / len(left)
        found |= {name: threshold for family in left for name in family}
        still = [family for family in left if not all(p[name] < threshold for name in family)]
        left = still if len(still) < len(left) else []
    return found


def intervals_agree(tables: Sequence[pd.DataFrame], names: Iterable[str], null: float) -> bool:
    """Whether the confidence, support and credible intervals of these estimates tell one story.

    `null` is their value with no effect, or NaN where the term's test is not about that.
    """
    shared = [name for name in names if all(name in table.index for table in tables)]
    confidence, support, credible = (table.loc[shared] for table in tables)
    for estimates in (confidence["estimate"], support["estimate"], credible["median"]):
        for table in (confidence, support, credible):
            if ((estimates < table["lower"]) | (estimates > table["upper"])).any():
                return False
    width = confidence["upper"] - confidence["lower"]
    if any(
        ((credible[end] - confidence[end]).abs() > width / 2).any() for end in ("lower", "upper")
    ):
        return False
    holds = [(t["lower"] <= null) & (null <= t["upper"]) for t in (confidence, support, credible)]
    # Of several estimates, one that all three set apart from the null is enough.
    return bool((~(holds[0] | holds[1] | holds[2])).any() or holds[0].all())
