"""Functions that formulas have in R's packages, with the nearest thing here."""

_SERIES = "(time | g), with the column of times before the | and the column of groups after it."
_NEAREST = {
    "rcs pspline gp lo": "For a bend, use s(x), or ns(x, 3) for a spline with 3 df.",
    "te ti t2": "For a surface, use ns(x, 3) * ns(z, 3) or, over a map, spatial(east, north).",
    "error cluster frailty": "In its place, add a group term such as (1|subject).",
    "ar1 corar1 corcar1 corarma ar arma ma ou toep": f"Write ar1{_SERIES}",
    "unstructured us unstr corsymm": f"Write unstructured{_SERIES}",
    "corcompsymm cosy cs": "For equal correlations, add a group term such as (1|g).",
    "corexp corgaus corspher cormatern mat gau": "Write spatial(east, north).",
    "corbrownian corpagel cormartins": "Give the option tree.",
    "varident varpower varexp varfixed": 'Give the option dispersion, as in "~ group".',
    "mo ordered": "Use factor(x).",
    "interaction": "Write a:b.",
    "cut": "A comparison such as I(x > 3) makes two groups. For more, add a column.",
}
# By name, in lower case.
ADVICE = {name: advice for names, advice in _NEAREST.items() for name in names.split()}
