"""The words and citations for each small-sample test."""

from collections.abc import Mapping

from tercet.inference import references
from tercet.messages import listed
from tercet.results.prose.citations import Cited, cited

_METHODS = {
    references.UNBOUNDED: ("the exact F, whose variances may be negative", "Nelder 1954"),
    references.KENWARD_ROGER: ("Kenward–Roger F tests", "Kenward and Roger 1997"),
    references.WELCH: (
        "Welch-type F tests on Kenward and Roger's covariance",
        "Johansen 1980",
        "Kenward and Roger 1997",
    ),
    references.BARTLETT: ("a normal-theory Bartlett correction", "Bartlett 1938"),
    references.BOOTSTRAP: (
        "a Bartlett correction of the likelihood ratio by parametric bootstrap",
        "Rocke 1989",
        "Halekoh and Højsgaard 2014",
    ),
    references.REML_BARTLETT: ("Bartlett-corrected REML likelihood ratios", "Bartlett 1937"),
    references.SPECTRAL: (
        "the likelihood ratio's finite-sample distribution",
        "Crainiceanu and Ruppert 2004",
    ),
    references.MIXTURE: ("a mixture of chi-squares", "Stram and Lee 1994"),
    references.SIMULATED: ("a simulated null distribution", "Besag and Clifford 1991"),
}
_MOST_NAMED = 4


def method_of_tests(basis: str, tests: Mapping[str, str]) -> str:
    """`tests` gives the name of each term's."""
    parts, works = [basis], list(basis.works if isinstance(basis, Cited) else ())
    for test, (words, *own) in _METHODS.items():
        if names := [name for name, used in tests.items() if used == test]:
            which = listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} tests"
            parts.append(words if len(names) == len(tests) else f"{words} for {which}")
            works += own
    return cited("; ".join(parts), *dict.fromkeys(works))


def signed_name(test: str) -> str:
    """Of the same test on one df, as a t or z that holds any correction."""
    if test in (references.BARTLETT, references.BOOTSTRAP):
        return "signed root of corrected LR"
    if test.startswith("log-rank"):
        return "signed root of log-rank"
    return "signed root of LR" if test.startswith("LR") else "t"
