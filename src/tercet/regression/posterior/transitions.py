"""Feed the compiled transitions with workspace and random numbers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.arrays import Array
from tercet.inference.proposal import Proposal
from tercet.numerics.dense import lapack_arguments
from tercet.numerics.streams import stream
from tercet.numerics.threads import LONGEST_CALL, check_stop, pieces
from tercet.regression.likelihood.gaussian import GaussianProblem
from tercet.regression.posterior import hamiltonian
from tercet.regression.posterior.target import Target
from tercet.regression.response.rows import Rows, no_rows

NO_MOMENTS = np.empty((0, 0))
MOST_STRETCHED = 500  # More group effects would refuse every stretch.
MOST_HELD = 200_000  # Values for the group effects, in one call.


def streams_for(seed: int, purpose: str, *numbers: int) -> list[np.random.Generator]:
    return [stream(seed, purpose, *numbers, part) for part in range(4)]


@dataclass(frozen=True)
class Transitions:
    target: Target
    proposal: Proposal

    @cached_property
    def effects(self) -> int:
        """How many group effects are sampled. A Gaussian response's are integrated out."""
        return 0 if self.target.prior.gaussian else len(self.target.problem.pattern.begin)

    @cached_property
    def model(self) -> hamiltonian.Model:
        target, problem, none = self.target, self.target.problem, np.empty(0)
        data: tuple[Rows, Array, Array, int, float]
        if isinstance(problem, GaussianProblem):
            data = (no_rows(), np.empty((0, 0)), none, problem.rows, problem.constant)
        else:
            data = (problem.rows, problem.design, problem.offset, len(problem.offset), 0.0)
        products = target.reduction.products
        return hamiltonian.Model(
            target.prior, target.guess, self.proposal, problem.pattern, products, *data
        )

    def workspace(self, position: Array | None = None) -> hamiltonian.Work:
        model, head = self.model, self.target.size
        effects, size = len(model.pattern.block), len(model.guess.origin)
        state = np.zeros((5, head + self.effects))
        if position is not None:
            state[hamiltonian.POSITION] = position
        return hamiltonian.Work(
            factor=np.empty((2, effects, effects)),
            transposed=np.empty((2, effects, effects)),
            values=np.empty((2, len(model.pattern.row))),
            solved=np.empty((2, *model.products.zx.shape)),
            reduced=np.empty((2, size + 1, size + 1)),
            root=np.empty((2, size, size)),
            vectors=np.empty((2, 3, size)),
            found=np.empty((2, self.target.findings)),
            table=np.array([model.pattern.prior.dependence.table] * 2),
            by_row=np.empty((4, len(model.offset))),
            by_effect=np.empty((4, self.effects)),
            small=np.empty((7, head)),
            state=state,
            volumes=np.empty(4),
            arguments=lapack_arguments(),
        )

    @cached_property
    def gradient_cost(self) -> float:
        pattern, size = self.model.pattern, len(self.model.guess.origin)
        grouped = 2 * pattern.z.size + len(pattern.row) + self.effects * (10 + size / 3)
        return 300 + 2 * size**2 + 1.5 * self.target.row_cost + (grouped if self.effects else 0)

    @cached_property
    def _cheap_moves(self) -> bool:
        return self.target.reduction.cost + self.target.conditioning_cost < 4 * self.gradient_cost

    @cached_property
    def _stretching(self) -> bool:
        return self._cheap_moves and 0 < self.effects <= MOST_STRETCHED

    @cached_property
    def moves(self) -> int:
        """Metropolis steps for θ in each transition."""
        if not (scales := self.target.scales):
            return 0
        plain = 3 if self._cheap_moves and scales > 2 else 2
        return plain + 1 if self._stretching else plain

    def cost(self, step: float, moves: int) -> float:
        steps = 1.2 * min(math.ceil(math.pi / 2 / step), hamiltonian.MOST_STEPS) + moves
        preparing = self.target.reduction.cost + self.target.conditioning_cost
        return steps * self.gradient_cost + moves * preparing + 8 * self.effects

    def _blank(self, count: int, effects: bool = False, states: bool = False) -> hamiltonian.Run:
        target = self.target
        widths = [target.size, len(target.guess.origin), self.effects if effects else 0]
        widths += [target.size + self.effects if states else 0, 2]
        return hamiltonian.Run(*(np.empty((count, width)) for width in widths))

    def run(
        self,
        work: hamiltonian.Work,
        temperatures: Array,
        tuning: Array,
        streams: list[np.random.Generator],
        *,
        annealing: bool = False,
        adapting: float = 0.0,
        moments: Array = NO_MOMENTS,
        every: int = 0,
        states: bool = False,
    ) -> hamiltonian.Run:
        """Advance `work` and `tuning` in place, in calls short enough to be interrupted.

        The first three streams give the same numbers to any model with the same group terms.
        Group effects are kept from every `every`th transition, if that is not 0.
        """
        target, count = self.target, len(temperatures)
        moves, shared = 0 if annealing else self.moves, target.shared
        runs, first = [], 0
        while first < count:
            check_stop()
            size = LONGEST_CALL / self.cost(tuning[hamiltonian.STEP] / (1 + 10 * adapting), moves)
            size = int(np.clip(min(size, MOST_HELD / (self.effects + 1)), 1, count - first))
            own = streams[3].standard_normal((size, target.size - shared))
            noise = hamiltonian.Noise(
                np.hstack([streams[0].standard_normal((size, shared)), own]),
                streams[1].standard_normal((size, self.effects)),
                streams[3].standard_normal((size, moves, target.scales)),
                streams[2].random((size, 2 + moves)),
                self._stretching and not annealing,
            )
            run, piece = self._blank(size, every > 0, states), temperatures[first : first + size]
            hamiltonian.advance(self.model, work, piece, noise, tuning, adapting, moments, run)
            if every:
                run = run._replace(effects=run.effects[-first % every :: every].copy())
            runs.append(run)
            first += size
        return hamiltonian.Run(*map(np.concatenate, zip(*runs, strict=True)))

    def residuals(self, head: Array, tail: Array | None = None) -> Array:
        """At these scores. Without `tail`, each group effect is at its stand-in mode."""
        work, found = self.workspace(), []
        for piece in pieces(len(head), self.cost(1.0, 1), 1 + MOST_HELD // (self.effects + 1)):
            size = piece.stop - piece.start
            noise = hamiltonian.Noise(
                np.ascontiguousarray(head[piece]),
                np.zeros((size, self.effects)) if tail is None else tail[piece].copy(),
                np.empty((size, 0, self.target.scales)),
                np.empty((size, 2)),
                False,
            )
            run = self._blank(size)
            hamiltonian.advance(
                self.model, work, np.zeros(size), noise, np.ones(2), 0.0, NO_MOMENTS, run
            )
            found.append(run.residuals[:, 1])
        return np.concatenate(found)
