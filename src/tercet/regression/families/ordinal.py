"""Ordered categories, by the proportional odds model (McCullagh 1980).

A row lies in the category whose cuts enclose eta plus logistic noise. The first cut is zero, so
that the intercept stays free, and the printed thresholds are the cuts less the intercept.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from scipy.special import expit

from tercet.arrays import Array, Indices
from tercet.design.arguments import FACTOR_FUNCTIONS, arguments_of
from tercet.design.terms import Factor
from tercet.errors import InputError
from tercet.language.expressions import Call, Name
from tercet.numerics.compiled import routine
from tercet.regression.parameters import Contrast, Parameter, Unpacking
from tercet.regression.response.family import CERTAIN, Family, Given
from tercet.regression.response.links import LOGIT
from tercet.regression.response.loops import Batch, Tally, logit
from tercet.regression.response.response import Response, Source
from tercet.regression.response.rows import Compiled, Rows
from tercet.regression.sparse.reduction import weighted_gram

_LEADING_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
MOST_CATEGORIES = 30


def _is_stated(source: Source) -> bool:
    """Whether the user gave the order of the response's labels."""
    node = source.frame.recipe.formula.response
    if isinstance(node, Call):
        return node.function in FACTOR_FUNCTIONS and "levels" in arguments_of(node)
    return isinstance(node, Name) and source.table.has_order(node.name)


def _sorts_by_rank(labels: tuple[str, ...]) -> bool:
    """Grades from A do, and labels that start with rising numbers. L, M, H and 10+, 5-9 do not."""
    starts = [_LEADING_NUMBER.match(label) for label in labels]
    numbers = [float(start[0]) for start in starts if start]
    if len(numbers) == len(labels):
        return all(low < high for low, high in pairwise(numbers))
    are_grades = any(set(labels) <= set(grades) for grades in ("ABCDEFG", "abcdefg"))
    return are_grades and list(labels) == sorted(labels)


def labels_of(source: Source, family: str) -> tuple[Indices, tuple[str, ...]]:
    """Each row's category, and their names."""
    variable = source.frame.response
    if source.success is not None:
        source.numbers(family)
    if isinstance(variable, Factor):
        codes, labels = variable.codes, variable.levels
    elif len(variable.values) == 1:
        values, codes = np.unique(variable.values[0], return_inverse=True)
        labels = tuple(f"{value:.12g}" for value in values)
    else:
        raise InputError(
            f'The {family} family needs one column of categories, not "{source.name}".'
        )
    if len(labels) == 1:
        raise source.constant(labels[0])
    return codes, labels


def frequencies(source: Source, family: str) -> Array:
    if source.frame.weights is None:
        return np.ones(len(source.frame.rows))
    what = f"{family.capitalize()} weights are frequencies and must be"
    return source.whole(source.frame.weights, what, "Give counts.")


def _categories(source: Source) -> tuple[Indices, tuple[str, ...]]:
    (codes, levels), name = labels_of(source, "ordinal"), source.name
    if not isinstance(source.frame.response, Factor):
        return codes, levels
    if 2 < len(levels) <= MOST_CATEGORIES and not (_is_stated(source) or _sorts_by_rank(levels)):
        raise InputError(
            f'The order of "{name}" is not known, and its labels as they come would give '
            f"{' < '.join(levels[:6])}. Number the categories, or list them from lowest to "
            f'highest, as in factor({name}, levels = c("low", "medium", "high")). In a frame, '
            "use a pandas Categorical with ordered=True, or a polars Enum. If they have no order, "
            'use the family "multinomial".'
        )
    return codes, levels


@routine
def _loop(batch: Batch) -> float:
    """F(a) - F(b) = F(a) (1 - F(b)) (1 - exp(b - a)) for the logistic F. The last is left out."""
    size, top, _, _, y, frequency, eta, cuts, value, score, weight = batch
    for i in range(size):  # Looking up the cuts would keep SIMD out of the loop below.
        score[i], weight[i] = cuts[min(int(y[i]), top - 1)], cuts[max(int(y[i]) - 1, 0)]
    total = 0.0
    for i in range(size):
        under = logit(0.0, frequency[i] if y[i] < top else 0.0, eta[i] - score[i])
        over = logit(frequency[i] if y[i] > 0 else 0.0, 0.0, eta[i] - weight[i])
        value[i], score[i], weight[i] = under[0] + over[0], under[1] + over[1], under[2] + over[2]
        total += under[0] + over[0]
    return total


@routine
def _normaliser(tally: Tally) -> float:
    """The keys are the categories, with 0 for both of those at the ends, which have one cut."""
    total = 0.0
    for j in range(tally.size):
        category = int(tally.keys[j])
        if category > 0:
            below = tally.own[category - 2] if category > 1 else 0.0
            total += tally.repeats[j] * math.log(-math.expm1(below - tally.own[category - 1]))
    return total


@routine
def _unpack(given: Unpacking) -> float:
    """θ holds the log gaps. Each threshold has the intercept's prior, and any order could arise."""
    total, cut = math.lgamma(given.size + 2.0), 0.0
    for j in range(given.size):
        total, cut = total + given.theta[j], cut + math.exp(given.theta[j])
        given.values[j] = cut
    return total


@dataclass(frozen=True)
class Cuts(Parameter):
    """Those after the first."""

    categories: tuple[str, ...]
    rough: Array = field(compare=False)
    unpack = _unpack

    @property
    def start(self) -> Array:
        return self.rough

    def theta(self, values: Array) -> Array:
        return np.log(np.diff(values, prepend=0))

    def unbounded(self) -> Parameter:
        return _Gaps(self.categories, self.rough)

    def check(self, values: Array) -> None:
        if not (np.diff(values, prepend=0) > 0).all():
            raise InputError("The true thresholds must rise from each to the next.")

    def contrasts(self, intercept: Array) -> Mapping[str, Contrast]:
        cuts = np.eye(1 + self.size)
        cuts[0] = 0
        return {
            f"threshold[{low}|{high}]": Contrast(-intercept, cut)
            for cut, (low, high) in zip(cuts, pairwise(self.categories), strict=True)
        }


class _Gaps(Cuts):
    """By the roots of their gaps, since nothing keeps apart the cuts of an empty category."""

    def values(self, coordinates: Array) -> Array:
        return np.cumsum(coordinates**2, axis=-1)

    def coordinates(self, values: Array) -> Array:
        return np.sqrt(np.diff(values, prepend=0))


def _cuts(given: Given) -> Array:
    """Cuts × ... × 1, with as many axes as eta needs."""
    cuts = np.concatenate([np.zeros((1, *given.own.shape[:-1])), np.moveaxis(given.own, -1, 0)])
    return cuts.reshape(*cuts.shape, *[1] * (given.eta.ndim + 1 - cuts.ndim))


def _pieces(rows: Rows, base: Array, nuisance: Array) -> tuple[Array, Array, Array]:
    """For the log of each of the three factors of a row's chance, the size of its slope."""
    ends, y = np.concatenate([[-np.inf], nuisance[: rows.parameters], [np.inf]]), rows.y.astype(int)
    with np.errstate(over="ignore"):
        return expit(base - ends[y + 1]), expit(ends[y] - base), 1 / np.expm1(np.diff(ends)[y])


class Ordinal(Family):
    name = "ordinal"
    other_names = ("cumulative",)
    links = (LOGIT,)
    categorical = ordered = True
    # Where the treatments share only one category, a gap between cuts grows without limit. Along
    # that ridge the curvature is far smaller than the error of differences.
    exact_slopes = True

    def read(self, source: Source) -> Response:
        frame, (codes, categories) = source.frame, _categories(source)
        if len(categories) > MOST_CATEGORIES:
            raise InputError(
                f'"{source.name}" has {len(categories):,} values, and an ordinal response may have '
                f"{MOST_CATEGORIES}. Merge neighbouring ones, or use the gaussian or student "
                "family."
            )
        if not frame.fixed.intercept:
            raise InputError(
                "An ordinal model's thresholds replace its intercept. Remove the 0 or - 1."
            )
        size = frequencies(source, self.name)
        return Response(name=source.name, y=codes.astype(float), size=size, categories=categories)

    def parameters(self, response: Response) -> tuple[Parameter, ...]:
        shares = np.cumsum(np.bincount(response.y.astype(int), response.size))
        cuts = self.link.forward(shares[:-1] / shares[-1])
        return (Cuts(response.categories, cuts[1:] - cuts[0]),)

    def smoothed(self, response: Response) -> Array:
        lowest = response.size[response.y == 0].sum() / response.size.sum()
        return np.full(len(response.y), 1 - lowest)

    def extremes(self, response: Response) -> dict[str, Array]:
        y = response.y
        return {"only the lowest category": y, "only the highest category": y.max() - y}

    def log_density(self, y: Array, given: Given) -> Array:
        return np.log(np.maximum(self.at_most(y, given) - self.at_most(y - 1, given), 1e-300))

    def at_most(self, y: Array, given: Given) -> Array:
        ends = np.ones((*given.own.shape[:-1], 1))
        cuts = np.concatenate([-np.inf * ends, 0 * ends, given.own, np.inf * ends], axis=-1)
        return expit(cuts[..., y.astype(int) + 1] - given.eta)

    def chances(self, given: Given) -> Array:
        return np.diff(expit(_cuts(given) - given.eta), axis=0, prepend=0, append=1)

    def quantile(self, shares: Array, given: Given) -> Array:
        latent = given.eta + self.link.forward(shares)
        return (latent > _cuts(replace(given, eta=latent))).sum(axis=0).astype(float)

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        return self.quantile(rng.random(given.eta.shape), given)

    def working(self, y: Array, given: Given) -> tuple[Array, Array]:
        information = np.maximum(1 - (self.chances(given) ** 3).sum(axis=0), 1e-12) / 3
        score = self.at_most(y, given) + self.at_most(y - 1, given) - 1
        return score / information, information * given.size

    def compiled(self, response: Response) -> Compiled:
        y, size = response.y, response.size
        keys = np.where(y < len(response.categories) - 1, y, 0.0)
        return Compiled(y, size, _loop, 4.0, normaliser=_normaliser, keys=keys, repeats=size)

    def margins(
        self, rows: Rows, base: Array, nuisance: Array
    ) -> Iterator[tuple[Array, Array | slice, Array]]:
        categories, count = rows.y.astype(int), rows.parameters
        for cut, sign in ((categories, -1), (categories - 1, 1)):  # Above each row, and below it.
            real = (cut >= 0) & (cut < count)
            perfect = sign * (base[real] - nuisance[cut[real]]) > CERTAIN
            yield -np.eye(count)[1:, cut[real]], real, sign * perfect

    def own_scores(self, rows: Rows, base: Array, nuisance: Array) -> Array:
        over, under, gap = _pieces(rows, base, nuisance)
        up, down = (np.bincount(rows.y.astype(int), rows.other * (x + gap)) for x in (over, under))
        return up[1:-1] - down[2:]

    def information(self, rows: Rows, design: Array, base: Array, nuisance: Array) -> Array:
        over, under, gap = _pieces(rows, base, nuisance)
        free = np.arange(1, rows.parameters)[:, None]
        above, below = (free == rows.y).astype(float), (free == rows.y - 1).astype(float)
        matrix = weighted_gram(np.vstack([above, -design]), rows.other * over * (1 - over))
        matrix += weighted_gram(np.vstack([below, -design]), rows.other * under * (1 - under))
        cuts = slice(len(free))
        matrix[cuts, cuts] += weighted_gram(above - below, rows.other * gap * (1 + gap))
        return matrix
