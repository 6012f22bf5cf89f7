"""The options of a curve."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from tercet.options import parsing
from tercet.options.kinds import Choice, Column, Count, Formula, Switch, Text
from tercet.options.shared import Data, Names, Tabular, Weighing

# Their owners need NumPy, so the names are repeated here, and a test keeps them in step.
SHAPE_NAMES = (
    "loglogistic2",
    "loglogistic3",
    "loglogistic4",
    "loglogistic5",
    "michaelis_menten",
    "exponential_decay",
    "exponential_rise",
    "logistic",
    "gompertz",
    "von_bertalanffy",
)
CURVE_FAMILIES = ("gaussian", "binomial", "betabinomial")


def _by_name(help: str) -> Text:
    return Text(help, placeholder="NAME=VALUE", repeatable=True, parse=parsing.named_numbers)


def _parameters(help: str) -> Text:
    return Text(help, placeholder="NAME,NAME", repeatable=True)


def _listed(help: str) -> Text:
    return Text(help, placeholder="A,B,...", repeatable=True, parse=parsing.words)


Values = float | str | Sequence[float | str] | None


class CurveOptions(Weighing, Tabular):
    """Fit a dose-response, binding, decay or growth curve three ways.

    A named shape needs no starting values. With --by, each level gets a curve, and each parameter
    is tested for a difference between them.

    Examples:
      tercet curve examples/ryegrass.csv "rootl ~ conc" --effective-dose 0.9
      tercet curve examples/aparine.csv "drymatter ~ dose" --by treatment
    """

    formula: Annotated[str, Formula('"response ~ dose", or "cbind(dead, alive) ~ dose".')]
    data: Data
    _: KW_ONLY
    shape: Annotated[
        str | None,
        Choice(
            "An expression with start, or a name. By default loglogistic4, or loglogistic2 for "
            "counts out of a total.",
            SHAPE_NAMES,
            strict=False,
        ),
    ] = None
    by: Annotated[str | None, Column("Its levels get a curve each.")] = None
    shared: Annotated[Names, _parameters("Parameters with one value for all those curves.")] = None
    fixed: Annotated[Mapping[str, float] | None, _by_name("A parameter's known value.")] = None
    start: Annotated[
        Mapping[str, float] | None, _by_name("A rough value for each parameter of an expression.")
    ] = None
    group: Annotated[
        str | None,
        Column(
            "The animals or experiments that were each measured several times. With "
            '"experiment/drug", each curve also varies within its experiment.'
        ),
    ] = None
    random: Annotated[
        Names, _parameters("Parameters that vary between those. Default: height and position.")
    ] = None
    family: Annotated[
        str | None,
        Choice(
            "By default binomial for a two-valued or cbind() response, and gaussian otherwise.",
            CURVE_FAMILIES,
            strict=False,
        ),
    ] = None
    success: Annotated[object, Text("Which of a response's two values is modelled.")] = None
    dispersion: Annotated[
        str | None,
        Formula('For log sigma: "~ mean", "~ log(mean)", the column of by, or their sum.'),
    ] = None
    priors: Annotated[
        Mapping[str, str] | None,
        Choice(
            "The whole set of priors.",
            ("default",),
            strict=False,
            in_python='Or priors by parameter, as in {"ec50": "lognormal(0, 2)"}.',
        ),
    ] = None
    effective_dose: Annotated[
        Values, _listed("Also give the doses that make these shares of the change, such as 0.9.")
    ] = None
    absolute: Annotated[bool, Switch("Read those as responses, such as 50, and not shares.")] = (
        False
    )
    interpolate: Annotated[
        Values, _listed("Also give the doses of samples with these responses.")
    ] = None
    replicates: Annotated[int, Count("The readings that each of those is the mean of.", 1)] = 1
