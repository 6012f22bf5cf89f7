"""The terms s(x) and spatial(east, north), as they are typed."""

from dataclasses import dataclass

from tercet.errors import InputError
from tercet.language.evaluate import bind
from tercet.language.expressions import Call, Name, Node, Number, Quoted, walk

BASES = ("tp", "cr", "cc")  # Thin plate, cubic and cyclic cubic splines, as mgcv names them.
LEAST_SIZE, MOST_SIZE = 3, 100


@dataclass(frozen=True, slots=True)
class Smooth:
    text: str
    x: Node
    by: Node | None
    basis: str
    size: int | None
    period: float | None

    @property
    def line(self) -> Call:
        """The variable that stands for its straight part, which a cycle lacks."""
        name = "cycle" if self.basis == "cc" else "line"
        return Call(f"s.{name}", (self.x,), (), text=self.x.text, start=self.x.start)

    @property
    def product(self) -> tuple[Node, ...]:
        return (self.line, self.by) if self.by else (self.line,)


LINES = ("s.line", "s.cycle")


def basis_of(call: Call) -> str:
    given = dict(call.keywords).get("bs")
    if given is None:
        return BASES[0]
    name = (given.value if isinstance(given, Quoted) else given.text).lower()
    if name not in (*BASES, "re"):
        raise InputError(
            f'In {call.text}, the basis "{name}" is not supported. Leave it out or, for a cycle, '
            'give bs = "cc". For a curve in each group, give by.'
        )
    return name


def _number(call: Call, name: str, node: Node | None) -> float | None:
    if node is not None and not (isinstance(node, Number) and node.value > 0):
        raise InputError(f"In {call.text}, {name} must be a number above zero.")
    return None if node is None else node.value


def read_smooth(call: Call) -> Smooth:
    if len(call.arguments) > 1:
        raise InputError(
            f"{call.text} is not supported: a smooth has one column, and its options need names, "
            "as in s(x, k = 5). For a surface over two coordinates, use spatial(east, north)."
        )
    given, basis = bind(call, "x", "by", "bs", "k", "period"), basis_of(call)
    for node in filter(None, [given["x"], given.get("by")]):
        if not any(isinstance(part, Name) for part in walk(node)):
            raise InputError(f"In {call.text}, {node.text} should name a column, without quotes.")
    size, period = (_number(call, name, given.get(name)) for name in ("k", "period"))
    least = LEAST_SIZE + (basis == "cc")
    if size is not None and not (size.is_integer() and least <= size <= MOST_SIZE):
        raise InputError(f"In {call.text}, k must be a whole number from {least} to {MOST_SIZE}.")
    if period is not None and "bs" in given and basis != "cc":
        raise InputError(f'In {call.text}, a period is for a cycle. Give bs = "cc".')
    basis = "cc" if period else basis
    return Smooth(call.text, given["x"], given.get("by"), basis, int(size or 0) or None, period)


def read_coordinates(call: Call) -> tuple[Node, ...]:
    nodes = call.arguments
    are_columns = all(any(isinstance(part, Name) for part in walk(node)) for node in nodes)
    if call.keywords or not are_columns or not 1 <= len(set(nodes)) == len(nodes) <= 3:
        raise InputError(
            f"{call.text} should list one to three columns of coordinates, in the same units, as "
            "in spatial(east, north)."
        )
    return nodes
