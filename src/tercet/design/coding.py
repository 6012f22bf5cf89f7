"""Terms to named columns of numbers, in the order and treatment coding of R's model.matrix."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import accumulate, pairwise, product

import numpy as np

from tercet.arrays import Array, Indices
from tercet.design.expansion import Centring, plan_centring
from tercet.design.frame import Predictors
from tercet.design.levels import codes_among
from tercet.design.monomials import powers, source_of, unwrap_factor
from tercet.design.terms import Coding, Covariate, Factor, Term, Variable
from tercet.design.variables import Variables
from tercet.errors import InputError
from tercet.language.expressions import Node
from tercet.language.formula import Product, Terms
from tercet.messages import listing
from tercet.numerics.memory import memory_shortfall

MAX_COLUMNS = 2000
MAX_CELLS = 500_000_000  # 4 GB
# What the answers hold at their peak: copies of the design, and bytes for each row besides.
WORKING_COPIES, _BYTES_PER_ROW = 5, 100


def code(terms: Terms, variables: Variables) -> Predictors:
    """The predictors on the fitted rows."""
    codings = _choose_codings(terms, variables)
    leading = ["Intercept"] if terms.intercept else []
    width, n_rows = len(leading) + sum(map(_width, codings)), len(variables.rows)
    if width > MAX_COLUMNS:
        raise _too_wide(codings, width, f"the limit is {MAX_COLUMNS:,}")
    if width > 100 + 10 * n_rows:
        raise _too_wide(codings, width, f"there are only {n_rows:,} rows")
    pairs = zip(terms.products, codings, strict=True)
    records = tuple(_term(nodes, coding, variables.names) for nodes, coding in pairs)
    names = (*leading, *(name for term in records for name in term.column_names))
    _check_unique(names)
    _check_unique([term.name for term in records])
    matrix = partial(_matrix, codings, terms.intercept, n_rows)
    centring = plan_centring(terms.products, records, variables)
    return Predictors(terms.intercept, records, names, matrix, centring)


def code_like(fitted: Predictors, terms: Terms, variables: Variables) -> Array:
    """The `centred_matrix` of `fitted` for new rows."""
    codings: list[Coding] = []
    for nodes, term in zip(terms.products, fitted.terms, strict=False):  # An intercept may be one.
        pairs = zip(nodes, term.coding, strict=True)
        codings.append([(_like(known, node, variables), first) for node, (known, first) in pairs])
    matrix = _matrix(codings, terms.intercept, len(variables.rows))
    if fitted.centring:
        _centre(matrix, fitted, fitted.centring.on_rows_of(variables), codings)
    return matrix


def centred_matrix(predictors: Predictors, copies: int = 1) -> Array:
    """A new array like `predictors.matrix` that spans the same, with less to cancel."""
    matrix = predictors.make_matrix(copies)
    if predictors.centring:
        _centre(matrix, predictors, predictors.centring, [term.coding for term in predictors.terms])
    return matrix


def column_numbers(term: Term) -> Indices:
    """Which of the term's columns each is, as combinations of levels × products of covariates."""
    widths = [_width([part]) for part in term.coding]
    if not all(widths):
        return np.empty((0, 0), int)
    numbers = np.arange(math.prod(widths)).reshape(widths, order="F")
    factors_last = np.argsort([isinstance(part, Factor) for part, _ in term.coding], kind="stable")
    products = math.prod(len(each.values) for each in term.covariates)
    return numbers.transpose(factors_last).reshape(products, -1, order="F").T


def times_levels(values: Array, coding: Coding) -> Array:
    """One value per row, times each of the columns that code a term's factors."""
    factors = [(part, first) for part, first in coding if isinstance(part, Factor)]
    block = np.empty((_width(factors), len(values)))
    _fill(block, [(Covariate("", values[None], ()), 0), *factors])
    return block


def _centre(matrix: Array, fitted: Predictors, centring: Centring, codings: list[Coding]) -> None:
    remainders = centring.remainders(fitted.terms, fitted.intercept)
    for term, coding in zip(fitted.terms, codings, strict=True):
        block = matrix[fitted.positions[term.name]]
        for k, remainder in enumerate(remainders.get(term.name, ())):
            if remainder.lost:
                values = centring.columns([remainder.kept])[0]
                block[column_numbers(term)[:, k]] = times_levels(values, coding)


def _like(known: Variable, node: Node, variables: Variables) -> Variable:
    """A fitted variable on new rows. A factor keeps its levels."""
    new = variables.variable(node)
    if not (isinstance(known, Factor) and isinstance(new, Factor)):
        return new
    codes = codes_among(new, known.levels)
    if (unseen := np.flatnonzero(codes < 0)).size:
        row = variables.table.row_name(int(variables.rows[unseen[0]]))
        raise InputError(
            f'{known.name} is "{new.levels[new.codes[unseen[0]]]}" in {row}, a level that the '
            f"model has no estimate for. It was fitted to {listing(known.levels)}."
        )
    return Factor(known.name, codes, known.levels)


def _choose_codings(terms: Terms, variables: Variables) -> list[Coding]:
    """Drop a factor's first level where earlier terms span the term without that factor.

    R asks only that an earlier term mention those variables, and so loses a slope
    from x:z + x:f. Here the earlier term must have the very same covariates.
    """
    # For each set of covariates, the sets of factors that it has been multiplied by.
    spanned: dict[frozenset[int], list[set[int]]] = {}
    if terms.intercept:
        spanned[frozenset()] = [set()]
    codings: list[Coding] = []
    for nodes in terms.products:
        parts = [variables.variable(node) for node in nodes]
        factors = {id(part) for part in parts if isinstance(part, Factor)}
        earlier = spanned.setdefault(frozenset(map(id, parts)) - factors, [])
        _check_levels(parts)
        shortened = {one for one in factors if any(factors - {one} <= cells for cells in earlier)}
        codings.append([(part, 1 if id(part) in shortened else 0) for part in parts])
        earlier.append(factors)
    return codings


def _check_levels(parts: list[Variable]) -> None:
    for part in parts:
        if isinstance(part, Factor) and len(part.levels) == 1:
            raise InputError(
                f'{part.name} is "{part.levels[0]}" in every row used, so there is nothing to '
                "compare. Remove it from the formula, or add rows with another level."
            )


def _width(coding: Coding) -> int:
    return math.prod(
        len(part.levels) - first if isinstance(part, Factor) else len(part.values)
        for part, first in coding
    )


def _too_wide(codings: list[Coding], width: int, problem: str) -> InputError:
    factors = [part for part, _ in max(codings, key=_width, default=[]) if isinstance(part, Factor)]
    largest = max(factors, key=lambda factor: len(factor.levels), default=None)
    advice = "Use fewer predictors or interactions." if codings else "Use fewer rows."
    if largest is not None and len(largest.levels) > 20:
        advice = (
            f"{largest.name} has {len(largest.levels):,} levels. If it identifies individuals or "
            f"groups, leave it out, or use fit with the group term (1|{largest.name})."
        )
    count = f"{width:,}" if width < 10**12 else "over a trillion"
    return InputError(f"The formula needs {count} coefficients, but {problem}. {advice}")


def _check_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(
            f'Two parts of the model would both be called "{repeated}". '
            "Rename the column that has this name."
        )


def _term(nodes: Product, coding: Coding, columns: set[str]) -> Term:
    labels: list[Sequence[str]] = []
    sources, exponents = [], Counter[Hashable]()
    for node, (part, first) in zip(nodes, coding, strict=True):
        if isinstance(part, Factor):
            labels.append([f"{part.name}[{level}]" for level in part.levels[first:]])
            sources.append(source_of(node))
            exponents["factor", unwrap_factor(node)] += 1
        else:
            labels.append(part.column_names)
            exponents.update(powers(node, columns) or [node])
    return Term(
        ":".join(part.name for part, _ in coding),
        tuple(part for part, _ in coding if isinstance(part, Covariate)),
        tuple(part for part, _ in coding if isinstance(part, Factor)),
        # The first variable changes fastest.
        tuple(":".join(reversed(names)) for names in product(*reversed(labels))),
        tuple(first == 0 for part, first in coding if isinstance(part, Factor)),
        tuple(sources),
        coding,
        dict(exponents),
    )


def _matrix(codings: list[Coding], intercept: bool, n_rows: int, copies: int = 1) -> Array:
    """Refused unless there is room for so many `copies`."""
    starts = list(accumulate(map(_width, codings), initial=1 if intercept else 0))
    width = starts[-1]
    if width * n_rows > MAX_CELLS:
        problem = f"with {n_rows:,} rows that takes over {8 * MAX_CELLS / 1e9:g} GB"
        raise _too_wide(codings, width, problem)
    if shortfall := memory_shortfall((8 * width * copies + _BYTES_PER_ROW) * n_rows, n_rows):
        raise _too_wide(codings, width, shortfall)
    matrix = np.empty((width, n_rows))
    matrix[: starts[0]] = 1
    for coding, (start, stop) in zip(codings, pairwise(starts), strict=True):
        _fill(matrix[start:stop], coding)
    return matrix


def _fill(block: Array, coding: Coding) -> None:
    columns = [
        part.codes == np.arange(first, len(part.levels))[:, np.newaxis]
        if isinstance(part, Factor)
        else part.values
        for part, first in coding
    ]
    if not len(block):
        return
    done = len(columns[0])
    block[:done] = columns[0]
    for following in columns[1:]:
        try:
            with np.errstate(over="raise"):
                # Backwards, so that the columns being multiplied are overwritten last.
                for k in reversed(range(len(following))):
                    np.multiply(block[:done], following[k], out=block[k * done : (k + 1) * done])
        except FloatingPointError:
            name = ":".join(part.name for part, _ in coding)
            raise InputError(f"{name} is too large to compute. Use larger units.") from None
        done *= len(following)
