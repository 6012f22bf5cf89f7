"""What the functions of a formula take: which arguments are data, and which are constants."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tercet.arrays import Array
from tercet.design.levels import level_name
from tercet.errors import InputError
from tercet.inputs.columns.columns import Column
from tercet.language.evaluate import Evaluator, bind
from tercet.language.expressions import Call, Chain, Name, Node, Quoted, Unary, children, is_call

# The first parameter takes data; the others are constants.
FACTOR_FUNCTIONS = {
    "factor": ("x", "levels", "ref"),
    "as.factor": ("x",),
    "C": ("x", "levels", "ref"),
    "relevel": ("x", "ref"),
}
SIGNATURES = FACTOR_FUNCTIONS | {"scale": ("x", "center", "scale"), "poly": ("x", "degree", "raw")}
SIGNATURES |= {"ns": ("x", "df"), "bs": ("x", "df")}
CURVES = ("poly", "ns", "bs")  # Each gives several columns.
SUMMARIES: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda x: np.std(x, ddof=1) if x.size > 1 else np.float64(0),
}
MAX_DEGREE = 20
_FLAGS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}

# A column's name, and whether it is wanted as labels whatever it holds.
Use = tuple[str, bool]
Columns = Mapping[Use, Column]


def arguments_of(call: Call) -> dict[str, Node]:
    return bind(
        call,
        *SIGNATURES[call.function],
        required=2 if call.function in ("relevel", "ns", "bs") else 1,
    )


def names_in(node: Node, *, as_labels: bool = False) -> Iterator[tuple[Name, bool]]:
    """The names whose values `node` needs, each with whether it needs them as labels."""
    if isinstance(node, Name):
        yield node, as_labels
    elif is_call(node, *SIGNATURES):
        yield from names_in(arguments_of(node)["x"], as_labels=node.function in FACTOR_FUNCTIONS)
    else:
        for child in children(node):
            yield from names_in(child)


def uses_of(nodes: Iterable[Node], *, as_labels: bool = False) -> list[Use]:
    found = (pair for node in nodes for pair in names_in(node, as_labels=as_labels))
    return [(name.name, labelled) for name, labelled in found]


def poly_degree(arguments: Mapping[str, Node]) -> int:
    degree = float(Evaluator().number(arguments["degree"])) if "degree" in arguments else 1.0
    if not (degree.is_integer() and 1 <= degree <= MAX_DEGREE):
        raise InputError(
            f"The degree of poly() should be a whole number from 1 to {MAX_DEGREE}, not {degree:g}."
        )
    return int(degree)


def spline_df(call: Call) -> int:
    df, least = float(Evaluator().number(arguments_of(call)["df"])), 1 + 2 * (call.function == "bs")
    if not (df.is_integer() and least <= df <= MAX_DEGREE):
        raise InputError(f"In {call.text}, df must be a whole number from {least} to {MAX_DEGREE}.")
    return int(df)


def setting(node: Node | None, *, default: bool) -> bool | float:
    """An option that is TRUE, FALSE or a number."""
    if node is None:
        return default
    if isinstance(node, Name) and node.name in _FLAGS:
        return _FLAGS[node.name]
    return float(Evaluator().number(node))


def elements(node: Node) -> tuple[Node, ...]:
    return children(node) if is_call(node, "c") else (node,)


def listed_levels(node: Node) -> list[str]:
    return [written_level(element) for element in elements(node)]


def written_level(node: Node) -> str:
    if isinstance(node, Name) and node.name not in ("TRUE", "FALSE"):
        raise InputError(f'Levels go in quotes: write "{node.name}" in place of {node.text}.')
    if isinstance(node, Call | Chain) or (isinstance(node, Unary) and node.operator == "!"):
        raise InputError(f'{node.text} is not a level. Write one as "low", several as c("a", "b").')
    return node.value if isinstance(node, Quoted) else level_name(Evaluator().evaluate(node))
