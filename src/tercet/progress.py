"""Long work says here what it is doing; whoever listens may show it."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(activity: str) -> None:
    """Name the step now starting, such as "Bayes factor for dose (2 of 5)"."""
    if (listen := listener.get()) is not None:
        listen(activity)
