"""The numbers behind each plot of a fit, and those that its report shows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from tercet.arrays import Array
from tercet.distributions.compiled import log_densities
from tercet.errors import InputError
from tercet.inference.references import chi_square_drop
from tercet.numerics.streams import stream
from tercet.options.quantities import chosen_from
from tercet.regression.answers.sources import FitAnswers
from tercet.regression.model.model import Model
from tercet.regression.model.prior_tables import as_row
from tercet.regression.post.belief import belief_steps
from tercet.regression.post.fitted_data import data_pictures
from tercet.regression.post.groups import GroupTests
from tercet.regression.post.simulate import MOST_VALUES, parameter_draws, simulate
from tercet.render import pictures
from tercet.render.beliefs import joint, pair_of, predicted
from tercet.render.document import Plots, Role
from tercet.render.pictures import Boxes, Curves, Picture, density_outline
from tercet.render.plots.beliefs import joint_figure, predicted_figure
from tercet.render.plots.curves import belief_figure, trace_figure
from tercet.render.plots.panels import grid_figure, small_plots
from tercet.results.analysis import BOXES
from tercet.results.intervals import CAPTION, axes_by_term, three_intervals

KINDS = (
    "data",
    "null",
    "profile",
    "prior",
    "intervals",
    "groups",
    "trace",
    "belief",
    "joint",
    "prior-predictive",
)
_NEED_A_LIKELIHOOD = ("profile", "prior", "trace", "joint", "prior-predictive")
MOST_PREDICTORS = 6  # In a report.
MOST_PANELS, POINTS, PRIOR_DRAWS = 9, 241, 8_000
# Signed roots of the deviance at which a profile is found. It is nearly linear in between.
ROOTS, FEW_ROOTS = (0.1, 0.4, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0, 3.6), (1.0, 2.0, 3.6)


def _parameters(fit: FitAnswers, names: Sequence[str], most: int) -> list[str]:
    """The terms' coefficients first."""
    model = fit.fitted_model.model
    known = sorted(
        [*model.estimable, *model.scale_names], key=lambda name: name.endswith("Intercept")
    )
    return [chosen_from("parameter", name, known) for name in names] or known[:most]


def _signed_roots(fit: FitAnswers, name: str) -> tuple[Array, Array]:
    """Values in rising order, and the signed root of the profile deviance at each."""
    intervals, contrast = fit.fitted_model.profiles, fit.fitted_model.model.contrasts.get(name)

    def ends(root: float) -> tuple[float, float]:
        with fit.workspace.working():
            if contrast is None:
                return intervals.of_scale(name, root**2 / 2)
            return intervals.of_contrast(contrast, root**2 / 2)

    many_rows = fit.fitted_model.model.n > 10_000
    roots: tuple[float, ...] = FEW_ROOTS if many_rows else ROOTS
    if fit.fitted_model.fits.separation:  # Then it is far from linear.
        roots = ROOTS if many_rows else tuple(np.linspace(0.1, ROOTS[-1], 24))
    found = {fit.likelihood.coefficients["estimate"][name]: 0.0}
    for side in (0, 1):
        for before, root in zip((0.0, *roots), roots, strict=False):
            value = ends(root)[side]
            if contrast is None and value in (-1, 0, 1) and value not in found:
                for _ in range(6):  # The edge of its range: find the root that first reaches it.
                    middle = (before + root) / 2
                    reached = ends(middle)[side] == value
                    before, root = (before, middle) if reached else (middle, root)
            found.setdefault(value, (2 * side - 1) * root)
    values = np.array(sorted(filter(math.isfinite, found)))
    return values, np.array([found[value] for value in values])


def _likelihood(x: Array, values: Array, roots: Array) -> Array:
    # Past the last value it has fallen to nothing, unless that side is open.
    left, right = (root if abs(root) < ROOTS[-1] else math.inf for root in roots[[0, -1]])
    return np.exp(-(np.interp(x, values, roots, left, right) ** 2) / 2)


def _profile(fit: FitAnswers, name: str) -> Curves | None:
    values, roots = _signed_roots(fit, name)
    if len(values) < 2:
        return None
    low, high = values[[0, -1]]
    lower, upper = fit.likelihood.coefficients.loc[name, ["lower", "upper"]]
    if np.isfinite(upper - lower):  # A long tail must not squeeze the peak.
        low, high = max(low, 2 * lower - upper), min(high, 2 * upper - lower)
    x = np.linspace(low, high, POINTS)
    cutoff = math.exp(-chi_square_drop(fit.fitted_model.model.asked.level))
    return Curves(name, x, {"likelihood": _likelihood(x, values, roots)}, cutoff)


def _prior_draws(fit: FitAnswers, names: Sequence[str]) -> dict[str, Array]:
    model = fit.fitted_model.model
    points = parameter_draws(
        fit.fitted_model, "prior", PRIOR_DRAWS, stream(model.asked.seed, "prior")
    )[0]
    draws = {
        name: points.values_of(model.estimable[name]) for name in names if name in model.estimable
    }
    return draws | model.printed_scales(points.factors, points.nuisances)


def _prior_heights(fit: FitAnswers, name: str, x: Array, draws: Array) -> Array:
    model = fit.fitted_model.model
    if name in model.priors.stated:
        logs = np.empty_like(x)
        log_densities(np.array(as_row(model.priors.stated[name]), float), x, logs)
        return np.exp(logs - logs[np.isfinite(logs)].max())
    if name in fit.fitted_model.posterior.whole.improper or np.ptp(draws) <= 1e-9 * abs(draws[0]):
        return 1 / x if name == "sigma" else np.ones_like(x)
    if name == "lambda":
        return np.ones_like(x)
    sds = model.sd_names
    if name in model.owners and name not in sds and np.nanmax(np.abs(draws)) <= 1:  # A correlation.
        return np.interp(x, *density_outline(draws, -1 if draws.min() < 0 else 0, 1))
    if name in sds:  # Half of a symmetric density.
        draws = np.append(draws, -draws)
    # A kernel estimate where the tails are light, so that it holds far from the prior's centre.
    low, centre, high = np.quantile(draws, [0.25, 0.5, 0.75])
    at, drawn = (np.arcsinh(2 * (values - centre) / (high - low)) for values in (x, draws))
    counts, edges = np.histogram(drawn[np.isfinite(drawn)], 400)
    gaps = (at[:, None] - (edges[1:] + edges[:-1]) / 2) / 0.3
    return (np.exp(-(gaps**2) / 2) @ counts + 1e-3) / np.cosh(at)


def _updating(fit: FitAnswers, name: str, prior: Array) -> Curves:
    draws, (values, roots) = fit.bayes.draws[name].ravel(), _signed_roots(fit, name)
    ends = np.quantile(draws, [0.001, 0.999, 0.1, 0.9])
    span = ends[3] - ends[2]
    low, high = max(ends[0], ends[2] - 2 * span), min(ends[1], ends[3] + 2 * span)
    near = values[np.abs(roots) <= 2.5].clip(low - 3 * span, high + 3 * span)
    low, high = near.min(initial=low), near.max(initial=high)
    if name in fit.fitted_model.model.contrasts:
        low, high = low - span / 2, high + span / 2
        if low - 2 * span < 0 < high + 2 * span:
            low, high = min(low, -span / 4), max(high, span / 4)
    x = np.linspace(low, high, POINTS)
    heights = {"prior": _prior_heights(fit, name, x, prior)}
    heights["prior"] /= heights["prior"][np.isfinite(heights["prior"])].max()
    if len(values) > 1:
        heights["likelihood"] = _likelihood(x, values, roots)
    elif np.isinf(fit.likelihood.coefficients.loc[name, ["lower", "upper"]]).all():
        heights["likelihood"] = np.ones_like(x)  # Under separation, every value fits as well.
    return Curves(
        name, x, heights | {"posterior": np.interp(x, *density_outline(draws, low, high))}
    )


def fit_pictures(
    fit: FitAnswers, kind: str, names: Sequence[str] = (), most: int = MOST_PANELS
) -> Sequence[Picture]:
    """Empty where this fit has no such plot."""
    model, level = fit.fitted_model.model, fit.fitted_model.model.asked.level
    if kind == "data":
        return data_pictures(fit.fitted_model, names, most)
    if kind == "null":
        tests = fit.frequentist.terms
        chosen = [chosen_from("term", name, list(tests.index)) for name in names]
        tests = tests.loc[list(dict.fromkeys(chosen))] if chosen else tests
        return pictures.null_distributions(tests, level)[: len(names) or most]
    if kind == "intervals":
        axes = {name: [name] for name in _parameters(fit, names, 0)}
        terms = fit.record.model.terms
        return three_intervals(fit.record, axes or axes_by_term(fit.record, terms), terms)
    if kind == "groups":
        effects = GroupTests(fit.fitted_model).effects
        if effects is None:
            return []
        chosen = [chosen_from("grouping", name, list(effects["group"].unique())) for name in names]
        effects = effects[effects["group"].isin(chosen)] if chosen else effects
        return pictures.group_effects(effects, level)[:most]
    if model.family.quasi:
        return []
    chosen = _parameters(fit, names, most)
    if kind == "profile":
        return [curves for name in chosen if (curves := _profile(fit, name))]
    draws = _prior_draws(fit, chosen)
    return [_updating(fit, name, draws[name]) for name in chosen]


def _prior_predictive(fit: FitAnswers, names: Sequence[str]) -> Figure:
    model = fit.fitted_model.model
    if names:
        raise InputError(f'The "prior-predictive" plot shows the response. Leave out "{names[0]}".')
    count = min(max(2_000_000 // model.n, 100), 2000, MOST_VALUES // (10 * model.n) + 1)
    table, response = simulate(fit.fitted_model, count, "prior", None, None), model.response
    seen = response.scores[response.y.astype(int)] if response.categories else response.y
    drawn = predicted(response.name, seen, table.to_numpy())
    return predicted_figure([drawn], " ".join(table.attrs["notes"]))


def plot(fit: FitAnswers, kind: str, names: Sequence[str], steps: int | None) -> Figure:
    kind = chosen_from("plot", kind, KINDS)
    if steps is not None and kind != "belief":
        raise InputError('Only the "belief" plot has steps. Leave them out.')
    if kind == "belief":
        if len(names) > 1:
            raise InputError('The "belief" plot follows one parameter. Name only one.')
        return belief_figure(*belief_steps(fit.fitted_model, names[0] if names else None, steps))
    family = fit.fitted_model.model.family
    if kind in _NEED_A_LIKELIHOOD and family.quasi:
        raise InputError(
            f'The {family.name} family has no likelihood or posterior, and so no "{kind}" plot. '
            'Try "data", "null" or "intervals".'
        )
    if kind == "prior-predictive":
        return _prior_predictive(fit, names)
    if kind == "joint":
        pair = pair_of(_parameters(fit, names, 0), _parameters(fit, (), 2))
        return joint_figure(joint(pair, fit.bayes.draws, fit.fitted_model.model.asked.level))
    if kind == "trace":
        return trace_figure({k: fit.bayes.draws[k] for k in _parameters(fit, names, MOST_PANELS)})
    if found := fit_pictures(fit, kind, names):
        return grid_figure(found)
    lack = "no term with an F or chi-square test" if kind == "null" else "no such numbers"
    raise InputError(f'There is no "{kind}" plot: this fit has {lack}. Try "data".')


def _data_caption(model: Model, shown: Sequence[Picture]) -> str:
    parts = ["The data, with the fitted mean and its interval."]
    if any(isinstance(picture, Boxes) and not picture.binary for picture in shown):
        parts.append(BOXES)
    if len(model.terms) > 1 or model.frame.offset.any():
        parts.append("The fit holds what is not shown at its average, and the points do not.")
    if len(model.terms) > MOST_PREDICTORS:
        parts.append(f"At most {MOST_PREDICTORS} predictors are shown.")
    if model.blocks:
        parts.append("The fit is for a typical group.")
    return " ".join(parts)


def report_plots(fit: FitAnswers, with_data: bool = True) -> Iterator[Plots]:
    model, terms = fit.fitted_model.model, fit.record.model.terms
    data = fit_pictures(fit, "data", most=MOST_PREDICTORS) if with_data else []
    yield from small_plots(_data_caption(model, data), data, Role.DATA)
    axes = axes_by_term(fit.record, terms, tested_only=True)
    yield from small_plots(CAPTION, three_intervals(fit.record, axes, terms))
    caption = "What chance alone would give. The p-value is the area beyond the observed value."
    yield from small_plots(caption, fit_pictures(fit, "null", most=2))
    if model.blocks:
        caption = "How far each group lies from the average: posterior means and intervals."
        yield from small_plots(caption, fit_pictures(fit, "groups", most=4))
    names = [name for own in axes.values() for name in own if name in fit.bayes.draws][:4]
    caption = (
        "The prior, the profile likelihood and the posterior. Where the last two coincide, "
        "the prior has had little say in the estimate."
    )
    yield from small_plots(caption, fit_pictures(fit, "prior", names, 2), Role.PRIORS)
