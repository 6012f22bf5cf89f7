"""Group terms whose levels are relatives, by a pedigree or by a known matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.frame import Frame, GroupTerm
from tercet.design.terms import Factor, constant_within
from tercet.errors import InputError
from tercet.inputs.columns.table import Table
from tercet.inputs.relatives.matrices import Matrix
from tercet.inputs.relatives.names import places_of
from tercet.inputs.relatives.pedigree import Pedigree
from tercet.language.expressions import spell
from tercet.messages import counted, listing, quote
from tercet.regression.covariance.covariance import Covariance
from tercet.regression.covariance.groups import Block
from tercet.regression.covariance.kinship import inbreeding_of, mendelian, with_ancestors
from tercet.regression.sparse.dependence import Dependence, Known, sparsest_order
from tercet.regression.sparse.pattern import Effects
from tercet.results.prose.citations import cited

MOST_IN_MATRIX = 5_000
# Of the mean variance. An eigenvalue is raised to the first, since a genomic matrix is singular.
_LEAST_EIGENVALUE = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False)
class Relatives:
    """The individuals that a model holds: first those with rows, in the order of their levels."""

    given: Pedigree | Matrix
    levels: tuple[str, ...]
    nodes: Indices
    prior: Dependence | Known
    description: str
    variance: float = 1.0  # Of an average level, which `prior` has been divided by.

    def codes_of(self, table: Table, column: str) -> Indices:
        """For new rows. One that is not among the relatives at all gets -1."""
        labels = table.labels(column)
        codes = places_of(labels.levels, self.levels)
        is_left_out = (codes < 0) & (places_of(labels.levels, self.given.names) >= 0)
        if names := [quote(labels.levels[k]) for k in np.flatnonzero(is_left_out)]:
            raise InputError(
                f"The fit holds no effect for {listing(names, limit=4)} of {self.given.source}. To "
                "predict from relatives, add a row with an empty response for each, and fit again."
            )
        return np.append(codes, -1)[labels.codes]


@dataclass(frozen=True, kw_only=True, eq=False)
class Related(Block):
    relatives: Relatives
    relates_levels = True

    @classmethod
    def of(cls, block: Block, relatives: Relatives) -> "Related":
        own = {each.name: getattr(block, each.name) for each in fields(block)}
        own["to_printed"] = block.to_printed / np.sqrt(relatives.variance)
        return cls(**own, relatives=relatives)

    def effects(self) -> list[Effects]:
        prior, codes = self.relatives.prior, self.grouping.codes
        among: dict[str, Any] = {"known" if isinstance(prior, Known) else "dependence": prior}
        return [Effects(codes, self.columns, nodes=self.relatives.nodes, **among)]

    def same_as(self, other: Covariance) -> bool:
        if not isinstance(other, Related):
            return False
        first, second = self.relatives, other.relatives
        arrays = zip((first.nodes, *first.prior), (second.nodes, *second.prior), strict=False)
        return all(np.array_equal(*pair) for pair in arrays)

    @property
    def levels(self) -> tuple[str, ...]:
        return self.relatives.levels

    def of_levels(self, effects: Array) -> Array:
        return effects[..., self.relatives.nodes, :]

    def as_printed(self, effects: Array) -> Array:
        """Only the SDs are per unit of the matrix."""
        return super().as_printed(effects) * np.sqrt(self.relatives.variance)

    def codes_of(self, table: Table, plain: Indices, rows: Array) -> Indices:
        return self.relatives.codes_of(table, self.grouping.name)[rows]

    @property
    def relationships(self) -> str | None:
        return self.relatives.description


def _found(grouping: Factor, table: Table, given: Pedigree | Matrix) -> tuple[list[str], Indices]:
    """The levels, and then any that the table names only in rows that were not used."""
    places = places_of(grouping.levels, given.names)
    if lost := np.flatnonzero(places < 0).tolist():
        names = listing((quote(grouping.levels[k]) for k in lost[:6]), total=len(lost))
        founder = ", with empty parents if those are unknown" * isinstance(given, Pedigree)
        known = listing(map(quote, given.names[:3]), total=len(given.names))
        advice = f"It has {known}. Spell them alike" if len(lost) == len(places) else "Add each"
        raise InputError(
            f"Of {grouping.name}, {given.source} lacks {counted(len(lost), 'level')}: {names}. "
            f"{advice}{founder}, or leave out those rows."
        )
    first = np.unique(places, return_index=True)[1]
    if twice := np.setdiff1d(np.arange(len(places)), first).tolist():
        names = listing(
            quote(grouping.levels[k]) for k in np.flatnonzero(places == places[twice[0]])
        )
        raise InputError(
            f"In {grouping.name}, {names} are one in {given.source}. Spell them alike."
        )
    more = np.setdiff1d(places_of(table.labels(grouping.name).levels, given.names), [-1, *places])
    return [*grouping.levels, *(given.names[k] for k in more)], np.append(places, more)


def _unrelated(grouping: Factor, source: str) -> InputError:
    return InputError(
        f"By {source}, no two levels of {grouping.name} with rows are related, so nothing can be "
        "learnt from it. Leave it out, or check that it has the right parents and names."
    )


def _by_pedigree(grouping: Factor, table: Table, pedigree: Pedigree) -> Relatives:
    levels, places = _found(grouping, table, pedigree)
    measured = places[: len(grouping.levels)]
    pairs = np.sort(pedigree.parents[with_ancestors(pedigree, measured)], axis=1)
    links = np.concatenate([measured, pairs[:, 1], pairs[pairs[:, 0] != pairs[:, 1], 0]])
    if np.bincount(links[links >= 0]).max() < 2:
        raise _unrelated(grouping, pedigree.source)
    kept = with_ancestors(pedigree, places)
    number = np.append(np.cumsum(kept) - 1, -1)
    parents = number[pedigree.parents[kept]]
    inbreeding, variance = inbreeding_of(parents, pedigree.generation[kept])
    dependence = mendelian(parents, variance)
    position = sparsest_order(dependence)
    ancestors = np.setdiff1d(np.flatnonzero(kept), places)
    mean = inbreeding[number[measured]].mean()
    inbred = f", with a mean inbreeding of {mean:.2g}" if mean > 1e-9 else ""
    text = f"a pedigree of {len(parents):,} individuals{inbred}"
    return Relatives(
        given=pedigree,
        levels=(*levels, *(pedigree.names[k] for k in ancestors)),
        nodes=position[number[np.append(places, ancestors)]],
        prior=dependence._replace(members=position[dependence.members]),
        description=cited(text, "Henderson 1976", in_a_paper=f"{text} (Henderson 1976)"),
    )


def _by_matrix(grouping: Factor, table: Table, matrix: Matrix) -> Relatives:
    is_counted = matrix.names == tuple(map(str, range(len(matrix.names))))
    if is_counted and "0" not in table.labels(grouping.name).levels:
        raise InputError(
            f"The rows of {matrix.source} are only counted from 0, as pandas does where there are "
            f"no labels. Label its rows and columns with the levels of {grouping.name}."
        )
    levels, places = _found(grouping, table, matrix)
    if len(levels) > MOST_IN_MATRIX:
        raise InputError(
            f"{grouping.name} has {len(levels):,} levels in {matrix.source}, and the limit is "
            f"{MOST_IN_MATRIX:,}. If the matrix came from a pedigree, give that, which has none."
        )
    values, count = matrix.values[np.ix_(places, places)], len(grouping.levels)
    if not values[k := int(values.diagonal().argmin()), k] > 0:
        raise InputError(
            f"In {matrix.source}, the variance of {quote(levels[k])} is {values[k, k]:g}, and "
            "must be above zero. Give covariances or relationships, and not distances."
        )
    variance = float(values.diagonal()[:count].mean())
    if np.count_nonzero(values[:count, :count]) == count and not np.ptp(values.diagonal()[:count]):
        raise _unrelated(grouping, matrix.source)
    sizes, axes = np.linalg.eigh(values / variance)
    # Rounding to three or more places can leave one this far below zero.
    places_kept = next((k for k in range(3, 7) if (values.round(k) == values).all()), 0)
    step = min(10.0**-places_kept / variance, 0.01) if places_kept else 1e-6
    if sizes[0] < -step * np.sqrt(len(sizes)):
        worst = listing(quote(levels[k]) for k in np.argsort(-np.abs(axes[:, 0]))[:3])
        raise InputError(
            f"No covariance can be {matrix.source}, which is not positive semi-definite: it has an "
            f"eigenvalue of {sizes[0] * variance:.2g}, mostly from {worst}. Check their values."
        )
    sizes = np.maximum(sizes, _LEAST_EIGENVALUE)
    return Relatives(
        given=matrix,
        levels=tuple(levels),
        nodes=np.arange(len(levels)),
        prior=Known.of(axes, sizes),
        description="a known matrix",
        variance=variance,
    )


def find_relatives(
    frame: Frame, table: Table, given: Mapping[str, Pedigree | Matrix]
) -> dict[str, Relatives]:
    """By the name of the grouping."""
    groupings, found = {term.grouping.name: term.grouping for term in frame.groups}, {}
    for name, own in given.items():
        kind = "pedigree" if isinstance(own, Pedigree) else "covariance"
        if name not in groupings or name not in table.findable:
            table.labels(name)
            raise InputError(
                f"The {kind} is for {name}, but the formula has no group term of that. Add "
                f"(1|{spell(name)})."
            )
        build: Any = _by_pedigree if isinstance(own, Pedigree) else _by_matrix
        found[name] = build(groupings[name], table, own)
    return found


def notes_on(terms: Sequence[GroupTerm], relatives: Mapping[str, Relatives]) -> Iterator[str]:
    plain = [term.grouping for term in terms if term.grouping.name not in relatives]
    for grouping in (term.grouping for term in terms if term.grouping.name in relatives):
        given, name = relatives[grouping.name].given, grouping.name
        yield from given.notes if isinstance(given, Pedigree) else ()
        alike = (x for x in plain if len(x.levels) == len(grouping.levels))
        has_own = any(constant_within(x.codes, grouping) for x in alike)
        if len(grouping.levels) < len(grouping.codes) and not has_own:
            yield (
                f"Some levels of {name} have several rows. Whatever else those rows share, such as "
                f"a lasting environment, is counted as inherited. To allow for it, add "
                f"(1|I({spell(name)}))."
            )
