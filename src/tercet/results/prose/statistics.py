"""One term's three measures of evidence, as a paper or a legend quotes them."""

import math
import re
from typing import Any

from tercet.render import numbers
from tercet.results.prose.columns import SMALLEST_CORRECTION
from tercet.results.record import Answers

_SYMBOLS = {
    r"^LR\b(?! t\b)": "D",
    r"\bF\b": "F",
    r"\bt\b": "t",
    "chi-square": "χ²",
    r"\bK\b": "K",
    r"^z\b|^signed root": "z",
    "^Kruskal": "H",
    "^Cochran": "Q",
}


def test_in_words(row: Any, threshold: float = 0.05) -> str:
    symbol = next((s for word, s in _SYMBOLS.items() if re.search(word, row["test"])), "")
    df = numbers.degrees_of_freedom(row["df"], row["df_error"])
    if df != numbers.MISSING and symbol not in ("", "z"):
        symbol += f"({df.removeprefix('1, ') if symbol == 't' else df})"
    if row["test"] in ("McNemar exact", "exact binomial"):  # Its statistic is just a count.
        return numbers.stated_p(row["p"], threshold)
    if row["test"].startswith("LR"):
        symbol = f"likelihood-ratio {symbol}"
    if "log-rank" in row["test"]:
        symbol = f"log-rank {symbol}"
    symbol = symbol or f"{row['test'].partition(',')[0]} statistic"
    value = "0.00" if abs(row["statistic"]) < 1e-3 else numbers.number(row["statistic"])
    statistic = f"{symbol} = {numbers.typeset(value)}, "
    if abs(row["correction"] - 1) >= SMALLEST_CORRECTION:
        statistic += f"divided by a correction of {numbers.decimals(row['correction'], 3)}, "
    p = numbers.stated_p(row["p"], threshold)
    if row["test"].startswith("log-rank") and "," in row["test"]:
        p = f"permutation {p}"
    return statistic + p if math.isfinite(row["statistic"]) else p


def statistics(result: Answers, name: str, brief: bool = False) -> str:
    """`brief` leaves out the likelihood."""
    evidence, parts = result.evidence[name], []
    if not math.isnan(evidence.p):
        parts.append(test_in_words(result.frequentist.terms.loc[name], evidence.threshold))
    if not (brief or math.isnan(evidence.delta_aic)):
        ratio = numbers.ratio(result.likelihood.terms["log_lr"][name])
        parts.append(f"LR = {ratio}, ΔAIC = {numbers.decimals(evidence.delta_aic, 1)}")
    if not math.isnan(evidence.log_bf):
        error = numbers.ratio_error(result.bayes.terms["log_bf_error"][name])
        rough = f", with numerical error {error}" if name in result.bayes.imprecise_terms else ""
        parts.append(f"BF = {numbers.ratio(evidence.log_bf)}{rough}")
    return "; ".join(parts)
