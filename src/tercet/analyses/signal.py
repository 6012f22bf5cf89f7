"""Does a trait follow the tree?"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.analyses.fit import Fit, _check_options, _is_number, fit
from tercet.analyses.shown import Shown
from tercet.answers.answer import lazy, make_table
from tercet.answers.frequentist import TEST_COLUMNS
from tercet.answers.mk_answers import TERM, MkBayes, MkLikelihood
from tercet.answers.record import FrequentistRecord, ModelRecord, TermRecord
from tercet.answers.signal_record import SignalRecord
from tercet.engines.mk import Mk
from tercet.engines.shuffling import Shuffled, blomberg_test, parsimony_test
from tercet.engines.threads import serial_blas
from tercet.engines.tip_states import TipStates
from tercet.errors import InputError, TercetWarning
from tercet.inputs.cells import number_name
from tercet.inputs.reading import read_table
from tercet.inputs.table import Table
from tercet.inputs.tree_reading import read_tree
from tercet.models.model import Specification
from tercet.models.species import check_distinct, check_lengths
from tercet.models.traits import TipTraits, Trait, read_traits
from tercet.present.waiting import showing_progress
from tercet.progress import announce

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STATES, MOST_PERMUTATIONS = 20, 1_000_000
PLOTS = ("all", "tree", "null", "lambda")


class Permutation:
    """The frequentist answer: a statistic against its values when the tips are shuffled."""

    def __init__(self, signal: "Signal") -> None:
        self._signal, self._working = signal, signal._working

    @lazy
    def _shuffled(self) -> Shuffled:
        signal = self._signal
        tree, trait, effort = signal._tree, signal._trait, (signal._permutations, signal._seed)
        announce("Shuffling the trait across the tips")
        if trait.states:
            return parsimony_test(TipStates(tree, len(trait.states)), trait.values, *effort)
        return blomberg_test(tree, trait.values, *effort)

    @property
    def null(self) -> np.ndarray:
        """The statistic of each shuffle."""
        return self._shuffled.null.copy()

    @property
    def _name(self) -> str:
        return "parsimony steps" if self._signal._trait.states else "Blomberg's K"

    @lazy
    def terms(self) -> pd.DataFrame:
        found = self._shuffled
        row = [f"{self._name}, by permutation", found.observed, np.nan, np.nan, found.p]
        return make_table({TERM: row}, TEST_COLUMNS)

    @lazy
    def coefficients(self) -> pd.DataFrame:
        """Those of the lambda model. Shuffling estimates nothing for a categorical trait."""
        if not self._signal._trait.states:
            return self._signal._lambda.frequentist.coefficients
        return make_table({}, ["estimate", "se", "df", "statistic", "p", "lower", "upper"])

    @lazy
    def record(self) -> FrequentistRecord:
        method = f"{self._name} against {len(self.null):,} shuffles of the tips; "
        if self._signal._trait.states:
            method += "ties are ordered by likelihood; this test gives no intervals"
        else:
            method += "the estimates are those of Pagel's lambda model"
        return FrequentistRecord(terms=self.terms, coefficients=self.coefficients, method=method)


class Signal(Shown):
    """Three answers on the term "phylogeny". Each table is computed when it is first used."""

    def __init__(
        self, data: TipTraits, table: Table, asked: Specification, permutations: int
    ) -> None:
        self._data, self._table, self._asked, self._lock = data, table, asked, RLock()
        self._tree, self._permutations, self._seed = data.tree, permutations, asked.seed
        self._trait, self._remarks = _as_states_if_two(data.traits[0])
        self.n = len(self._tree.tips)
        self.frequentist = Permutation(self)
        self.likelihood: Any
        self.bayes: Any
        if self._trait.states:
            mk, trait = self._mk(), self._trait
            self.likelihood = MkLikelihood(mk, trait, asked.level, self._working)
            self.bayes = MkBayes(mk, trait, asked.level, asked.prior_odds, self._working)
        else:
            check_lengths(self._tree)
            check_distinct(self._tree)
            self._lambda = self._fit("lambda")
            self.likelihood, self.bayes = self._lambda.likelihood, self._lambda.bayes

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, showing_progress(), serial_blas, np.errstate(all="ignore"):
            yield

    def _mk(self) -> Mk | None:
        name, size = self._trait.name, len(self._trait.states)
        if size > MOST_STATES or size == self.n:
            raise InputError(
                f"{name} has {size} categories among {self.n} species. Signal needs at most "
                f"{MOST_STATES}, some of them shared. Merge categories, or name another column."
            )
        try:
            check_lengths(self._tree)
            check_distinct(self._tree)
        except InputError as reason:
            self._remarks.append(f"Only parsimony could be used, not the Mk model. {reason}")
            warnings.warn(self._remarks[-1], TercetWarning, stacklevel=4)
            return None
        return Mk(TipStates(self._tree, size), self._trait.values, self._seed)

    def _fit(self, evolution: str) -> Fit:
        asked = self._asked
        return fit(
            "trait ~ 1", {"trait": self._trait.values, "tip": pd.Categorical(self._tree.names)},
            family="gaussian", tree=self._tree, species="tip", evolution=evolution,
            level=asked.level, prior_odds=asked.prior_odds, seed=asked.seed,
        )  # fmt: skip

    @lazy
    def models(self) -> pd.DataFrame:
        """Models of evolution: `n_parameters`, `loglik`, `aic`, `delta_aic` and `weight`."""
        own = self.likelihood
        rows = {"none": (own.n_parameters - 1, own.loglik - own.terms["log_lr"][TERM])}
        if self._trait.states:
            fitted = {"mk": own}
        else:
            brownian, ou = self._fit("brownian").likelihood, self._fit("ou").likelihood
            fitted = {"brownian": brownian, "lambda": own, "ou": ou}
        rows |= {name: (one.n_parameters, one.loglik) for name, one in fitted.items()}
        table = make_table(rows, ["n_parameters", "loglik"])
        aic = 2 * (table["n_parameters"] - table["loglik"])
        support = np.exp((aic.min() - aic) / 2)
        return table.assign(aic=aic, delta_aic=aic - aic.min(), weight=support / support.sum())

    @lazy
    def notes(self) -> list[str]:
        """All that the user must know about the three answers."""
        own = [*self._remarks, *self.likelihood.notes, *self.bayes.notes]
        return list(dict.fromkeys([*self._data.notes, *own]))

    @lazy
    def record(self) -> SignalRecord:
        trait, asked = self._trait, self._asked
        term = TermRecord(name=TERM, kind="variance", coefficients=(), references={})
        model = ModelRecord(
            formula=f"{trait.name} ~ 1", source=self._table.source, response=trait.name,
            family="categorical" if trait.states else "gaussian", link="identity",
            family_reason=None, success=None, variance=None, n=self._data.rows,
            rows_in_table=self._table.n_rows, level=asked.level, prior_odds=asked.prior_odds,
            seed=asked.seed, terms=(term,), groupings=(),
            tree=f"{self.n:,} species of {self._tree.source}",
        )  # fmt: skip
        counts = np.bincount(trait.values).tolist() if trait.states else []
        return SignalRecord(
            model=model, frequentist=self.frequentist.record, likelihood=self.likelihood.record,
            bayes=self.bayes.record, variance_shares=None, notes=tuple(self.notes),
            states=dict(zip(trait.states, counts, strict=True)), models=self.models,
            permutations=self._permutations, null_mean=float(self.frequentist.null.mean()),
        )  # fmt: skip

    def plot(self, kind: str = "all") -> "Figure":
        """The "tree" with the trait, the shuffled "null", the evidence on "lambda", or "all"."""
        from tercet.present.plots import signal as plots

        kinds = PLOTS[:-1] if self._trait.states else PLOTS
        if kind not in kinds:
            raise InputError(f"The plots of this trait are {', '.join(kinds)}, not {kind!r}.")
        panels: list[plots.Panel] = []
        with self._working():
            if kind in ("all", "null"):
                found = self.frequentist._shuffled
                panels.append(plots.null_panel(self.frequentist._name, found))
            if kind in ("all", "lambda") and not self._trait.states:
                grid = np.linspace(0, 1, 201)
                ratios = np.exp(self._lambda._phylogeny.profile(grid) - self.likelihood.loglik)
                panels.append(plots.lambda_panel(grid, ratios, self.bayes.draws["lambda"]))
        if kind in ("all", "tree"):
            return plots.tree_figure(self._tree, self._trait, panels)
        return plots.panel_figure(panels[0])


def _as_states_if_two(trait: Trait) -> tuple[Trait, list[str]]:
    values, codes = np.unique(trait.values, return_inverse=True)
    if trait.states or len(values) > 2:
        return trait, []
    note = f"{trait.name} takes only two values, so it was treated as categorical."
    return Trait(trait.name, codes, tuple(map(number_name, values))), [note]


def signal(
    trait: str,
    data: Any,
    *,
    tree: Any,
    species: str | None = None,
    average: bool = False,
    permutations: int | None = None,
    prior_odds: float = 1,
    level: float = 0.95,
    seed: int = 0,
) -> Signal:
    """Test whether related species resemble each other in a trait, three ways.

    Args:
        trait: A column, or an expression such as "log(mass)". Text, a column of two values and
            "factor(code)" are categorical.
        data: A path, a pandas or polars frame, a dict of columns, or what `read_table` returns.
        tree: The path or text of a Newick or NEXUS tree, or what `read_tree` returns.
        species: The column of species' names. The default is the one that matches the tips.
        average: Use each species' mean, where it has several rows.
        permutations: How many shuffles. The default is 9,999, or 999 above 2,000 species.
        prior_odds: The odds on signal before the data, for its posterior probability.
        level: Of all the intervals.
        seed: The same seed gives the same numbers.
    """
    asked = Specification(formula="", prior_odds=prior_odds, level=level, seed=seed)
    _check_options(asked)
    if permutations is not None and not (
        _is_number(permutations, Integral) and 99 <= permutations <= MOST_PERMUTATIONS
    ):
        raise InputError(f"Use 99 to {MOST_PERMUTATIONS:,} permutations, not {permutations!r}.")
    with showing_progress():
        announce("Reading the table and the tree")
        table = read_table(data)
        found = read_traits([trait], table, read_tree(tree), species, average)
        count = permutations or (9_999 if len(found.tree.tips) <= 2_000 else 999)
        return Signal(found, table, asked, int(count))
