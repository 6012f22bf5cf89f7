"""Maximise a smooth function of a few well-scaled parameters."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from tercet.arrays import Array, Indices

MOST_STEPS, MOST_STALLS = 300, 6


class Objective(Protocol):
    patience: int  # How many quasi-Newton steps are worth one fresh curvature.

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The value and its gradient."""

    def curvature(self, x: Array) -> Array:
        """Minus the Hessian."""

    def loosen(self, x: Array) -> Array:
        """A start near x that is off any point where symmetry alone makes the gradient zero."""

    def fresh(self) -> "Objective":
        """The same function, with no warm start from earlier calls to touch its last digits."""


@dataclass(frozen=True, slots=True)
class Optimum:
    x: Array
    value: float
    gradient: Array
    inverse: Array  # The last estimate of the inverse curvature.
    converged: bool
    rivals: Sequence[Array] = ()  # Starts on other ridges, which a profile must try too.


def noise_of(objective: Objective) -> float:
    """Of its values, beyond rounding error. One that iterates inside says so as its `noise`."""
    return getattr(objective, "noise", 0.0)


def absolute_inverse(curvature: Array) -> Array:
    """Of a matrix or a stack, after turning any flat or upward direction into a downward one."""
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature, posinf=1e150, neginf=-1e150))
    floor = 1e-14 * np.abs(values).max(axis=-1, keepdims=True) + 1e-13
    return (vectors / np.maximum(np.abs(values), floor)[..., None, :]) @ vectors.mT


def positive_inverse(curvature: Array) -> Array:
    """The same for one matrix, and quicker if it needs no turning."""
    with suppress(np.linalg.LinAlgError):
        if np.linalg.cholesky(curvature).diagonal().min(initial=1.0) > 1e-5:
            return np.linalg.inv(curvature)
    return absolute_inverse(curvature)


def _held_inverse(curvature: Array, held: Array | None) -> Array:
    if held is None:
        return positive_inverse(curvature)
    along = np.outer(held, held)
    across = np.eye(len(held)) - along
    return across @ positive_inverse(across @ curvature @ across + along) @ across


def maximise(
    objective: Objective,
    start: Array,
    *,
    inverse: Array | None = None,
    held: Array | None = None,
    tolerance: float = 1e-13,
    trusted: float = 0.0,
    most_steps: int | None = None,
) -> Optimum:
    """Newton's method, with BFGS updates between curvatures, never moving along unit `held`.

    It stops when the gain still expected is under `tolerance`, or is lost in rounding error. A
    full Newton step that gains less than `trusted` is taken as the last, without looking.
    """
    x = start
    value, gradient = objective(x)
    wait = 0 if inverse is None else max(objective.patience, 6)
    inverse = np.eye(len(x)) if inverse is None else inverse
    if not np.isfinite(value):
        return Optimum(x, -np.inf, gradient, inverse, False)
    stalls = 0
    for _ in range(most_steps or MOST_STEPS):
        fresh = wait <= 0
        if fresh:
            inverse, wait = _held_inverse(objective.curvature(x), held), objective.patience
        step = inverse @ gradient
        if held is not None:
            step -= held * (held @ step)
        gain = float(gradient @ step)
        if abs(gain) < max(tolerance, noise_of(objective) / 10):
            return Optimum(x, value, gradient, inverse, True)
        if fresh and 0 < gain < trusted and np.abs(step).max() < 1e-3:
            return Optimum(x + step, value + gain / 2, 0 * gradient, inverse, True)
        noise = 1e-11 + 1e-14 * abs(value) + noise_of(objective)
        length = min(1.0, (3 + np.abs(x).max()) / np.abs(step).max())
        tries = 30 if gain > 0 else 0
        for _ in range(tries):
            new_value, new_gradient = objective(x + length * step)
            if new_value >= value + 1e-4 * length * gain - noise:
                break
            length /= 3
        else:
            if fresh:
                return Optimum(x, value, gradient, inverse, gain < 1e-5)
            wait = 0
            continue
        step, change, rise = length * step, gradient - new_gradient, new_value - value
        x, value, gradient = x + step, new_value, new_gradient
        if gain < 10 * noise or (fresh and rise < noise and gain < 1e-5):
            return Optimum(x, value, gradient, inverse, True)
        # An approximate gradient can go on promising a rise that the values never show.
        stalls = stalls + 1 if abs(rise) < min(100 * noise_of(objective), 1e-3 * gain) else 0
        if stalls == MOST_STALLS:
            break
        wait -= 1
        bend = float(step @ change)
        if bend <= 0:
            wait = 0
        elif wait > 0:
            pulled = inverse @ change
            half = np.outer(step / bend, (1 + change @ pulled / bend) / 2 * step - pulled)
            inverse = inverse + half + half.T
    return Optimum(x, value, gradient, inverse, False)


@cache
def _pairs(size: int) -> tuple[Indices, ...]:
    return np.triu_indices(size, 1)


@cache
def _stencil(size: int) -> Array:
    axes = np.eye(size)
    first, second = _pairs(size)
    corners = axes[first] + axes[second]
    return np.concatenate([np.zeros((1, size)), axes, -axes, corners, -corners])


@dataclass(slots=True)
class Differenced:
    """An objective by central differences, from a function that takes many points at once."""

    function: Callable[[Array], Array]
    loosen: Callable[[Array], Array] = np.copy
    step: float = 1e-4
    patience: int = 1
    eager: bool = False  # Whether a call costs more than its points, so that one takes them all.
    sizes: Callable[[Array], Array] = np.abs  # To which the steps are in proportion.
    noise: float = 0.0  # Of the function's values, if it iterates.
    last: tuple[bytes, Array] | None = None

    def fresh(self) -> "Differenced":
        return self

    def _steps(self, x: Array) -> Array:
        return self.step * np.maximum(self.sizes(x), 0.3)

    def _around(self, x: Array) -> tuple[Array, Array]:
        """The values at x and along the axes, and at any corners that came with them."""
        axial = 2 * len(x) + 1
        if self.last is None or self.last[0] != x.tobytes():
            moves = _stencil(len(x)) if self.eager else _stencil(len(x))[:axial]
            self.last = x.tobytes(), self.function(x + moves * self._steps(x))
        return self.last[1][:axial], self.last[1][axial:]

    def __call__(self, x: Array) -> tuple[float, Array]:
        values = self._around(x)[0]
        if not np.isfinite(values).all():
            return -np.inf, np.zeros_like(x)
        up, down = values[1:].reshape(2, -1)
        return float(values[0]), (up - down) / (2 * self._steps(x))

    def curvature(self, x: Array) -> Array:
        (values, corners), steps, size = self._around(x), self._steps(x), len(x)
        along = 2 * values[0] - values[1:].reshape(2, -1).sum(axis=0)
        matrix = np.diag(along)
        if size > 1:
            if not self.eager:
                corners = self.function(x + _stencil(size)[2 * size + 1 :] * steps)
            i, j = _pairs(size)
            across = 2 * values[0] - corners.reshape(2, -1).sum(axis=0)
            matrix[i, j] = matrix[j, i] = (across - along[i] - along[j]) / 2
        return matrix / np.outer(steps, steps)


@dataclass(slots=True, kw_only=True)
class Sloped(Differenced):
    """The same objective, where its exact gradient is known."""

    exact: Callable[[Array], tuple[float, Array]]

    def __call__(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.exact(x)
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, 0 * x)

    def curvature(self, x: Array) -> Array:
        steps = 1e-5 * np.maximum(np.abs(x), 0.3)
        changes = np.array([self(x - h)[1] - self(x + h)[1] for h in np.diag(steps)])
        matrix = changes / (2 * steps[:, None])
        return (matrix + matrix.T) / 2
