"""The options of a meta-analysis, and of the effect sizes that it pools."""

from dataclasses import KW_ONLY
from typing import Annotated, Any

from tercet.options.declared import Options
from tercet.options.kinds import Choice, Column, Formula
from tercet.options.models import Priors, Species, Tree
from tercet.options.shared import Data, Tabular, Weighing

MEASURE_NAMES = ("hedges_g", "log_response_ratio", "log_odds_ratio", "fisher_z")


class MetaOptions(Weighing, Tabular):
    """Pool effect sizes: a meta-analysis three ways.

    Each row is an effect with a known sampling variance. Add moderators as in "yi ~ dose", and
    (1|study) where a study gave several rows.

    Examples:
      tercet meta examples/bcg_effects.csv "yi ~ 1" --variance vi
    """

    formula: Annotated[str, Formula('Such as "yi ~ 1" or "yi ~ dose + (1|study)".')]
    data: Data
    _: KW_ONLY
    variance: Annotated[str, Column('The sampling variances, or a form such as "se^2".')] = "vi"
    label: Annotated[str | None, Column("Names the rows in the forest plot.")] = None
    tree: Tree = None
    species: Species = None
    priors: Priors = None


def _column(help: str, other: str) -> Any:
    return Column(f"{help} Default: the column of this name, or {other}.")


class EffectSizeOptions(Options):
    """Work out effect sizes and their sampling variances.

    It adds the columns yi and vi, for tercet meta. Group 1 is the treated one, and 2 the control.

    Examples:
      tercet effect-sizes log_odds_ratio examples/bcg.csv
    """

    measure: Annotated[str, Choice("The kind of effect size.", MEASURE_NAMES, noun="measure")]
    data: Data
    _: KW_ONLY
    mean1: Annotated[str | None, _column("Group 1's mean.", "m1i")] = None
    sd1: Annotated[str | None, _column("Its SD, and not its standard error.", "sd1i")] = None
    n1: Annotated[str | None, _column("Its size.", "n1i")] = None
    events1: Annotated[str | None, _column("Its events, out of n1.", "ai")] = None
    mean2: Annotated[str | None, _column("Group 2's mean.", "m2i")] = None
    sd2: Annotated[str | None, _column("Its SD.", "sd2i")] = None
    n2: Annotated[str | None, _column("Its size.", "n2i")] = None
    events2: Annotated[str | None, _column("Its events, out of n2.", "ci")] = None
    r: Annotated[str | None, _column("A correlation.", "ri")] = None
    n: Annotated[str | None, _column("Its number of pairs.", "ni")] = None
