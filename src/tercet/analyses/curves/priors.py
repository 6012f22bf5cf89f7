"""A curve's priors, as a density in the sampler's coordinates.

Each parameter has a prior for its mean over the levels, on the link scale, and one for the levels'
differences from that mean, which no renaming changes. The defaults take their scales from the
ranges of the dose and the response.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tercet.analyses.curves.forms.parameters import Parameter
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.noise import Extra
from tercet.arrays import Array
from tercet.distributions.laws import Law, find_law
from tercet.distributions.priors import prior_of, read_distribution
from tercet.distributions.shapes import Distribution, Shape
from tercet.distributions.student import LOG_ROOT_2PI, student_log_density
from tercet.errors import InputError
from tercet.language.prior_text import parse_prior
from tercet.messages import listing, nearest, quote
from tercet.numerics.streams import stream
from tercet.render.numbers import number

DF = 3
_STEP = 1e-6


@dataclass(frozen=True)
class Stated:
    text: str
    distribution: Distribution
    law: Law
    arguments: tuple[float, ...]

    @cached_property
    def _log_kept(self) -> float:
        """Of the law's mass, after any cut at zero. A half law has allowed for its own."""
        return self.distribution.log_mass - prior_of(self.law.name, *self.arguments).log_mass

    def log_density(self, x: Array) -> Array:
        own = self.distribution
        values = self.law.log_density(x, *self.arguments) - self._log_kept
        return np.where((own.lower <= x) & (x <= own.upper), values, -np.inf)

    @property
    def middle(self) -> float:
        return float(np.median(self.distribution.draw_inside(99, stream(0, "middle"))))


def _difference(name: str) -> str:
    return f"difference({name})"


def read_priors(model: Model, given: Mapping[str, str] | str | None) -> dict[str, Stated]:
    if given is None or given == "default":
        return {}
    if not isinstance(given, Mapping):
        raise InputError('A curve takes priors by parameter, as in {"ec50": "lognormal(0, 2)"}.')
    links = {each.name: each.link for each in model.parameters}
    links |= {each.name: "identity" if each.kind == "trend" else "log" for each in model.extras}
    links |= {_difference(name): "difference" for name in model.names if name in model.separate}  # type: ignore[misc]
    found = {}
    for name, text in given.items():
        if name not in links:
            match = nearest(str(name), links)
            advice = f'Did you mean "{match}"?' if match else f"There are {listing(links)}."
            raise InputError(f"This curve has no prior called {quote(str(name))}. {advice}")
        own, link = read_distribution(name, text, positive=links[name] == "log"), str(links[name])
        is_centred = own.shape in (Shape.NORMAL, Shape.STUDENT) and not own.location
        if not own.proper:
            problem = "a curve's priors must be proper, so give a wide one"
        elif link == "logit" and not 0 <= own.lower < own.upper <= 1:
            problem = "it is a chance, so give a beta or a uniform within 0 to 1"
        elif link == "difference" and not (is_centred and math.isinf(own.lower)):
            problem = "give a normal, student_t or cauchy that is centred on 0"
        else:
            written, arguments = parse_prior(text)
            law = find_law(written)
            assert law
            found[name] = Stated(text, own, law, arguments)
            continue
        raise InputError(f'The prior "{text}" for {name} cannot be used: {problem}.')
    return found


def _log_t(squares: Array, scale: float, df: float, size: int = 1) -> Array:
    """Normal, with infinite df."""
    if math.isinf(df):
        return -squares / (2 * scale**2) - size * (math.log(scale) + LOG_ROOT_2PI)
    return student_log_density(squares / scale**2, df, size) - size * math.log(scale)


class Priors:
    """The sampler's coordinates are the model's, but for logs in place of those with an edge."""

    def __init__(self, model: Model, stated: Mapping[str, Stated]) -> None:
        self.model, self._stated = model, stated
        self._sds = [k for k, extra in enumerate(model.extras) if extra.kind == "sd"]
        self._edges = [k for k, extra in enumerate(model.extras) if extra.has_edge]

    def points_of(self, theta: Array) -> Array:
        x = theta.copy()
        x[:, self._edges] = np.exp(x[:, self._edges])
        x[:, self._sds] = np.arcsinh(x[:, self._sds])
        return x

    def slopes_of(self, theta: Array) -> Array:
        slopes = np.ones(theta.shape)
        slopes[:, self._edges] = np.exp(theta[:, self._edges])
        slopes[:, self._sds] /= np.hypot(1, slopes[:, self._sds])
        return slopes

    def start_near(self, x: Array) -> Array:
        """Away from edges, and inside every stated prior."""
        model, theta = self.model, x.copy()
        theta[self._edges] = np.log(np.maximum(np.abs(x[self._edges]), 0.1))
        for own, each in zip(model.own, model.parameters, strict=True):
            stated, link = self._stated.get(each.name), each.link_at(x[own])
            if stated and self._of_mean(each, link.mean(keepdims=True))[0] == -np.inf:
                theta[own] = each.coordinate(each.linked(each.sign * stated.middle))
        for k, extra in enumerate(model.extras):
            if self._of_extra(extra, theta[k : k + 1])[0] == -np.inf:
                middle = self._stated[extra.name].middle / extra.unit
                power = -0.5 if extra.kind == "shape" else 1.0
                theta[k] = middle if extra.kind == "trend" else power * math.log(middle)
        return theta

    def _of_extra(self, extra: Extra, theta: Array) -> Array:
        if stated := self._stated.get(extra.name):
            if extra.kind == "trend":
                return stated.log_density(extra.unit * theta) + math.log(extra.unit)
            power = -2.0 if extra.kind == "shape" else 1.0
            value = extra.unit * np.exp(power * theta)
            return stated.log_density(value) + np.log(abs(power) * value)
        if extra.kind == "sd":
            return math.log(2) + _log_t(np.exp(2 * theta), 1.0, DF) + theta
        if extra.kind == "shape":
            return theta - np.exp(theta)
        return _log_t(theta**2, 1.0, math.inf) if extra.kind == "trend" else 0 * theta

    def _of_mean(self, own: Parameter, link: Array) -> Array:
        if stated := self._stated.get(own.name):
            return stated.log_density(own.sign * own.shown(link)) + own.log_slope(link)
        return _log_t((link - own.centre) ** 2, own.spread, math.inf if own.link == "log" else DF)

    def _between(self, own: Parameter) -> tuple[float, float]:
        """The scale and df of a difference between two levels."""
        if not (stated := self._stated.get(_difference(own.name))):
            return own.step, DF
        found = stated.distribution
        return found.scale, found.a if found.shape == Shape.STUDENT else math.inf

    def _of_levels(self, own: Parameter, x: Array) -> Array:
        """Of one parameter's coordinates, which are the first axis."""
        links, count = own.link_at(x), len(x)
        total = self._of_mean(own, mean := links.mean(axis=0)) + count * math.log(own.unit)
        if count > 1:  # The mean and orthonormal contrasts span 1/√count of the links' volume.
            (scale, df), squares = self._between(own), np.square(links - mean).sum(axis=0)
            total += _log_t(squares, scale / math.sqrt(2), df, count - 1) - math.log(count) / 2
        return total + np.log(np.cosh(x)).sum(axis=0) if own.stretched else total

    def _parts(self) -> Iterator[tuple[slice, Callable[[Array], Array]]]:
        """The priors are independent between these sets of coordinates."""
        for k, extra in enumerate(self.model.extras):
            yield slice(k, k + 1), partial(self._of_extra, extra)
        for place, own in zip(self.model.own, self.model.parameters, strict=True):
            yield place, partial(self._of_levels, own)

    def value(self, theta: Array) -> Array:
        columns = np.ascontiguousarray(theta.T)
        return np.sum([part(columns[place]).ravel() for place, part in self._parts()], axis=0)

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        """By central differences, which serve any stated prior."""
        total, slopes = np.zeros(len(theta)), np.empty(theta.shape)
        for place, part in self._parts():
            size = place.stop - place.start
            moves = _STEP * np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])
            found = part(theta.T[place, None] + moves[..., None]).reshape(-1, len(theta))
            total += found[0]
            slopes[:, place] = (found[1 : size + 1] - found[size + 1 :]).T / (2 * _STEP)
        return total, slopes

    def described(self) -> dict[str, str]:
        found = {}
        for own in self.model.parameters:
            size = f"{own.link} |{own.name}|" if own.sign < 0 else own.link_text
            law = "normal(" if own.link == "log" else f"student_t({DF}, "
            scale = "" if own.link == "identity" else f" on {size}"
            found[own.name] = f"{law}{number(own.centre)}, {number(own.spread)}){scale}"
            if own.name in self.model.separate:
                found[_difference(own.name)] = f"student_t({DF}, 0, {number(own.step)}){scale}"
        for extra in self.model.extras:
            found[extra.name] = {
                "sigma": "proportional to 1/sigma",
                "sd": f"half_t({DF}, {number(extra.unit)})",
                "shape": "exponential(1) on 1/sqrt(shape)",
                "trend": f"normal(0, {number(extra.unit)})",
            }[extra.kind]
        return found | {name: each.text for name, each in self._stated.items() if name in found}
