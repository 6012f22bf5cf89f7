"""Every command, in the order of --help."""

from click import Argument, Option

from tercet.cli import plotting, special
from tercet.cli.building import Command
from tercet.cli.outputs import (
    ALONG,
    CONTRASTS,
    FIGURE,
    FURTHER,
    OUTPUT,
    PAPER,
    PLOT,
    output_option,
    plot_options,
)
from tercet.cli.reading import READER
from tercet.options import classic, curves, meta, models, power, probability, roc, survival

_TABLE = [*READER, *OUTPUT]
_TEST = [*_TABLE, *PAPER, *plot_options("intervals", "data")]
_WITH_NULL = [*_TABLE, *PAPER, *FIGURE, *plot_options("intervals", "data", "null")]
_TTEST = [
    *_TABLE,
    *PAPER,
    *FIGURE,
    *plot_options("intervals", "data", "null", "errors"),
    *plotting.OF_A_TTEST,
]
_FIT_PLOTS = "data null profile prior intervals groups trace belief joint prior-predictive"
_WRITTEN_PLOTS = "posterior likelihood newton predictive trace belief joint walk grid prior"
_ONE_PLOT = [*_TABLE, *PAPER, PLOT]
_FIT = [
    Argument(["formula"], metavar="FORMULA", nargs=-1, required=True),  # To catch missing quotes.
    *FURTHER,
    ALONG,
    *_TABLE,
    *PAPER,
    *FIGURE,
    *plot_options(*_FIT_PLOTS.split()),
    *plotting.OF_A_FIT,
]
_SURVIVAL = [
    Argument(["data"]),
    Argument(["formula"], required=False),
    *CONTRASTS,
    *FURTHER[1:],
    *_TABLE,
    *PAPER,
    *FIGURE,
    *plot_options("data", "intervals", "null", "profile", "prior"),
]
_META = [
    *FURTHER,
    *_TABLE,
    *PAPER,
    *FIGURE,
    *plot_options("forest", "funnel", "intervals", "profile", "prior"),
]
_CURVE = [FURTHER[1], *_TABLE, *PAPER, *FIGURE, *plot_options("data", "intervals")]
_FORMULAS = Argument(["formula"], metavar="FORMULA FORMULA...", nargs=-1, required=True)
_CRITERION = Option(
    ["--criterion"],
    default="aic",
    metavar="NAME",
    help="What ranks the models: aic (default), or aicc for small samples.",
)
_COMPARE = [_FORMULAS, _CRITERION, *_TABLE, *PAPER]
_FACTOR = ("data", "formula", "factor")
_COUNTS = [
    Argument(["row"], required=False),
    Argument(["column"], required=False),
    Option(["--table"], metavar="COUNTS", help='The counts themselves, as "10 2; 3 9".'),
]
_SUCCESSES = [
    Argument(["successes"], metavar="SUCCESSES|DATA"),
    Argument(["trials"], metavar="TRIALS|COLUMN"),
]
_PILOT = [Argument(["test"], metavar="TEST|DATA"), Argument(["formula"], required=False)]
_JUSTIFY = output_option("--paper", is_flag=True, help="Print a paragraph that justifies the size.")
_HYPOTHESES = [
    Argument(["table"], required=False),
    Option(["--simulate"], metavar="TRIALS", type=int, help="Check the result by simulation."),
    Option(["--seed"], default=0, show_default=True, help="For that simulation."),
]
_WRITTEN = [
    Argument(["text"], metavar="[DATA] MODEL", nargs=-1, required=True),
    Option(["--data"], multiple=True, help="Without a file: W=6 or y=1.2,3.4. Repeatable."),
    *_TABLE,
    *plot_options(*_WRITTEN_PLOTS.split(), "prior-predictive"),
    *plotting.OF_A_MODEL,
]
_PRINT_CSV = output_option("--csv", "print_csv", is_flag=True, help="Print CSV; notes on stderr.")
_CHECK = output_option("--check", is_flag=True, help="Also check the shape, ties and influence.")
_WRITE_CSV = output_option("--output", "-o", "csv", metavar="FILE", help="Write the table as CSV.")

COMMANDS = {
    "fit": Command(models.FitOptions, special.fit, _FIT),
    "compare": Command(models.FitOptions, special.compare, _COMPARE, help=special.compare.__doc__),
    "means": Command(models.MeansOptions, special.means, _TEST, _FACTOR, models.FitOptions),
    "contrasts": Command(
        models.ContrastOptions, special.contrasts, _TEST, _FACTOR, models.FitOptions
    ),
    "slopes": Command(
        models.SlopeOptions, special.slopes, _TEST, (*_FACTOR[:2], "covariate"), models.FitOptions
    ),
    "curve": Command(curves.CurveOptions, "curve", _CURVE),
    "describe": Command(classic.DescribeOptions, "describe", _TABLE, ("data", "columns")),
    "ttest": Command(classic.TTestOptions, "ttest", _TTEST),
    "anova": Command(classic.AnovaOptions, "anova", CONTRASTS + _TEST + FIGURE),
    "ranktest": Command(classic.RankTestOptions, "ranktest", CONTRASTS + _TEST + FIGURE),
    "correlation": Command(
        classic.CorrelationOptions, "correlation", _WITH_NULL, ("data", "x", "y")
    ),
    "contingency": Command(
        classic.ContingencyOptions, special.contingency, _COUNTS + _ONE_PLOT + FIGURE
    ),
    "proportion": Command(classic.ProportionOptions, special.proportion, _SUCCESSES + _ONE_PLOT),
    "permutation": Command(classic.PermutationOptions, "permutation", _WITH_NULL),
    "survival": Command(survival.SurvivalOptions, "survival", _SURVIVAL),
    "roc": Command(roc.RocOptions, "roc", [_CHECK, *_TEST, *FIGURE]),
    "meta": Command(meta.MetaOptions, "meta", _META),
    "effect-sizes": Command(
        meta.EffectSizeOptions, special.effect_sizes, [*READER, _WRITE_CSV], ("measure", "data")
    ),
    "signal": Command(models.SignalOptions, "signal", _ONE_PLOT, ("data", "trait")),
    "pic": Command(
        models.IndependentContrastOptions,
        "independent_contrasts",
        [*_TABLE, _PRINT_CSV],
        ("data", "traits"),
    ),
    "power": Command(
        power.PowerOptions,
        special.power,
        [*_PILOT, *_TABLE, _JUSTIFY, *plot_options("power", "errors")],
        also=models.ModelOptions,
    ),
    "screen": Command(models.ScreenOptions, special.screen, [*_TABLE, _WRITE_CSV]),
    "bayes": Command(probability.BayesRuleOptions, special.bayes, [*_HYPOTHESES, *_TABLE, PLOT]),
    "diagnostic": Command(probability.DiagnosticOptions, "diagnostic", [*OUTPUT, PLOT]),
    "model": Command(probability.WrittenOptions, special.model, _WRITTEN),
}
