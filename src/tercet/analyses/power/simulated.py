"""The power of a planned study, by simulating it from a fit."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.analyses.batches.batch import batch_route
from tercet.analyses.batches.replicates import Replicates
from tercet.analyses.batches.workers import run_tasks
from tercet.analyses.power.justification import Pilot, justification, simulated_sentences, to_enrol
from tercet.analyses.power.plan import Plan, PlanRecord, plan_document
from tercet.analyses.power.scenarios import (
    MOST_ROWS,
    Scenario,
    groupings,
    scenarios_of,
    stated_truth,
)
from tercet.arrays import Array
from tercet.errors import InputError
from tercet.messages import listed
from tercet.numerics.streams import stream
from tercet.options.power import PowerOptions
from tercet.options.quantities import amount, chosen_from, whole_number
from tercet.regression.answers.fitted import FittedModel
from tercet.regression.likelihood.fits import Fits
from tercet.regression.likelihood.simulation import printed_values, simulated_response
from tercet.regression.post.simulate import check_simulable
from tercet.render.data import fields_of
from tercet.render.document import Document
from tercet.results.shown import Plotted
from tercet.results.working import warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SCENARIOS = 200
SLOW_BAYES_REPEATS = 100  # By default, where each Bayes factor needs a fit of its own.


def _simulate_piece(
    scenario: Scenario, absent: int, seed: int, studies: range, alpha: float | None
) -> Array:
    """P-values or, without `alpha`, log Bayes factors. Both see the same simulated data."""
    fits, name = Fits(scenario.study.model()), scenario.labels["term"]
    truth, curves = scenario.truths[absent], scenario.curves[absent]
    y = [simulated_response(fits, stream(seed, "power", absent, j), truth, curves) for j in studies]
    replicates = Replicates(fits, np.array(y), next(t for t in fits.model.terms if t.name == name))
    return replicates.log_bayes_factors() if alpha is None else replicates.p_values(truth, alpha)


def _share(name: str, happened: Array) -> dict[str, Array]:
    """The error is Agresti and Coull's, which is not zero when all studies agree."""
    count = happened.shape[1]
    centre = (happened.sum(axis=1) + 0.5) / (count + 1)
    return {name: happened.mean(1), f"{name}_error": np.sqrt(centre * (1 - centre) / (count + 1))}


class SimulatedPower(Plotted):
    """Tables with a row for each design, effect and term. Each is simulated on first use."""

    def __init__(
        self, plan: Plan, scenarios: list[Scenario], notes: list[str], pilot: Pilot, executor: Any
    ) -> None:
        self._plan, self._scenarios, self._remarks = plan, scenarios, notes
        self._pilot, self._seed, self._executor = pilot, pilot.seed, executor

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_executor": None}  # It cannot travel, and changes no number.

    def _simulate(self, repeats: int, bayes: bool) -> Array:
        """With the effect and without × scenarios × studies."""
        tasks, alpha = [], None if bayes else self._plan.alpha
        for absent, scenario in product((0, 1), self._scenarios):
            singly = 250 if scenario.gaussian and not bayes else 25
            size = max(
                min(500 if scenario.batched else singly, 2_000_000 // scenario.labels["n"]), 1
            )
            for first in range(0, repeats, size):
                studies = range(first, min(first + size, repeats))
                tasks.append(partial(_simulate_piece, scenario, absent, self._seed, studies, alpha))
        activity = f"Simulating {'Bayes factors' if bayes else 'tests'}"
        return np.concatenate(run_tasks(tasks, self._executor, activity)).reshape(2, -1, repeats)

    def _table(self, columns: dict[str, Array]) -> pd.DataFrame:
        table, plan = pd.DataFrame([scenario.labels for scenario in self._scenarios]), self._plan
        for name in plan.enrolled:
            table[f"{name}_enrol"] = [to_enrol(size, plan.attrition) for size in table[name]]
        return table.assign(**columns)

    @cached_property
    def frequentist(self) -> pd.DataFrame:
        """`power`, `type_ii` and `type_i`, each with its Monte Carlo error, and `failed`."""
        p = self._simulate(self._plan.repeats, bayes=False)
        found, false = p < self._plan.alpha
        shares = _share("power", found) | _share("type_ii", ~found) | _share("type_i", false)
        table = self._table(shares | {"failed": np.isnan(p).sum(axis=(0, 2))})
        warn(_failures(table["failed"], "test"))
        return table

    @cached_property
    def bayes(self) -> pd.DataFrame:
        """How often it is `decisive` or `misleading`; with `_null`, when there is no effect."""
        if not self._plan.bayes_repeats:
            raise InputError("Bayes factors were switched off. Leave out bayes=False.")
        logs = self._simulate(self._plan.bayes_repeats, bayes=True)
        high, low = (sign * logs > math.log(self._plan.decisive) for sign in (1, -1))
        shares = _share("decisive", high[0]) | _share("misleading", low[0])
        shares |= _share("decisive_null", low[1]) | _share("misleading_null", high[1])
        none = np.isnan(logs).all(axis=(0, 2))
        shares = {name: np.where(none, np.nan, values) for name, values in shares.items()}
        table = self._table(shares | {"failed_bayes": np.isnan(logs).sum(axis=(0, 2))})
        warn(_failures(table["failed_bayes"], "Bayes factor"))
        return table

    @property
    def table(self) -> pd.DataFrame:
        """Both tables side by side."""
        extra = dict(self.bayes) if self._plan.bayes_repeats else {}
        return self.frequentist.assign(**extra)

    @property
    def power(self) -> float | pd.Series:
        """One number or, with several designs, effects or terms, one for each."""
        power = self.frequentist.set_index(list(self._scenarios[0].labels))["power"]
        return float(power.iloc[0]) if len(power) == 1 else power

    @property
    def notes(self) -> list[str]:
        table = self.table
        notes = [*self._remarks, *_failures(table["failed"], "test")]
        return notes + _failures(table.get("failed_bayes", np.zeros(1)), "Bayes factor")

    @property
    def record(self) -> PlanRecord:
        return PlanRecord(**fields_of(self._plan), table=self.table, notes=tuple(self.notes))

    def document(self) -> Document:
        return plan_document(self.record)

    def _paper(self) -> Document:
        notes = [*self._remarks, *_failures(self.frequentist["failed"], "test")]
        sentences = simulated_sentences(self._plan, self._pilot, self.frequentist)
        return justification(sentences, [], notes)

    def plot(self) -> "Figure":
        """The chances of a right and of a wrong conclusion, against the size or the effect."""
        from tercet.analyses.power.plots import plan_figure

        return plan_figure(self.record)


def _failures(counts: Any, what: str) -> list[str]:
    if not counts.sum():
        return []
    cause = "a fit failed, or every row had the same outcome"
    if what != "test":
        cause += ", or a prior was flat"
    note = f"{counts.sum():,.0f} simulated studies gave no {what}, since {cause}."
    return [f"{note} They count as inconclusive."]


def _several(what: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not 0 < len(values) <= MOST_SCENARIOS:
        raise InputError(f"Give 1 to {MOST_SCENARIOS} values for {what}.")
    return values


def _by_name(what: str, given: Any, names: list[str], example: str) -> dict[str, list[Any]]:
    """A bare value stands for the only name that there is."""
    if not (given is None or isinstance(given, Mapping)):
        if len(names) != 1:
            raise InputError(f"Name the {what}, as in {example}. The choices: {listed(names)}.")
        given = {names[0]: given}
    return {name: _several(name, values) for name, values in (given or {}).items()}


def _grid(choices: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def simulated_power(
    fitted: FittedModel, alpha: float, attrition: float, options: PowerOptions
) -> SimulatedPower:
    check_simulable(fitted)
    model = fitted.model
    if model.known_variance:
        raise InputError("Power is not offered for a meta-analysis. Try its simulate().")
    repeats, term, groups = int(options.repeats), options.term, options.groups
    affordable = repeats if batch_route(model) else min(repeats, SLOW_BAYES_REPEATS)
    bayes_repeats = int(options.bayes_repeats or affordable)
    if (decisive := amount("decisive Bayes factor", options.decisive)) <= 1:
        raise InputError("A decisive Bayes factor must be above 1, such as 3 or 10.")
    owned = {t.name: t.column_names for t in model.terms}
    if not owned:
        raise InputError('The formula has no term to test. For a mean, use the "ttest" power.')
    terms = list(owned) if term is None else [chosen_from("term", term, list(owned))]
    if groups is not None and not groupings(model):
        raise InputError("The model has no group term such as (1 | plot). Give n, the rows in all.")
    columns = [name for each in terms for name in owned[each]]
    effects = _by_name("coefficient", options.effect, columns, f'effect={{"{columns[0]}": 0.5}}')
    effects = {owned[k][0] if len(owned.get(k, ())) == 1 else k: v for k, v in effects.items()}
    terms = [name for name in terms if effects.keys() & owned[name]] or terms
    sizes: dict[Any, list[Any]] = {
        chosen_from("grouping", name, groupings(model)): [
            whole_number("number of groups", count, 2, MOST_ROWS) for count in counts
        ]
        for name, counts in _by_name("grouping", groups, groupings(model), '{"plot": 20}').items()
    }
    names = tuple(sizes)
    sizes[None] = [
        rows if rows is None else whole_number("number of rows", rows, 2, MOST_ROWS)
        for rows in _several("n", options.n)
    ]
    if math.prod(map(len, [*sizes.values(), *effects.values()])) > MOST_SCENARIOS:
        raise InputError(f"Those sizes and effects make over {MOST_SCENARIOS} designs. Give fewer.")
    with fitted.working():
        points = [(stated, stated_truth(fitted, stated)) for stated in _grid(effects)]
        scenarios = [
            x for size in _grid(sizes) for x in scenarios_of(fitted.fits, size, points, terms)
        ]
        truth = printed_values(model, points[0][1])
    notes = list(model.warnings)
    prefixes = tuple(side.named("") for side in model.sides)
    if untested := [name for name in effects if name.startswith(prefixes)]:
        notes.append(
            f"Only terms of the mean are tested. The value of {listed(untested)} is used to "
            "simulate the studies, but this is not the power to detect it."
        )
    if guessed := [name for name in terms if not effects.keys() >= set(owned[name])]:
        notes.append(
            f"The fit's own estimates stand for the true effect of {listed(guessed)}. A small "
            "study's estimates are noisy, and too large if chosen for being significant, so state "
            "the smallest effect that matters instead."
        )
    studies = repeats, bayes_repeats if options.bayes else 0
    varied = (*names, "n"), tuple(f"true {name}" for name in effects)
    plan = Plan(
        model.asked.formula, model.family.name, alpha, decisive, *studies, truth, *varied, attrition
    )
    seed = model.asked.seed if options.seed is None else int(options.seed)
    return SimulatedPower(plan, scenarios, notes, Pilot.of(model, seed), options.executor)
