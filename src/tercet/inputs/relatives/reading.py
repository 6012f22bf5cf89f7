"""The options `pedigree` and `covariance`, with their files read."""

from collections.abc import Callable, Mapping
from typing import Any

from tercet.errors import InputError
from tercet.inputs.relatives.matrices import Matrix, read_matrix
from tercet.inputs.relatives.pedigree import Pedigree, read_pedigree


def _by_column(option: str, given: Any, read: Callable[[Any, str], Any]) -> dict[str, Any]:
    if given is None:
        return {}
    is_table = isinstance(given, Mapping) and any(isinstance(x, list) for x in given.values())
    if not isinstance(given, Mapping) or (is_table and len(given) > 2):
        raise InputError(
            f'Say which column the {option} is for, as in {option}={{"animal": "file.csv"}}.'
        )
    return {str(name).strip(): read(source, str(name)) for name, source in given.items()}


def read_relatives(pedigree: Any, covariance: Any) -> tuple[dict[str, Pedigree], dict[str, Matrix]]:
    pedigrees = _by_column("pedigree", pedigree, read_pedigree)
    matrices = _by_column("covariance", covariance, lambda source, _: read_matrix(source))
    if both := sorted(pedigrees.keys() & matrices.keys()):
        raise InputError(
            f"{both[0]} has both a pedigree and a covariance. For two effects, copy that column, "
            "and give each copy its own group term."
        )
    return pedigrees, matrices
