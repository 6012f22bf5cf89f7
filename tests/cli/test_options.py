"""Each option is declared once, and is the same in Python and on the command line."""

import inspect
import pickle
import typing

import click
import pytest

import tercet as tc
from tercet.cli.commands import tercet
from tercet.cli.plotting import OF_A_MODEL, OF_A_TTEST
from tercet.options import models
from tercet.options.figures import LegendOptions
from tercet.regression.covariance.tree import EVOLUTIONS
from tercet.regression.families.registry import FAMILIES

# The functions that a command stands for, unless it is the one of its own name.
FUNCTIONS = {
    "compare": [tc.fit],  # tc.compare takes only fits.
    "means": [tc.fit, tc.Fit.means],
    "contrasts": [tc.fit, tc.Fit.contrasts],
    "slopes": [tc.fit, tc.Fit.slopes],
    "power": [tc.fit, tc.power],
    "pic": [tc.independent_contrasts],
    "bayes": [tc.bayes_rule],
    "effect-sizes": [tc.effect_sizes],
}
WITHOUT_A_COMMAND = {"p_adjust", "read_table", "read_tree"}  # They are no analyses.

# In Python these are methods of the result.
OUTPUTS = {"json", "markdown", "paper", "csv", "output", "report", "plot", "kind"}
# In Python these belong to the result's plot.
OUTPUTS |= {option.name for option in (*OF_A_MODEL, *OF_A_TTEST)}
# In Python these belong to its figure, its legend and its full text.
OUTPUTS |= {"figure", "legend", "full", *(each.name for each, _ in LegendOptions.declared())}
# In Python these belong to read_table.
READING = set(inspect.signature(tc.read_table).parameters) - {"data"}
# Each says in words what Python says with an object: a dict, a tree already read, an executor.
COMPANIONS = {"priors": ["prior"], "tree": ["tree_index", "grafen"], "executor": ["scheduler"]}
ONLY_ON_THE_COMMAND_LINE = {
    "curve": {"check"},
    "fit": {"groups", "check", "along", "sensitivity"},  # Methods of a fit, and an option of one.
    "meta": {"groups", "check", "sensitivity"},
    "compare": {"criterion"},  # Of tc.compare, as the rest are of tc.fit.
    "anova": {"contrasts", "control", "adjust"},  # A method of the test, and its options.
    "ranktest": {"contrasts", "control", "adjust"},
    "survival": {"contrasts", "control", "adjust", "check", "sensitivity"},
    "roc": {"check"},  # A method of the result.
    "contingency": {"table"},  # Counts, which Python takes as the first argument.
    "bayes": {"table", "simulate", "seed"},  # A file of both arguments; the method simulate.
}
ONLY_IN_PYTHON = {"executor"}
TYPED_AS_ANOTHER = {"power": {"data"}}  # Pilot data stand in the place of the test.
COMMANDS = tercet.list_commands(None)


def functions_of(command):
    return FUNCTIONS.get(command) or [getattr(tc, command)]


def parameters_of(command):
    """Where two functions share a name, the first one's."""
    found = {}
    for function in functions_of(command):
        found = dict(inspect.signature(function).parameters) | found
    found.pop("self", None)
    return found


def typed_name(parameter):
    return parameter.opts[0].removeprefix("--").replace("-", "_")


def test_every_analysis_has_a_command():
    covered = {function.__name__ for command in COMMANDS for function in functions_of(command)}
    public = {name for name in tc.__all__ if inspect.isfunction(getattr(tc, name))}
    assert public - covered - set(COMMANDS) == WITHOUT_A_COMMAND


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_one_name_in_both_places(command):
    in_python = set(parameters_of(command))
    typed = {typed_name(parameter) for parameter in tercet.get_command(None, command).params}
    assert in_python - typed - ONLY_IN_PYTHON == TYPED_AS_ANOTHER.get(command, set())
    companions = {each for name in in_python for each in COMPANIONS.get(name, ())}
    expected = companions | ONLY_ON_THE_COMMAND_LINE.get(command, set())
    assert typed - in_python - OUTPUTS - READING == expected
    assert typed >= READING or command == "diagnostic"  # It reads no table.


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_explained_in_both_places(command):
    for function in functions_of(command):
        names = set(inspect.signature(function).parameters) - {"self"}
        assert [name for name in names if f"\n    {name}: " not in function.__doc__] == []
    options = tercet.get_command(None, command).params
    assert all(option.help for option in options if isinstance(option, click.Option))


def test_a_function_shows_plain_types_and_defaults():
    assert str(inspect.signature(tc.anova)).startswith(
        "(formula: str, data: Any, *, prior_odds: float = 1, level: float = 0.95, seed: int = 0,"
    )
    assert typing.get_type_hints(tc.ttest)["paired"] == str | None
    assert pickle.loads(pickle.dumps(tc.ttest)) is tc.ttest
    with pytest.raises(TypeError, match="levle"):
        tc.proportion(6, 9, levle=0.9)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("level", 95, "between 0 and 1"),
        ("prior_odds", 0, "above zero"),
        ("seed", -1, "whole number from 0"),
        ("alternative", "bigger", "Choose from"),
    ],
)
def test_a_shared_option_is_refused_alike_before_any_data_are_read(name, value, words):
    refused = []
    for command in set(COMMANDS) - FUNCTIONS.keys():
        if name in (parameters := parameters_of(command)):
            needed = {key: "absent" for key, p in parameters.items() if p.default is p.empty}
            with pytest.raises(tc.InputError, match=words):
                getattr(tc, command)(**needed, **{name: value})
            refused.append(command)
    assert len(refused) >= 6


def test_the_help_names_every_choice():
    assert sorted(models.FAMILY_NAMES) == sorted(family.name for family in FAMILIES)
    links = {link.name for family in FAMILIES if len(family.links) > 1 for link in family.links}
    assert set(models.LINK_NAMES) == links
    assert set(models.EVOLUTION_NAMES) == set(EVOLUTIONS)
