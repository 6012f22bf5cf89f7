"""The options of a fit, and of the analyses that build on fits and trees."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

from tercet.options import parsing
from tercet.options.declared import Options
from tercet.options.kinds import Choice, Column, Count, File, Formula, Switch, Text
from tercet.options.shared import (
    PRIOR_ODDS,
    Data,
    Estimating,
    PriorOdds,
    Tabular,
    Weighing,
)

# Their owners need NumPy, so the names are repeated here, and a test keeps them in step.
FAMILY_NAMES = (
    "gaussian",
    "student",
    "lognormal",
    "gamma",
    "tweedie",
    "beta",
    "ordbeta",
    "binomial",
    "betabinomial",
    "quasibinomial",
    "poisson",
    "negbin",
    "negbin1",
    "quasipoisson",
    "truncated_poisson",
    "truncated_negbin",
    "truncated_negbin1",
    "ordinal",
    "multinomial",
    "cox",
    "weibull",
    "loglogistic",
)
LINK_NAMES = ("logit", "probit", "cloglog")
EVOLUTION_NAMES = ("lambda", "brownian", "ou")
PRIOR_SETS = ("default", "flat", "jzs")
ADJUSTMENTS = ("BH", "BY", "bonferroni", "holm", "hochberg", "hommel")

Tree = Annotated[
    Any,
    File("A Newick or NEXUS phylogeny.", in_python="Or its text, or what `read_tree` returns."),
]
Species = Annotated[str | None, Column("Species' names. Default: the one that matches the tips.")]
Average = Annotated[bool, Switch("Use each species' mean, where it has several rows.")]
Term = Annotated[str | None, Text("The one term to test. Default: all.")]
Executor = Annotated[
    Any, Text("A `concurrent.futures` executor or a Dask client. It never changes the results.")
]
Factor = Annotated[
    str | Sequence[str], Column("A factor of the model, or several.", repeatable=True)
]
At = Annotated[
    Mapping[str, Any] | None,
    Text(
        "Hold a column at this value, and not at its mean. Several values give a row each.",
        placeholder="NAME=VALUES",
        repeatable=True,
        parse=parsing.named_lists,
    ),
]
IncludeZeros = Annotated[
    bool, Switch("With zi or hurdle, describe all counts, on the response scale.")
]
Adjust = Annotated[
    str | None,
    Choice(
        "How p allows for their number. Tukey's and Dunnett's methods work within each level of "
        "by, and the others across them.",
        ("tukey", "dunnett", "holm", "sidak", "bonferroni", "none"),
        strict=False,
    ),
]
Within = Annotated[
    str | list[str] | None,
    Column("Work within the levels of these factors, and not over them.", repeatable=True),
]
Scale = Annotated[str, Choice("The scale of the estimates.", ("link", "response"), strict=False)]
Priors = Annotated[
    str | Mapping[str, str] | None,
    Choice(
        "A whole set of priors.",
        PRIOR_SETS,
        strict=False,
        in_python='Or priors by parameter or term, as in {"Days": "normal(10, 5)"}.',
    ),
]


def _for_a_grouping(help: str) -> File:
    return File(
        help,
        placeholder="COLUMN=FILE",
        in_python='As in {"animal": path or frame}.',
        repeatable=True,
        parse=parsing.named_files,
    )


class ModelOptions(Estimating):
    """All that shapes a model, besides its formula and data."""

    _: KW_ONLY
    family: Annotated[
        str | None,
        Choice(
            "Default: binomial for two values or cbind(), cox for Surv(time, event), or gaussian.",
            FAMILY_NAMES,
            strict=False,
        ),
    ] = None
    link: Annotated[
        str | None, Choice("For binomial families; logit by default.", LINK_NAMES, strict=False)
    ] = None
    priors: Priors = None
    prior_odds: PriorOdds = PRIOR_ODDS
    weights: Annotated[
        Any,
        Column(
            "Precisions, binomial trials, or frequencies of categories.", in_python="Or the values."
        ),
    ] = None
    success: Annotated[object, Text("Which of a response's two values is modelled.")] = None
    zi: Annotated[str | None, Formula('Zero inflation for counts: "~ 1" or "~ habitat".')] = None
    hurdle: Annotated[
        str | None, Formula("Like zi, but for all the zeros: the other counts cannot be zero.")
    ] = None
    dispersion: Annotated[
        str | None, Formula('For the log of sigma or of the shape, such as "~ treatment".')
    ] = None
    tree: Tree = None
    species: Species = None
    evolution: Annotated[
        str | None, Choice("Along the tree; lambda by default.", EVOLUTION_NAMES, strict=False)
    ] = None
    pedigree: Annotated[
        Mapping[str, Any] | None,
        _for_a_grouping("A table of id, sire and dam, which relates a group term's levels."),
    ] = None
    covariance: Annotated[
        Mapping[str, Any] | None,
        _for_a_grouping("A labelled matrix that relates them, such as genomic kinship."),
    ] = None
    quadrature: Annotated[
        int | None,
        Count("Nodes for one random intercept; 1 is Laplace. Default: as many as needed.", 1, 200),
    ] = None

    def of_the_model(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each, _ in ModelOptions.declared()}


class FitOptions(ModelOptions, Tabular):
    """Fit one model and test its terms three ways.

    Each term gets p, a likelihood ratio and a Bayes factor. FORMULA is written as in R, inside
    quotes: "mass ~ diet * sex + (1 | litter)".

    Examples:
      tercet fit examples/iris.csv "Petal.Length ~ Species"
      tercet fit examples/birthwt.csv "low ~ lwt + smoke" --json
      tercet fit examples/quine.csv "Days ~ Eth + Age" --family negbin
      tercet fit examples/sleepstudy.csv "Reaction ~ Days + (1|Subject)" --groups
      tercet fit examples/birthwt.csv "bwt ~ smoke" --prior "smoke=normal(0,300)"
    """

    formula: Annotated[str, Formula('As in R and lme4: "Reaction ~ Days + (Days | Subject)".')]
    data: Data


class MeansOptions(Options):
    """Estimate a factor's means from a model.

    The mean at each level of FACTOR allows for the other terms.

    Examples:
      tercet means examples/iris.csv "Petal.Length ~ Species" Species
    """

    factor: Factor
    _: KW_ONLY
    by: Within = None
    at: At = None
    scale: Scale = "link"
    include_zeros: IncludeZeros = False


class SlopeOptions(Options):
    """Estimate and test a covariate's slope in each group.

    To compare the slopes, use tercet contrasts with --slope.

    Examples:
      tercet slopes examples/birthwt.csv "bwt ~ lwt * factor(race)" lwt --by race
    """

    covariate: Annotated[str, Column('A numeric column of the model, or a form such as "log(x)".')]
    _: KW_ONLY
    by: Within = None
    at: At = None
    scale: Scale = "link"
    adjust: Adjust = None


class ContrastOptions(Options):
    """Compare a factor's levels in pairs, or with a control.

    The response scale gives ratios.

    Examples:
      tercet contrasts examples/iris.csv "Sepal.Width ~ Species" Species
    """

    factor: Factor
    _: KW_ONLY
    by: Within = None
    control: Annotated[object, Text("Compare each level with this one only.")] = None
    pairs: Annotated[
        Any,
        Text('Only these, such as "drug - vehicle"; or "consecutive".', repeatable=True),
    ] = None
    custom: Annotated[
        Mapping[str, Mapping[Any, float]] | None,
        Text(
            "A contrast's name, and weights by level that add up to 0.",
            placeholder="NAME:LEVEL=WEIGHT,...",
            in_python='As in {"any - none": {"a": 0.5, "b": 0.5, "none": -1}}.',
            repeatable=True,
            parse=parsing.named_weights,
        ),
    ] = None
    slope: Annotated[str | None, Column("Compare this covariate's slopes, and not means.")] = None
    at: At = None
    scale: Scale = "link"
    adjust: Adjust = None
    include_zeros: IncludeZeros = False


class ScreenOptions(ModelOptions, Tabular):
    """Fit one model to thousands of responses.

    Each gets p, q, a likelihood ratio and a Bayes factor. DATA has a row for each sample.

    Examples:
      tercet screen examples/iris.csv "~ Species" --responses "Petal*,Sepal*"
    """

    formula: Annotated[str, Formula('Without a response, such as "~ treatment + batch".')]
    data: Data
    _: KW_ONLY
    responses: Annotated[
        Any,
        Column(
            'Columns of the data, or patterns such as "gene*". Or a second table, with a row for '
            "each response and a column for each sample.",
            placeholder="NAMES|FILE",
        ),
    ]
    sample: Annotated[
        str | None, Column("Names the second table's columns. Default: the one that matches.")
    ] = None
    term: Term = None
    adjust: Annotated[str, Choice("How q comes from p.", ADJUSTMENTS, noun="adjustment")] = "BH"
    moderate: Annotated[
        bool, Switch("Share variances between the responses, as limma and edgeR do.")
    ] = False
    executor: Executor = None


class SignalOptions(Weighing, Tabular):
    """Test whether a trait follows a tree.

    Examples:
      tercet signal examples/mammals.csv bodyMass --tree examples/mammals.nwk
    """

    trait: Annotated[
        str,
        Column(
            'A column, or an expression such as "log(mass)". Text, a column of two values and '
            '"factor(code)" are categorical.'
        ),
    ]
    data: Data
    _: KW_ONLY
    tree: Tree
    species: Species = None
    average: Average = False
    permutations: Annotated[
        int | None,
        Count("Default: 9999, or 999 above 2000 species.", 99, 1e6, noun="number of permutations"),
    ] = None


class IndependentContrastOptions(Tabular):
    """Give phylogenetically independent contrasts.

    Examples:
      tercet pic examples/mammals.csv bodyMass --tree examples/mammals.nwk
    """

    traits: Annotated[
        str | Sequence[str], Column('Columns, or expressions such as "log(mass)".', repeatable=True)
    ]
    data: Data
    _: KW_ONLY
    tree: Tree
    species: Species = None
    average: Average = False
