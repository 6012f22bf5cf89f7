"""Tables of counts: association, change within pairs, and goodness of fit."""

import math
import os
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tercet.analyses.answered import DRAWS, Rows, is_number, question
from tercet.analyses.classic import (
    SAMPLED,
    Classic,
    OneParameter,
    check_no_direction,
    check_switches,
)
from tercet.analyses.proportion import Proportion
from tercet.answers import count_tables
from tercet.answers.answer import lazy
from tercet.answers.binomial import Binomial
from tercet.answers.counts_record import CountsRecord
from tercet.answers.one_parameter import Posterior, allows, normal_p
from tercet.answers.record import ModelRecord
from tercet.answers.references import floored
from tercet.arrays import Array
from tercet.engines.rearrangements import fisher_p, multinomial_p
from tercet.engines.sampler import stream
from tercet.errors import InputError
from tercet.inputs.quantities import chosen_from
from tercet.inputs.reading import read_table
from tercet.inputs.table import Table
from tercet.models.counts import (
    Counts,
    check_margins,
    expected_shares,
    given_counts,
    paired_counts,
    tabulate,
    written_counts,
)

_FEW_EXPECTED = 5
_FEW_CHANGES = 25
_MOST_EXACT = 10**9 - 1
_MOST_SHIFTS = 200_000


def contingency(
    row: Any,
    column: Any = None,
    data: Any = None,
    *,
    count: str | None = None,
    paired: bool = False,
    expected: Any = None,
    alternative: str = "two-sided",
    exact: bool | None = None,
    correct: bool = True,
    sampling: str = "rows",
    concentration: float = 1,
    level: float = 0.95,
    prior_odds: float = 1,
    seed: int = 0,
) -> Classic:
    """Test counts: `contingency("smoke", "low", data)`, or `contingency([[10, 2], [3, 9]])`.

    One column, or one list of counts, is tested for goodness of fit.

    Args:
        row: The column of groups, or else the counts themselves, or a file that holds them.
        column: The column of outcomes.
        count: A column that says how many individuals each row stands for.
        paired: Whether rows and columns are the same individuals twice (McNemar's test).
        expected: For goodness of fit, shares or ratios, in order or by name. By default, equal.
        alternative: "two-sided", or whether an odds ratio is "less" or "greater" than 1.
        exact: Whether to use an exact test and not chi-square. By default, if counts are small.
        correct: Whether the chi-square of a 2 × 2 table has a continuity correction.
        sampling: For the Bayes factor, which totals the design fixed: those of the "rows", of the
            "columns", or only the grand total ("joint").
        concentration: Of each cell in the Dirichlet prior; 1 is uniform.
    """
    check_switches(paired=paired, exact=exact, correct=correct)
    chosen_from("sampling", sampling, ["rows", "columns", "joint"])
    if not (is_number(concentration) and 1 <= concentration <= 1e6):
        raise InputError(f"The concentration must be from 1 to a million, not {concentration!r}.")
    counts = _read(row, column, data, count)
    is_table = counts.values.ndim == 2
    if expected is not None if is_table else paired:
        raise InputError(
            "Expected shares go with one column or one list of counts, and pairs with two "
            "columns or a 2 × 2 table."
        )
    term = "change" if paired else "association" if is_table else "departure"
    model = question(
        " ~ ".join(reversed(counts.names)), [term], n=int(counts.values.sum()), level=level,
        prior_odds=prior_odds, seed=seed, source=counts.source or "the table",
    )  # fmt: skip
    if paired:
        return McNemar(model, alternative, counts, exact, correct)
    if not is_table:
        check_no_direction(alternative, "Goodness of fit (unlike proportion)")
        counts, shares = expected_shares(counts, expected)
        return GoodnessOfFit(model, counts, shares, exact, concentration)
    check_margins(counts)
    kind = OddsRatio if counts.values.shape == (2, 2) else Association
    result = kind(model, alternative, counts, exact, correct, sampling, concentration)
    if kind is Association:
        check_no_direction(alternative, "A table larger than 2 × 2")
    return result


def _read(row: Any, column: Any, data: Any, count: str | None) -> Counts:
    if data is None and isinstance(row, str):
        if isinstance(column, str) and not os.path.isfile(column):
            raise InputError(f'Give the table too, as in contingency("{row}", "{column}", data).')
        column, data = None, column
    if data is not None:
        return tabulate(read_table(data), [row] if column is None else [row, column], count)
    if column is not None or count is not None:
        raise InputError(
            "Give either the names of columns and their table, or one table of counts, such as "
            "[[10, 2], [3, 9]]."
        )
    is_file = isinstance(row, str | os.PathLike | Table)
    return written_counts(read_table(row)) if is_file else given_counts(row)


def _labelled(counts: Counts, values: Array) -> Any:
    axes = [
        pd.Index(some, name=name) for name, some in zip(counts.names, counts.levels, strict=True)
    ]
    return pd.DataFrame(values, *axes) if len(axes) == 2 else pd.Series(values, *axes, name="count")


class _OfCounts(Classic):
    observed: Any
    expected: Any

    @lazy
    def record(self) -> CountsRecord:
        usual = super().record
        known = {field.name: getattr(usual, field.name) for field in fields(usual)}
        observed, expected = pd.DataFrame(self.observed), pd.DataFrame(self.expected)
        return CountsRecord(**known, observed=observed, expected=expected)


class _ChiSquare(_OfCounts):
    """Counts against those that the null hypothesis expects."""

    def __init__(
        self, model: ModelRecord, alternative: str, counts: Counts, means: Array,
        exact: bool | None, prior: float,
    ) -> None:  # fmt: skip
        super().__init__(model, alternative, counts.notes)
        self._counts, self._values, self._means = counts, counts.values, means
        self._concentration = prior
        self._df = math.prod(size - 1 for size in means.shape)
        self.observed, self.expected = _labelled(counts, counts.values), _labelled(counts, means)
        self._squares = float(((counts.values - means) ** 2 / means).sum())
        # Rounding must not take an expected count of exactly 5 below it.
        self._is_sparse = means.min() < _FEW_EXPECTED - 1e-9
        small = self._is_sparse or (
            means.shape == (2, 2) and means.min() < 2 * _FEW_EXPECTED - 1e-9
        )
        self._exact = small and self.n <= _MOST_EXACT if exact is None else exact
        if self._exact and self.n > _MOST_EXACT:
            raise InputError("An exact test is limited to a total under 10^9. Use chi-square.")

    def _chi_square(self) -> tuple[str, float, float, float, str]:
        if self._is_sparse:
            self._note(
                f"An expected count is only {self._means.min():.2g}, so the chi-square p is "
                "unreliable. Prefer the exact test."
            )
        p = special.chdtrc(self._df, self._squares)
        return "chi-square", self._squares, self._df, p, "Pearson's chi-square test"

    def _ratios(self) -> Rows:
        return {self._term: [count_tables.log_ratio(self._values, self._means), self._df]}

    def _facts(self) -> dict[str, str]:
        source = f" in {self._counts.source}" if self._counts.source else ""
        return super()._facts() | {"Total": f"{self.n:,}{source}", "Rows": ""}


class Association(_ChiSquare):
    """Independence of rows and columns. Also has `observed`, `expected` and `residuals`."""

    _how = "multinomial, maximum likelihood", "closed form (Gunel and Dickey)"

    def __init__(
        self, model: ModelRecord, alternative: str, counts: Counts, exact: bool | None,
        correct: bool, sampling: str, prior: float,
    ) -> None:  # fmt: skip
        table = counts.values
        rows, columns = table.sum(axis=1) / model.n, table.sum(axis=0) / model.n
        super().__init__(
            model, alternative, counts, model.n * np.outer(rows, columns), exact, prior
        )
        self._title = f"Association of {' and '.join(counts.names)}"
        self._correct, self._sampling = correct, sampling
        self._sampled = table.T if sampling == "columns" else table
        spread = np.sqrt(self._means * np.outer(1 - rows, 1 - columns))
        self.residuals = (self.observed - self.expected) / spread

    def _test(self) -> tuple[str, float, float, float, str]:
        if not self._exact:
            return self._chi_square()
        p, is_exact = fisher_p(self._values, self._model.seed)
        method = "Fisher's exact test" + f", from {SAMPLED}" * (not is_exact)
        return "Fisher exact" if is_exact else "Fisher sampled", math.nan, math.nan, p, method

    def _confidence(self) -> Rows:
        return {"Cramer's V": [math.sqrt(self._squares / self.n / (min(self._values.shape) - 1))]}

    def _maximum(self) -> tuple[float, float]:
        table = self._sampled.reshape(1, -1) if self._sampling == "joint" else self._sampled
        lost = count_tables.log_ratio(self._values, self._means)
        lost -= self.likelihood.terms["log_lr"].iloc[0]  # By a one-sided alternative.
        return count_tables.log_multinomial(table) - lost, table.size - len(table)

    @property
    def _log_factor(self) -> float:
        return count_tables.log_association_factor(
            self._sampled, self._concentration, fixed_rows=self._sampling != "joint"
        )

    def _factors(self) -> Rows:
        return {self._term: [self._log_factor, 0.0]}

    def _priors(self) -> dict[str, str]:
        within = {"rows": self._counts.names[0], "columns": self._counts.names[1]}
        place = f"within each {within[self._sampling]}" if self._sampling in within else "of cells"
        return {self._term: f"Dirichlet({self._concentration:g}) on the shares {place}"}

    def _subject(self) -> tuple[str, str]:
        return {"less": "a negative", "greater": "a positive"}.get(self.alternative, "an"), ""


class OddsRatio(Association, OneParameter):
    """A 2 × 2 table."""

    _claim, _parameter = "the odds ratio is {} than 1", "odds_ratio"
    _how = Association._how[0], "closed form (Gunel and Dickey) and numerical integration"

    @lazy
    def _table(self) -> count_tables.TwoByTwo:
        return count_tables.TwoByTwo(self._values)

    def _test(self) -> tuple[str, float, float, float, str]:
        if self._exact:
            if min(*self._values.sum(axis=0), *self._values.sum(axis=1)) > _MOST_SHIFTS:
                raise InputError(
                    f"Fisher's test needs one margin under {_MOST_SHIFTS:,}. With counts so large, "
                    "chi-square gives the same answer."
                )
            method = "Fisher's exact test and interval, conditional estimate"
            return (
                "Fisher exact",
                math.nan,
                math.nan,
                self._table.fisher_p(self.alternative),
                method,
            )
        name, *_, method = self._chi_square()
        excess, variance = (self._values - self._means)[0, 0], 1 / (1 / self._means).sum()
        z, p = normal_p(excess, variance, self.alternative, self._correct / 2)
        method += " with Yates' correction" * bool(self._correct) + ", Cornfield's interval"
        return name, z * z, 1, p, method

    def _confidence(self) -> Rows:
        table, (_, statistic, df, *_) = self._table, self._tested
        if self._exact:
            best, *ends = table.conditional(self.alternative, self._level)
            self._check_agreement(1, *np.exp(ends))
        else:
            best = table.best
            ends = list(table.score_interval(self.alternative, self._level, self._correct / 2))
        return {self._parameter: [np.exp(best), math.nan, df, statistic, self._p, *np.exp(ends)]}

    def _ratios(self) -> Rows:
        return (
            super()._ratios()
            if allows(self.alternative, self._table.best)
            else {self._term: [0, 1]}
        )

    def _support(self) -> Rows:
        return {
            self._parameter: list(np.exp([self._table.best, *self._table.support(self._level)]))
        }

    def _shown(self, values: Array) -> Array:
        return np.exp(values)

    def _moments(self) -> float:
        return min(self._values[0, 1], self._values[1, 0]) + self._concentration

    def _integrate(self) -> tuple[Posterior, float]:
        def log_density(log_odds: Array) -> Array:
            return self._table.log_posterior(log_odds, self._concentration)

        posterior = whole = Posterior(log_density, 0.0, "two-sided")
        if self.alternative == "two-sided":
            return posterior, self._log_factor
        # The prior gives each side a half.
        posterior = Posterior(log_density, 0.0, self.alternative)
        return posterior, self._log_factor + posterior.log_mass - whole.log_mass + math.log(2)

    def _factors(self) -> Rows:
        two_sided = self.alternative == "two-sided"
        return super()._factors() if two_sided else OneParameter._factors(self)

    def _priors(self) -> dict[str, str]:
        return self._prior(super()._priors()[self._term])

    def _facts(self) -> dict[str, str]:
        (group, outcome), (groups, outcomes) = self._counts.names, self._counts.levels
        odds = f"of {outcome} = {outcomes[1]}, in {group} = {groups[1]} against {groups[0]}"
        return {"Odds ratio": odds} | super()._facts()


class McNemar(Proportion, _OfCounts):
    """Only the pairs that changed say anything: did they go either way equally often?"""

    _parameter = "odds_ratio"
    _how = "binomial, given the number of changes", "numerical integration"

    def __init__(
        self, model: ModelRecord, alternative: str, counts: Counts, exact: bool | None,
        correct: bool,
    ) -> None:  # fmt: skip
        self.observed = paired_counts(counts)
        self.expected = (self.observed + self.observed.to_numpy().T) / 2
        (_, forward), (back, _) = self.observed.to_numpy().tolist()
        if not forward + back:
            raise InputError(
                "No pair changed its outcome, so McNemar's test has nothing to compare. For an "
                f"upper limit on the rate of change, use proportion with 0 of {model.n}."
            )
        super().__init__(model, alternative, counts.notes, Binomial(forward, back), 0.5)
        self._title = f"McNemar's test of {' and '.join(counts.names)}"
        self._claim, self._correct = OddsRatio._claim, correct
        self._exact = forward + back < _FEW_CHANGES if exact is None else exact

    def _shown(self, values: Array) -> Array:
        return np.exp(values)

    def _moments(self) -> float:
        return self._data.failures + 1 / self._shape[0]

    def _test(self) -> tuple[str, float, float, float, str]:
        if self._exact:
            return "McNemar exact", *super()._test()[1:]
        data = self._data
        z, p = normal_p(data.successes - data.failures, data.n, self.alternative, self._correct)
        method = "chi-square" + " with continuity correction" * bool(self._correct)
        return "McNemar chi-square", z * z, 1, p, f"{method}, Clopper-Pearson interval"

    def _confidence(self) -> Rows:
        ends = np.exp(special.logit(self._data.confidence(self.alternative, self._level)))
        self._check_agreement(1, *ends)
        best, (_, statistic, df, *_) = np.exp(self._data.log_odds), self._tested
        return {self._parameter: [best, math.nan, df, statistic, self._p, *ends]}

    def _facts(self) -> dict[str, str]:
        (first, second), data = self.observed.index, self._data
        odds = f"{data.successes:,} pairs from {first} to {second}, over {data.failures:,} back"
        return {"Odds ratio": odds, "Pairs": f"{self.n:,}", "Rows": ""} | Classic._facts(self)

    def _subject(self) -> tuple[str, str]:
        return "a net", ""


class GoodnessOfFit(_ChiSquare):
    """Counts against stated shares. Also has `observed`, `expected` and `residuals`."""

    _how = "multinomial, maximum likelihood", "closed form"

    def __init__(
        self, model: ModelRecord, counts: Counts, shares: Array, exact: bool | None, prior: float
    ) -> None:
        super().__init__(model, "two-sided", counts, model.n * shares, exact, prior)
        self._title, self._shares = f"Goodness of fit of {counts.names[0]}", shares
        self.residuals = (self.observed - self.expected) / np.sqrt(self._means * (1 - shares))
        self._parts = {
            f"share[{level}]": Binomial(count, self.n - count)
            for level, count in zip(counts.levels[0], counts.values.tolist(), strict=True)
        }

    def _test(self) -> tuple[str, float, float, float, str]:
        if not self._exact:
            return self._chi_square()
        p, is_exact = multinomial_p(self._values, self._shares, self._model.seed)
        method = "exact multinomial test" + ", from 99,999 random samples" * (not is_exact)
        return f"multinomial {'exact' if is_exact else 'sampled'}", math.nan, math.nan, p, method

    def _confidence(self) -> Rows:
        return {
            name: part.estimate("two-sided", self._level, floored(part.p(share, "two-sided")))
            for (name, part), share in zip(self._parts.items(), self._shares, strict=True)
        }

    def _support(self) -> Rows:
        parts = self._parts.items()
        return {name: list(special.expit(part.support(self._level))) for name, part in parts}

    def _maximum(self) -> tuple[float, float]:
        return count_tables.log_multinomial(self._values), self._df

    def _factors(self) -> Rows:
        mean = count_tables.log_dirichlet_mean(self._values, self._concentration)
        return {self._term: [mean - self._values @ np.log(self._shares), 0.0]}

    def _log_evidence(self) -> tuple[float, float]:
        null = count_tables.log_multinomial(self._values, self._shares)
        return null + self._factors()[self._term][0], 0.0

    def _credible(self) -> Rows:
        own = self._values + self._concentration
        rest, mean = own.sum() - own, own / own.sum()
        chances = np.array([[1], [1 - self._level], [1 + self._level]]) / 2
        ends, above = (
            special.betaincinv(own, rest, chances),
            special.betaincc(own, rest, self._shares),
        )
        rows = np.column_stack([mean, np.sqrt(mean * (1 - mean) / (own.sum() + 1)), *ends, above])
        return {
            name: [*row, math.prod(DRAWS), 1] for name, row in zip(self._parts, rows, strict=True)
        }

    def _draws(self) -> dict[str, Array]:
        rng = stream(self._model.seed, "posterior")
        draws = rng.dirichlet(self._values + self._concentration, DRAWS)
        return dict(zip(self._parts, np.moveaxis(draws, -1, 0), strict=True))

    def _priors(self) -> dict[str, str]:
        return {"shares": f"Dirichlet({self._concentration:g})"}

    def _subject(self) -> tuple[str, str]:
        return "a", ""
