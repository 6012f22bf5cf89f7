"""What a curve says of itself: on the screen, in a paper and under its figure."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from tercet.analyses.curves.doses import label_of
from tercet.analyses.curves.estimands import Estimand, baseline, coefficient, comparison
from tercet.analyses.curves.fitted import FittedCurve
from tercet.analyses.curves.model import Model
from tercet.analyses.curves.remarks import is_determined, is_flat, level_words, words_for
from tercet.language.expressions import spell
from tercet.messages import listed
from tercet.render import numbers
from tercet.render.document import Column, Role, Section, Table
from tercet.results.prose.columns import FLAG
from tercet.results.prose.names import in_words, plural
from tercet.results.prose.sizes import prose_writer
from tercet.results.record import Answers, Story

_WIDE = 1.05  # The ratio of an interval's ends, above which three figures are enough.
_AND_WITHIN = " and between the curves within each"
_MOST_TOLD = 6  # Levels. More are left to the table.


def _fixed(model: Model) -> dict[str, float]:
    return {name: x for name, x in model.fixed.items() if name not in model.shape.known}


def _shared(model: Model) -> list[str]:
    return [name for name in model.names if name not in model.separate and model.rows.by.name]


def formula_of(model: Model) -> str:
    name = model.rows.across
    return model.shape.text.format(x=spell(name) if name in model.rows.table.names else name)


def _scatter(model: Model) -> str:
    parts = [model.rows.by.name] * model.sigma_by_level
    return " + ".join([*parts, *filter(None, [model.sigma_trend])])


def _facts(model: Model) -> dict[str, str]:
    rows, group, shared = model.rows, model.rows.group, _shared(model)
    sharing = f", sharing {listed(shared)}" if shared else ""
    return {
        "Curve": formula_of(model),
        "Fixed": ", ".join(f"{name} = {value:g}" for name, value in _fixed(model).items()),
        "Curves": f"one for each {rows.by.name}{sharing}" if rows.by.name else "",
        "Varying": f"{listed(model.random)}, between {len(group.levels):,} units of {group.name}"
        + _AND_WITHIN * rows.is_nested
        if group
        else "",
        "Family": rows.family if rows.is_share else "",
        "Success": rows.response.success or "",
        "Dispersion": _scatter(model) and f"log sigma ~ {_scatter(model)}",
    }


def term_words(model: Model, term: str) -> str:
    if term == model.rows.by.name:
        return "the curve as a whole"
    return words_for(model, term) if model.tested_by(term) else in_words(term)


def _subject(model: Model) -> tuple[str, str]:
    rows = model.rows
    if rows.by.name:
        return "a difference in", "differences in"
    response = f"the proportion {rows.counted}" if rows.is_share else in_words(rows.response.name)
    return f"a change in {response} with", ""


def claim_of(model: Model, term: str) -> str:
    return f"{_subject(model)[0]} {term_words(model, term)}"


def story_of(model: Model, sentences: tuple[str, ...]) -> Story:
    rows, words = model.rows, model.shape.words
    article = "an" if words[0] in "aeiou" else "a"
    method = "least squares" if model.is_least_squares else "maximum likelihood"
    return Story(
        f"{words[0].upper()}{words[1:]} curve: {rows.response.name} ~ {rows.across}",
        _facts(model),
        _subject(model),
        claims={term: claim_of(model, term) for term in model.terms},
        sentences=sentences,
        test=f"{article} {words} curve, {formula_of(model)}, fitted by {method}",
    )


def methods_of(model: Model) -> Iterator[str]:
    rows = model.rows

    def named(names: list[str]) -> str:
        return listed([words_for(model, name) for name in names])

    if rows.is_share:
        errors = rows.family.replace("beta", "beta-")
        yield f"The curve gave the proportion {rows.counted}, with {errors} errors."
    if rows.response.censoring:
        yield "Values beyond a detection limit were treated as censored there."
    if fixed := _fixed(model):
        yield f"We fixed {listed([f'the {named([n])} at {x:g}' for n, x in fixed.items()])}."
    if rows.by.name:
        shared = f", with a common {named(_shared(model))}" if _shared(model) else ""
        yield (
            f"Each {in_words(rows.by.name)} had its own curve{shared}, and each parameter was "
            "tested against the model in which the curves shared it."
        )
    if rows.group:
        links = [model.parameters[j].link for j in model.varying]
        effects = "independent normal random effects" if links[1:] else "a normal random effect"
        varying = [
            f"{link} {named([n])}".removeprefix("identity ")
            for link, n in zip(links, model.random, strict=False)
        ]
        yield (
            f"The {listed(varying)} varied between {len(rows.group.levels):,} "
            f"{plural(rows.group.name)}{_AND_WITHIN * rows.is_nested}, as {effects}."
        )
    if _scatter(model):
        trend = {"mean": "exponentially with the mean", "log(mean)": "as a power of the mean"}
        parts = [f"with {in_words(rows.by.name)}"] * model.sigma_by_level
        parts += [trend[model.sigma_trend]] if model.sigma_trend else []
        yield f"The residual SD was allowed to vary {' and '.join(parts)}."


@dataclass
class Estimates:
    """Sentences on them. Those of a paper give every parameter, and the posterior too."""

    fitted: FittedCurve
    record: Answers
    in_a_paper: bool

    def _stated(self, estimand: Estimand) -> str:
        own = self.record.frequentist.coefficients.loc[
            estimand.name, ["estimate", "lower", "upper"]
        ]
        belief = self.record.bayes.coefficients.loc[estimand.name, ["median", "lower", "upper"]]
        write = prose_writer([tuple(own)[1:]])
        if estimand.scale.link == "log" and not 1 / _WIDE < own.iloc[2] / own.iloc[1] < _WIDE:
            write = prose_writer([])  # To three figures, however far apart the ends are.
        ends = numbers.open_ended(numbers.interval(own.iloc[1], own.iloc[2], write))
        said = f"{numbers.level_percent(self.record.model.level)} CI {ends}"
        if self.in_a_paper and estimand.name not in self.record.bayes.unconverged:
            ends = numbers.interval(belief.iloc[1], belief.iloc[2], write)
            said += f"; posterior median {write(belief.iloc[0])}, CrI {ends}"
        return f"{write(own.iloc[0])} ({said})"

    def _is_known(self, name: str, level: int) -> bool:
        model, own = self.fitted.model, coefficient(self.fitted.model, name, level)
        if name == model.shape.position:
            return is_determined(self.fitted, level)
        is_height = not len(own.scale.grid) or own.scale.link == "logit"
        if not is_height and name not in _shared(model) and is_flat(self.fitted, level):
            return False
        return all(map(math.isfinite, own.scale.linked(self.fitted.confidence(own))))

    def _of_parameter(self, name: str) -> str:
        model, was = self.fitted.model, "was" if self.in_a_paper else "is"
        parts = []
        for level in range(len(model.levels) if name in model.separate else 1):
            where = f" for {level_words(model, level)}" if name in model.separate else ""
            known = self._is_known(name, level)
            parts.append(
                (self._stated(coefficient(model, name, level)) if known else "not determined")
                + where
            )
        words = words_for(model, name)
        common = "common " * (name in _shared(model))
        lead = (
            f"The {common}{words}"
            if not model.shape.is_written
            else f"The {common}estimate of {name}"
        )
        return f"{lead} {was} {listed(parts)}."

    def _potencies(self) -> Iterator[str]:
        model, position = self.fitted.model, self.fitted.model.shape.position
        against, was = baseline(model), "was" if self.in_a_paper else "is"
        evidence = self.record.evidence.get(position)
        if not (model.shape.takes_logs and evidence) or evidence.withheld:
            return
        levels = [
            k for k in range(len(model.levels)) if k != against and is_determined(self.fitted, k)
        ]
        if levels and is_determined(self.fitted, against):
            parts = [
                self._stated(comparison(model, position, k, against))
                + f" for {level_words(model, k)}"
                for k in levels
            ]
            yield (
                f"As a multiple of that for {level_words(model, against)}, the "
                f"{words_for(model, position)} {was} {listed(parts)}."
            )

    def sentences(self) -> tuple[str, ...]:
        model, position = self.fitted.model, self.fitted.model.shape.position
        if len(model.levels) > _MOST_TOLD or not self.fitted.maximum.best.converged:
            return ()
        leads = position in model.names and position != "t0"
        said = [self._of_parameter(position), *self._potencies()] if leads else []
        if self.in_a_paper:
            said += [self._of_parameter(n) for n in model.names if not (leads and n == position)]
        return tuple(said)


def to_three_figures(section: Section, fitted: FittedCurve, record: Answers) -> Section:
    """Of the table of estimates. One decimal place cannot serve both ends of a wide ratio."""
    table, *rest = section.blocks
    assert isinstance(table, Table)
    names, *columns = table.columns
    cells = [list(column.cells) for column in columns]
    answers = record.frequentist, record.likelihood, record.bayes
    for row, each in enumerate(fitted.estimands):
        own = [answer.coefficients.loc[each.name] for answer in answers]
        sizes = sorted(map(abs, own[0][["lower", "upper"]]))
        if each.scale.link == "log" and sizes[1] > _WIDE * sizes[0]:
            cells[0][row] = numbers.number(own[0]["estimate"])
            for column, found in zip(cells[1:], own, strict=True):
                mark = FLAG * column[row].startswith(FLAG)
                column[row] = mark + numbers.interval(
                    found["lower"], found["upper"], numbers.number
                )
    written = [
        replace(column, cells=new, terse=[cell.replace(" to ", ", ") for cell in new])
        for column, new in zip(columns, cells, strict=True)
    ]
    return replace(section, blocks=[Table([names, *written]), *rest])


def dose_sections(tables: Mapping[str, pd.DataFrame], level: float) -> Iterator[Section]:
    """The effective doses and interpolations that were asked for with the curve."""
    headings = {"effective_dose": "Effective doses", "interpolate": "Interpolated doses"}
    percent = numbers.level_percent(level)
    for name, table in tables.items():

        def ends(lower: str, upper: str, table: pd.DataFrame = table) -> list[str]:
            pairs = zip(table[lower], table[upper], strict=True)
            return [numbers.interval(*pair, numbers.number) for pair in pairs]

        marks = table["outside"].map({True: "outside", False: ""})
        marks = marks.where(table.get("determined", pd.Series(True, table.index)), "not determined")
        columns = [
            Column("", list(map(label_of, table.index)), numeric=False),
            Column("Estimate", list(map(numbers.number, table["estimate"]))),
            Column(f"{percent} confidence", ends("lower", "upper")),
            Column(f"{percent} credible", ends("credible_lower", "credible_upper")),
            *([Column("", list(marks), numeric=False)] if any(marks) else []),
        ]
        yield Section(headings[name], [Table(columns)], Role.MEANS)


def dose_sentences(table: pd.DataFrame, level: float) -> Iterator[str]:
    """Effective doses, for a paper."""
    write = prose_writer([])
    for key, row in table.iterrows():
        name = (
            key.replace("ed", "ED", 1) if isinstance(key, str) else f"dose giving {label_of(key)}"
        )
        name = name.replace(" [", "[").replace("[", " for ", 1).removesuffix("]")
        ends = numbers.open_ended(numbers.interval(row["lower"], row["upper"], write))
        ends += "; extrapolated" * bool(row["outside"])
        stated = f"{write(row['estimate'])} ({numbers.level_percent(level)} CI {ends})"
        is_known = row.get("determined", True) and math.isfinite(row["estimate"])
        yield f"The {name} was {stated if is_known else 'not determined'}."
