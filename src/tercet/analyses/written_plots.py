"""The numbers behind each plot of a written model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tercet.analyses.written import WrittenModel
from tercet.analyses.written_simulation import parameter_draws
from tercet.arrays import Array
from tercet.engines.sampler import stream
from tercet.errors import InputError
from tercet.inputs.quantities import chosen_from, whole_number
from tercet.models.written.tape import Tape, reach
from tercet.present.plots import written as figures
from tercet.present.plots.belief import belief_figure

_OPTIONS = {
    "posterior": (),
    "likelihood": ("fixed", "others", "negative_log"),
    "newton": ("start",),
    "predictive": ("source",),
    "trace": (),
    "belief": ("steps",),
}
_MOST_PANELS = 9


def _prior_draws(model: WrittenModel, name: str) -> Array | None:
    """None where an improper prior is involved."""
    space = model._space
    points = space.prior_draws(20_000, stream(model._options.seed, "prior plot"))
    values = space.natural.report(points)[:, space.names.index(name)]
    return values if np.isfinite(values).mean() > 0.99 else None


def _panel(model: WrittenModel, name: str) -> figures.Panel:
    space, draws = model._space, model.bayes.draws[name].ravel()
    low, high = np.nanquantile(draws, [0.002, 0.998])
    _, lower, upper = space.plain.get(name, (0, low, high))
    x = np.linspace(
        max(low - (high - low) * 0.6, lower), min(high + (high - low) * 0.6, upper), 301
    )
    x[[0, -1]] += (x[1] - x[0]) * np.array([0.3, -0.3])  # Some densities are infinite at an end.
    curves: dict[str, Array] = {}
    own = next((p for p in space.parameters if name in p.names), None)
    if own and name in space.plain and not reach(own.arguments):
        points = np.tile(x[:, None], space.natural.size)
        density = Tape(own.law.log_density(own.value, *own.arguments))(points)[0]
        curves["prior"] = density[:, own.names.index(name) % density.shape[1]]
    if name in space.plain and not model._maximum.refusal and name in model._maximum.estimates:
        curves["likelihood"] = model.likelihood.curve(name, x)["log_likelihood"].to_numpy()
    if space.natural.size == 1 and len(curves) == 2:
        curves["posterior"] = curves["prior"] + curves["likelihood"]
    heights = {key: np.exp(logs - np.nanmax(logs)) for key, logs in curves.items()}
    samples = {
        "posterior": draws,
        "prior": None if "prior" in curves else _prior_draws(model, name),
    }
    return figures.Panel(
        name, x, heights, {k: v for k, v in samples.items() if v is not None and k not in curves}
    )


def _predictive(model: WrittenModel, source: str) -> Figure:
    space, rng = model._space, stream(model._options.seed, "predictive plot")
    seen, source = (
        space.natural.observations[0],
        chosen_from("source", source, ("posterior", "prior")),
    )
    if seen.law.name == "categorical":
        raise InputError("Categories have no predictive plot. Use simulate() and count them.")
    count = int(np.clip(2e7 // space.n, 40, 2000))
    simulated = space.simulate(parameter_draws(model, source, count, rng), rng)[0]
    x, label = seen.axis.rows + 1.0, "Row"
    for name in space.program.needs(seen.line)[1:]:
        column = space.program.columns[name]
        if (
            column.labels is None
            and len(column) == seen.axis.length
            and np.ptp(column.values[seen.axis.rows])
        ):
            x, label = column.values[seen.axis.rows], name
            break
    level = model._options.level
    ends = np.nanquantile(simulated, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    return figures.predictive_figure(x, seen.y, ends, (label, seen.line.name), source, level)


def _belief(model: WrittenModel, name: str, steps: int | None) -> Figure:
    program, programs = model._program, model._earlier
    if steps is not None or not programs:
        count = whole_number("number of steps", 5 if steps is None else steps, 1, 30)
        whole = any(line.law and line.law.name == "multinomial" for line in program.observed)
        programs = tuple(
            replace(program, only={
                line.name: rows[: -(-len(rows) * k // count)]
                for line, rows in zip(program.observed, program.rows, strict=True)
            })
            for k in range(1, 1 if whole else count)
            if model.n * k / count > model._space.natural.size - 1
        )  # fmt: skip
    shown = {"prior": _prior_draws(model, name)}
    for earlier in (*programs, program):
        try:
            fitted = (
                model
                if earlier is program
                else WrittenModel(earlier, replace(model._options, null={}))
            )
            shown[f"after {fitted.n:,} row{'s' * (fitted.n > 1)}"] = fitted.bayes.draws.get(name)
        except InputError:  # The first few rows can leave a flat prior's posterior improper.
            if earlier is program:
                raise
    return belief_figure(
        name, [(label, draws) for label, draws in shown.items() if draws is not None]
    )


def plot(model: WrittenModel, kind: str, names: Sequence[str], options: dict[str, Any]) -> Figure:
    space, allowed = model._space, _OPTIONS[chosen_from("plot", kind, list(_OPTIONS))]
    if unknown := set(options) - set(allowed):
        raise InputError(f'The "{kind}" plot has no option {min(unknown)}.')
    # Single parameters first, then the entries of vectors.
    usual = sorted((n for n in space.names if n in space.coordinates), key=lambda name: "[" in name)
    names = [chosen_from("parameter", name, space.names) for name in names]
    if kind == "posterior":
        return figures.posterior_figure(
            [_panel(model, name) for name in (names or usual)[:_MOST_PANELS]],
            space.natural.size > 1,
        )
    if kind == "trace":
        return figures.trace_figure(
            {name: model.bayes.draws[name] for name in (names or usual)[:_MOST_PANELS]}
        )
    if kind == "predictive":
        return _predictive(model, options.get("source", "posterior"))
    if kind == "belief":
        return _belief(model, (names or usual)[0], options.get("steps"))
    if len(names) > 2:
        raise InputError("The likelihood can be drawn in one parameter or two.")
    fixed = options.get("fixed")
    axes = [(name, None) for name in names or [n for n in usual if n not in (fixed or {})][:2]]
    drawn = model.likelihood._slice(axes, fixed, options.get("others", "profiled"))
    path = None
    if kind == "newton":
        path = (
            model.likelihood.newton(options["start"])
            if "start" in options
            else model.likelihood.steps
        )
    return figures.likelihood_figure(drawn, options.get("negative_log", kind == "newton"), path)
