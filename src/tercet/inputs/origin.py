"""The files that an analysis read, so that its report can name them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_collected: ContextVar[list["Origin"] | None] = ContextVar("origins", default=None)


@dataclass(frozen=True, slots=True)
class Origin:
    """A file as it was when read. It is hashed only if a report asks."""

    name: str
    path: str | None  # None for a stream.
    content: bytes = field(repr=False)

    @property
    def sha256(self) -> str:
        from hashlib import sha256

        return sha256(self.content).hexdigest()


def note_origins(origins: Iterable[Origin]) -> None:
    if (found := _collected.get()) is not None:
        found += [origin for origin in origins if origin not in found]


@contextmanager
def collecting_origins() -> Iterator[list[Origin]]:
    found: list[Origin] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)
        note_origins(found)
