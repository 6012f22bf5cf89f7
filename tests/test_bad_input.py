"""A mistake gets one message and exit status 2, and never a traceback."""

import numpy as np
import pytest
from checks import command

import tercet as tc

TEXT = """y,x,count,same,id,g,one,dose
1.2,1,3,5,a,p,k,10
2.3,2,-1,5,b,p,k,10
2.9,4,0,5,c,q,k,20
4.4,3,2,5,d,q,k,20
5.1,6,7,5,e,r,k,40
5.8,5,1,5,f,r,k,40
"""


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (TEXT, ["y ~ height"], "height"),
        ("", ["y ~ x"], "empty"),
        ("y,x\n", ["y ~ x"], "rows"),
        ("y,x\n1,\n,2\n", ["y ~ x"], "row"),
        (TEXT, ["same ~ x"], "same"),
        (TEXT, ["count ~ x", "--family", "poisson"], "negative"),
        (TEXT, ["y ~ x", "--family", "negbin"], "whole"),
        (TEXT, ["y ~ id + x"], "7 coefficients but only 6"),
        ("y,x\n2,1\n4,2\n6,3\n8,4\n", ["y ~ x"], "exactly"),
        (TEXT, ["y ~ x + (1|one)"], "one level"),
        (TEXT, ["y ~ x + (1|id)"], "own level"),
        (TEXT, ["y ~ dose + (dose|g)"], "never varies"),
        (TEXT, ["dose ~ x + (1|g)"], "no variation within"),
        (TEXT, ["I(dose + 0.1 * x) ~ x + (1|g)"], "no variation within"),
        (TEXT, ["I(dose * x) ~ (0 + x|g)"], "no variation within"),
        (TEXT, ["y ~ g + (1|g)"], "nothing is left"),
        (TEXT, ["y ~ x", "--family", "poison"], "poisson"),
        (TEXT, ["y ~ x", "--link", "probit"], "link"),
        (TEXT, ["y ~ x", "--level", "95"], "between 0 and 1"),
        (TEXT, ["y ~ x", "--level", "nan"], "between 0 and 1"),
        (TEXT, ["y ~ x", "--seed", "-1"], "seed"),
        (TEXT, ["y ~ x", "--prior-odds", "0"], "odds"),
        (TEXT, ["y ~ x", "--weights", "count"], "negative"),
        (TEXT, ["x ~ y", "--family", "poisson", "--weights", "dose"], "offset"),
        (TEXT, ["y ~ x", "--groups"], "no group terms"),
        (TEXT, ["y ~ x", "--prior", "x=normal(0, -1)"], "above zero"),
        (TEXT, ["y ~ x", "--prior", "z=normal(0, 1)"], "not in the model"),
        (TEXT, ["x ~ y + (1|g)", "--family", "quasipoisson"], "no likelihood"),
    ],
)
def test_a_mistake_gets_one_message(text, arguments, message):
    outcome = command("fit", "-", *arguments, stdin=text)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr
    assert 1 <= len(outcome.stderr.splitlines()) <= 3


@pytest.mark.parametrize("code", ["open('{}', 'w')", "I(__import__('os').mkdir('{}'))"])
def test_a_formula_cannot_run_python(code, tmp_path):
    outcome = command("fit", "-", f"y ~ {code.format(tmp_path / 'made')}", stdin=TEXT)
    assert outcome.exit_code == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"level": "95%"},
        {"seed": 1.5},
        {"quadrature": 0},
        {"family": 3},
        {"link": 3},
        {"priors": 3},
        {"priors": {"x": 3}},
        {"weights": [1, 2]},
        {"weights": [1, 2, np.inf, 1]},
    ],
    ids=str,
)
def test_an_option_of_the_wrong_kind_is_an_input_error(options):
    with pytest.raises(tc.InputError):
        tc.fit("y ~ x", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]}, **options)
