"""REML for many Gaussian responses to one mixed design, all in the same few calls."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tercet.arrays import Array, Indices, Mask
from tercet.engines.batch_newton import climb
from tercet.engines.charts import Chart
from tercet.engines.compiled import kernel
from tercet.engines.dense import factorise, lapack_arguments
from tercet.engines.gaussian import GaussianProblem
from tercet.engines.pattern import Pattern
from tercet.engines.reduction import Products, eliminate
from tercet.engines.threads import pieces

STEP = 1e-3


@kernel
def _factorise_each(
    pattern: Pattern,
    stacked: Products,
    which: Indices,
    factors: Array,
    transposed: Array,
    values: Array,
    solved: Array,
    arguments: Indices,
    roots: Array,
    out: Array,
) -> None:
    """The Cholesky factor of [X y]'V⁻¹[X y], and log|V|/2 plus that factor's log determinant."""
    for m in range(len(out)):
        products = Products(stacked.zz, stacked.zx[which[m]], stacked.xx[which[m]])
        out[m] = eliminate(
            pattern, products, factors[m], transposed[m], values, solved, roots[m], arguments
        )
        out[m] += factorise(roots[m], arguments)


class MixedBatch:
    def __init__(self, problems: Sequence[GaussianProblem]) -> None:
        self.first, self.chart = problems[0], Chart(problems[0].block_of)
        _, zx, xx = zip(*(problem.products for problem in problems), strict=True)
        self.stacked = Products(self.first.products.zz, np.array(zx), np.array(xx))
        self.origins = np.array([problem.origin for problem in problems])
        self.spare = self.first.rows - len(self.first.origin)

    def _factorise(self, which: Indices, x: Array) -> tuple[Array, Array]:
        factors, pattern = self.chart.factors(x), self.first.pattern
        transposed, out = np.ascontiguousarray(factors.mT), np.empty(len(x))
        roots = np.empty((len(x), *self.stacked.xx.shape[1:]))
        room = np.empty(len(pattern.row)), np.empty_like(self.stacked.zx[0]), lapack_arguments()
        for at in pieces(len(x), self.first.reduction.cost, len(x)):
            _factorise_each(
                pattern, self.stacked, which[at], factors[at], transposed[at], *room, roots[at],
                out[at],
            )  # fmt: skip
        return out, roots

    def _values(self, which: Indices, x: Array) -> Array:
        """The restricted log-likelihood with sigma profiled out, up to a constant."""
        determinants, roots = self._factorise(which, x)
        return np.nan_to_num(
            -determinants - (self.spare - 1) * np.log(roots[:, -1, -1]), nan=-np.inf
        )

    def _derivatives(self, which: Indices, x: Array) -> tuple[Array, Array]:
        size = self.chart.size
        axes, pairs = np.eye(size), list(combinations(range(size), 2))
        moves = np.vstack([np.zeros(size), axes, -axes, *(axes[a] + axes[b] for a, b in pairs)])
        steps = STEP * np.maximum(np.abs(x), 0.1)
        points = (x[:, None] + moves * steps[:, None]).reshape(-1, size)
        found = self._values(which.repeat(len(moves)), points).reshape(len(x), -1)
        up, down, both = np.split(found[:, 1:] - found[:, :1], [size, 2 * size], axis=1)
        bends = (up + down)[:, None] * axes
        for k, (a, b) in enumerate(pairs):
            bends[:, a, b] = bends[:, b, a] = both[:, k] - up[:, a] - up[:, b]
        return (up - down) / (2 * steps), -bends / (steps[:, None] * steps[..., None])

    def wald(self, start: Array, contrasts: Array) -> tuple[Array, Array, Mask]:
        """From a first Λ/sigma: each best one, the Wald chi-square there, and if it converged."""
        everyone = np.arange(len(self.origins))
        x = np.tile(self.chart.loosened(self.chart.coordinates(start)), (len(everyone), 1))
        x, _, converged = climb(self._values, self._derivatives, x, 1e-7)
        roots = np.triu(self._factorise(everyone, x)[1])
        whitened = contrasts @ np.linalg.inv(roots[:, :-1, :-1])
        values = (self.origins @ contrasts.T)[..., None] + whitened @ roots[:, :-1, -1:]
        squares = (values * np.linalg.solve(whitened @ whitened.mT, values)).sum(axis=(1, 2))
        return self.chart.factors(x), squares * self.spare / roots[:, -1, -1] ** 2, converged
