"""Frequentist, likelihood and Bayesian answers from one table and one formula."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tercet.errors import InputError as InputError
from tercet.errors import TercetWarning as TercetWarning

__version__ = "0.2.0"

# Imported on first use, so that --help and light commands do not wait for Numba.
_HOMES = {
    "Comparison": "analyses.compare.comparison",
    "Fit": "regression.fit",
    "anova": "analyses.means.anova",
    "bayes_rule": "analyses.bayes_rule.bayes_rule",
    "compare": "analyses.compare.compare",
    "contingency": "analyses.counts.contingency",
    "correlation": "analyses.correlation.correlation",
    "curve": "analyses.curves.curve",
    "describe": "analyses.describe",
    "diagnostic": "analyses.diagnostic.diagnostic",
    "fit": "regression.fit",
    "independent_contrasts": "analyses.signal.independent_contrasts",
    "model": "written.model",
    "p_adjust": "analyses.p_adjust",
    "permutation": "analyses.correlation.permutation",
    "power": "analyses.power.power",
    "proportion": "analyses.counts.proportion",
    "ranktest": "analyses.ranktest",
    "read_table": "inputs.tables.reading",
    "read_tree": "inputs.trees.reading",
    "roc": "analyses.roc.roc",
    "meta": "analyses.meta.meta",
    "effect_sizes": "analyses.meta.effect_sizes",
    "screen": "analyses.screen.screen",
    "signal": "analyses.signal.signal",
    "survival": "analyses.survival.survival",
    "ttest": "analyses.means.ttest",
}

if TYPE_CHECKING:
    from tercet.analyses.bayes_rule.bayes_rule import bayes_rule as bayes_rule
    from tercet.analyses.compare.compare import compare as compare
    from tercet.analyses.compare.comparison import Comparison as Comparison
    from tercet.analyses.correlation.correlation import correlation as correlation
    from tercet.analyses.correlation.permutation import permutation as permutation
    from tercet.analyses.counts.contingency import contingency as contingency
    from tercet.analyses.counts.proportion import proportion as proportion
    from tercet.analyses.curves.curve import curve as curve
    from tercet.analyses.describe import describe as describe
    from tercet.analyses.diagnostic.diagnostic import diagnostic as diagnostic
    from tercet.analyses.means.anova import anova as anova
    from tercet.analyses.means.ttest import ttest as ttest
    from tercet.analyses.meta.effect_sizes import effect_sizes as effect_sizes
    from tercet.analyses.meta.meta import meta as meta
    from tercet.analyses.p_adjust import p_adjust as p_adjust
    from tercet.analyses.power.power import power as power
    from tercet.analyses.ranktest import ranktest as ranktest
    from tercet.analyses.roc.roc import roc as roc
    from tercet.analyses.screen.screen import screen as screen
    from tercet.analyses.signal.independent_contrasts import (
        independent_contrasts as independent_contrasts,
    )
    from tercet.analyses.signal.signal import signal as signal
    from tercet.analyses.survival.survival import survival as survival
    from tercet.inputs.tables.reading import read_table as read_table
    from tercet.inputs.trees.reading import read_tree as read_tree
    from tercet.regression.fit import Fit as Fit
    from tercet.regression.fit import fit as fit
    from tercet.written.model import model as model
else:
    __all__ = ["InputError", "TercetWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tercet' has no attribute {name!r}")
    found = getattr(import_module(f"tercet.{_HOMES[name]}"), name)
    if not _HOMES[name].startswith("inputs.") and not isinstance(found, type):
        from tercet.results.calls import remembered

        found = remembered(found)
        found.__module__ = __name__  # Where pickle will look for it.
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return [*globals()["__all__"], "__version__"]
