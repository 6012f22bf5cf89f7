"""Output files: checked before the work starts, and written whole or not at all."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tercet.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
REPORT_SUFFIXES = (".html", ".htm")

FilePath = str | os.PathLike[str]


def check_output(
    path: FilePath, inputs: Iterable[object] = (), suffixes: Sequence[str] = FIGURE_SUFFIXES
) -> Path:
    """Refuse a path that cannot or must not be written. Inputs that are not files are ignored."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f'Give the name of a file to write, such as "result{suffixes[0]}".')
    target = Path(os.path.realpath(os.path.expanduser(path)))  # Write through a link, not over it.
    sources = (os.path.expanduser(one) for one in inputs if isinstance(one, str | os.PathLike))
    exists = os.path.exists(target)
    if exists and any(os.path.exists(one) and target.samefile(one) for one in sources):
        problem = "it is also an input. Choose another name"
    elif Path(path).suffix.lower() not in suffixes:
        problem = f"its name should end in {' or '.join(suffixes)}"
    elif not os.path.isdir(target.parent):
        problem = f'there is no folder "{Path(path).parent}"'
    elif exists and not target.is_file():
        problem = "it is not an ordinary file. Choose another name"
    elif exists and not os.access(target, os.W_OK):
        problem = "it is read-only. Choose another name"
    else:
        _write_beside(target, b"", path).unlink()  # Only a trial shows that a folder takes files.
        return target
    raise InputError(f'Cannot write "{path}": {problem}.')


def write_output(path: FilePath, content: str | bytes) -> None:
    """Replace the file in one step, so that an interrupted write leaves the old one whole."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = _write_beside(target, content.encode() if isinstance(content, str) else content, path)
    try:
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as failure:
        raise _unwritable(path, failure) from None
    finally:
        draft.unlink(missing_ok=True)


def save_figure(figure: "Figure", path: FilePath) -> None:
    """As PNG, SVG or PDF, by the name's ending. The same figure gives the same bytes."""
    check_output(path)
    write_output(path, figure_bytes(figure, Path(path).suffix.lower()[1:]))


def figure_bytes(figure: "Figure", kind: str, dpi: int = 200) -> bytes:
    from matplotlib import rc_context

    picture = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    # Text stays editable, as journals ask.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tercet", "pdf.fonttype": 42}):
        figure.savefig(picture, format=kind, dpi=dpi, metadata=undated)
    return picture.getvalue()


def _write_beside(target: Path, content: bytes, shown: FilePath) -> Path:
    draft = target.with_name(f".tercet-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(content)
    except BaseException as failure:
        if os.path.exists(draft):
            draft.unlink()
        if isinstance(failure, OSError):
            raise _unwritable(shown, failure) from None
        raise
    return draft


def _unwritable(path: FilePath, failure: OSError) -> InputError:
    return InputError(f'Cannot write "{path}": {failure.strerror}. Choose another place.')
