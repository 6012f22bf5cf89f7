"""A factor's estimated means, and the differences between them, for any fit."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from tercet.analyses.answered import Answered, Rows
from tercet.analyses.fit import Fit
from tercet.analyses.notes import effort_note
from tercet.answers.answer import lazy, warn
from tercet.answers.description import describe_model
from tercet.answers.fit_notes import fit_warnings
from tercet.answers.fits import Nested
from tercet.answers.gaussian_tests import GaussianTests
from tercet.answers.likelihood import escaped_estimate
from tercet.answers.pictures import Picture
from tercet.answers.posteriors import Candidate, bayes_factor
from tercet.answers.record import TermRecord
from tercet.answers.references import chi_square_drop
from tercet.arrays import Array
from tercet.engines.diagnostics import diagnose
from tercet.engines.multiplicity import Adjustment, dunnett_tail, tukey_tail
from tercet.engines.posterior import Posterior
from tercet.errors import InputError
from tercet.inputs.cells import number_name
from tercet.inputs.expressions import listing
from tercet.models.priors import prior_tables
from tercet.models.reference_grid import ReferenceGrid, factors_of, find_factor
from tercet.present import numbers
from tercet.present.phrases import listed
from tercet.progress import announce

MOST_ROWS = 2_000
RATIOS = {"log": "ratios of means", "logit": "odds ratios", "cloglog": "hazard ratios"}


def _complement(direction: Array) -> Array:
    return np.linalg.qr(direction[:, None], mode="complete")[0][:, 1:]


class Means(Answered):
    """The mean at each level, three ways, in `.coefficients`. There are no terms to test."""

    _kind = "Means"

    def __init__(self, fit: Fit, factor: str, by: str | Sequence[str] | None, scale: str) -> None:
        if scale not in ("link", "response"):
            raise InputError(f'The scale is "link" or "response", not "{scale}".')
        model = fit._model
        self._fit, self._factor, self._link = fit, find_factor(model, factor), model.family.link
        wanted = by if isinstance(by, list | tuple) else [] if by is None else [by]
        self._by = [find_factor(model, name) for name in wanted]
        self._named = [each.name for each in (self._factor, *self._by)]
        if len(set(self._named)) < len(self._named):
            raise InputError(f"{listed(self._named)} repeat a factor. Give a different one as by.")
        self._transformed = scale == "response" and self._link.name != "identity"
        count = self._count() * math.prod(len(each.levels) for each in self._by)
        if count > MOST_ROWS:
            raise InputError(
                f"That would be {count:,} rows, and the limit is {MOST_ROWS:,}. Compare with a "
                "control, leave out by, or merge some levels."
            )
        self._grid = ReferenceGrid(model)
        rows: dict[str, Array] = {}
        self._families: list[list[str]] = []
        for at in product(*(range(len(each.levels)) for each in self._by)):
            where = ", ".join(each.levels[j] for each, j in zip(self._by, at, strict=True))
            cells = [
                self._grid.row(dict(zip(self._named, (j, *at), strict=True)))
                for j in range(len(self._factor.levels))
            ]
            own = {name + f" | {where}" * bool(at): row for name, row in self._rows(cells).items()}
            rows |= own
            self._families.append(list(own))
        self._names, matrix = list(rows), np.array(list(rows.values())).T
        known = model.design.can_estimate(matrix) & matrix.any(axis=0)
        self._contrasts = {
            name: rows[name] @ model.design.contrasts
            for name, is_known in zip(rows, known, strict=True)
            if is_known
        }
        # The link named in a record is that of its estimates.
        link = "identity" if self._transformed else self._link.name
        record = replace(describe_model(model), terms=self._terms(), link=link)
        super().__init__(record, [*model.remarks, *fit_warnings(fit._fits)])
        self._title = f"{self._kind} of {self._factor.name}"
        self._title += f" within {listed(self._named[1:])}" if self._by else ""
        if lost := [name for name in rows if name not in self._contrasts]:
            self._remarks.append(
                f"{listing(lost)} cannot be estimated, because a combination of levels that is "
                "needed has no rows. Use by= to look within the levels of the other factor."
            )
        if model.family.quasi:
            self._remarks += fit.likelihood.notes
        if model.response.categories and not self._model.terms:
            self._centre_on_thresholds()
        if model.inflation:
            self._remarks.append(
                "These values describe the counts apart from the extra zeros. For the mean of all "
                "counts, use predict()."
            )
        others = {
            name
            for term in model.terms
            if self._factor.name in [each.name for each in term.factors]
            for name in [each.name for each in term.factors] + [c.name for c in term.covariates]
        } - set(self._named)
        if others:
            self._remarks.append(
                f"{self._factor.name} interacts with {listed(sorted(others))}, so these values "
                "may hold at no single level or value of that. For a factor, look within it by=."
            )

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._fit._working():
            yield

    def _centre_on_thresholds(self) -> None:
        """The latent scale has no origin of its own, and the design's is the first threshold."""
        if self._transformed:
            raise InputError(
                "Ordered categories have means only on the latent (link) scale. For each "
                "category's chance and the mean score, use predict()."
            )
        count = self._fit._model.extra_count
        mean_cut = np.full(count, 1 / (count + 1))
        self._contrasts = {name: np.append(-mean_cut, row) for name, row in self._contrasts.items()}
        self._remarks.append(
            "These means are on the latent logit scale, measured from the mean threshold. For "
            "each category's chance and the mean score, use predict()."
        )

    def _count(self) -> int:
        return len(self._factor.levels)

    def _rows(self, cells: list[Array]) -> dict[str, Array]:
        return dict(zip(self._factor.levels, cells, strict=True))

    def _terms(self) -> tuple[TermRecord, ...]:
        return ()

    def _printed(self, values: Sequence[float] | Array) -> Array:
        eta = np.asarray(values) + self._fit._model.frame.offset.mean()
        return self._link.inverse(eta) if self._transformed else eta

    def _slope(self, value: float) -> float:
        return float(self._link.slope(np.array(value + self._fit._model.frame.offset.mean())))

    def _complete(self, rows: Rows) -> Rows:
        warn(fit_warnings(self._fit._fits))
        return {name: rows.get(name, []) for name in self._names}

    def _test(self, contrast: Array, level: float) -> list[float]:
        """As for a coefficient of the fit, with the interval at this level."""
        return [*self._fit.frequentist._tests.contrast(contrast, level), *[math.nan] * 6][:7]

    @lazy
    def _on_link_scale(self) -> dict[str, list[float]]:
        rows = {name: self._test(row, self._model.level) for name, row in self._contrasts.items()}
        # That a mean is zero is seldom a hypothesis, so it is not tested.
        return {name: [*row[:3], math.nan, math.nan, *row[5:]] for name, row in rows.items()}

    def _data(self) -> list[Picture]:
        from tercet.analyses.fitted_data import data_pictures

        columns = [name for name in self._fit._model.frame.columns if name in self._factor.name]
        with self._fit._working():
            every = data_pictures(self._fit, (), len(self._fit._model.frame.columns))
        return [each for each in every if set(each.name.split(", ")) & set(columns)]

    def _axes(self) -> dict[str, list[str]]:
        scale = "" if self._transformed or self._link.name == "identity" else self._link.name
        label = f"{self._kind} of {self._model.response}" + f" ({scale} scale)" * bool(scale)
        return {label: list(self.frequentist.coefficients.index)}

    def _confidence(self) -> Rows:
        rows = {}
        for name, (value, error, df, statistic, p, *ends) in self._on_link_scale.items():
            error *= self._slope(value) if self._transformed else 1
            estimate, lower, upper = self._printed([value, *ends])
            rows[name] = [estimate, error, df, statistic, p, lower, upper]
        return self._complete(rows)

    def _support(self) -> Rows:
        fit, rows, drop = self._fit, {}, chi_square_drop(self._model.level)
        for name, contrast in {} if fit._model.family.quasi else self._contrasts.items():
            announce(f"Profiling {name}")
            interval = fit.likelihood._intervals.of_contrast(contrast, drop)
            value = float(contrast @ fit._fits.best.estimate.linear(len(contrast)))
            if fit._fits.separation.affects(contrast):
                value = escaped_estimate(interval)
            rows[name] = self._printed([value, *interval]).tolist()
        return self._complete(rows)

    def _maximum(self) -> tuple[float, float]:
        return self._fit.likelihood.loglik, self._fit.likelihood.n_parameters

    @lazy
    def _link_draws(self) -> dict[str, Array]:
        bayes = self._fit.bayes
        if self._fit._model.family.quasi:
            return {}
        sample, columns = bayes._drawn.sample, bayes._posteriors.whole.columns
        self._note(*bayes._sampling_notes())
        draws, rank = {}, len(columns)
        for name, row in self._contrasts.items():
            draws[name] = sample.betas @ (row[-rank:] @ columns)
            if len(row) > rank:
                draws[name] += (sample.extras() @ row[:-rank]).reshape(draws[name].shape)
        return draws

    def _draws(self) -> dict[str, Array]:
        return {name: self._printed(values) for name, values in self._link_draws.items()}

    def _positive(self, name: str) -> float:
        return float(np.mean(self.bayes.draws[name] > 0))

    def _credible(self) -> Rows:
        rows, tail = {}, (1 - self._model.level) / 2
        for name, values in self.bayes.draws.items():
            found = diagnose(values[None], np.array([0.5, tail, 1 - tail]))
            moments = values.mean(), values.std(ddof=1)
            checks = found.ess[0], found.rhat[0]
            rows[name] = [*moments, *found.quantiles[0], self._positive(name), *checks]
        return self._complete(rows)

    def _priors(self) -> dict[str, str]:
        return self._fit.bayes.priors

    def _log_evidence(self) -> tuple[float, float]:
        return self._fit.bayes.log_evidence, self._fit.bayes.log_evidence_error

    def _methods(self) -> tuple[str, str, str]:
        return self._fit.frequentist._tests.method, "maximum likelihood", "the fit's posterior"

    def _scale(self) -> str:
        return f"that of the response, from the {self._link.name} link"

    def _facts(self) -> dict[str, str]:
        model = self._fit._model
        averaged = [name for name in factors_of(model) if name not in self._named]
        held = [f"{name} = {numbers.number(value)}" for name, value in self._grid.held.items()]
        held += ["the mean offset"] * bool(model.frame.offset.any())
        held += ["group effects of zero"] * model.mixed
        return {
            "Model": f"{model.asked.formula} ({model.family.name})",
            "Averaged": f"equally over the levels of {listed(averaged)}" if averaged else "",
            "At": listed(held) if held else "",
            "Scale": self._scale() if self._transformed else "",
        }

    def _sentences(self) -> list[str]:
        return [
            "Whether two intervals overlap is not a test of their difference: ask for contrasts."
        ]


class Contrasts(Means):
    """Differences between means. Each has a row in `.terms` and in `.coefficients`."""

    _kind = "Contrasts"

    def __init__(
        self, fit: Fit, factor: str, by: str | Sequence[str] | None, control: object, scale: str
    ) -> None:
        found, link = find_factor(fit._model, factor), fit._model.family.link.name
        label = number_name(control) if isinstance(control, float) else str(control)
        if control is not None and label not in found.levels:
            raise InputError(
                f'{found.name} has no level "{label}" to use as the control. '
                f"It has {listing(found.levels)}."
            )
        if scale == "response" and link not in ("identity", *RATIOS):
            raise InputError(
                f"A difference on the {link} scale is not a ratio of anything. Keep the link "
                "scale, or ask for the means on the response scale."
            )
        self._control = None if control is None else found.levels.index(label)
        super().__init__(fit, factor, by, scale)

    def _count(self) -> int:
        levels = len(self._factor.levels)
        return math.comb(levels, 2) if self._control is None else levels - 1

    def _rows(self, cells: list[Array]) -> dict[str, Array]:
        levels, control, sign = self._factor.levels, self._control, "-/"[self._transformed]
        pairs = (
            combinations(range(len(levels)), 2)
            if control is None
            else [(j, control) for j in range(len(levels)) if j != control]
        )
        return {f"{levels[i]} {sign} {levels[j]}": cells[i] - cells[j] for i, j in pairs}

    def _terms(self) -> tuple[TermRecord, ...]:
        return tuple(
            TermRecord(name=name, kind="groups", coefficients=(name,), references={})
            for name in self._names
        )

    def _printed(self, values: Sequence[float] | Array) -> Array:
        return np.exp(values) if self._transformed else np.asarray(values)

    def _slope(self, value: float) -> float:
        return float(np.exp(value))

    def _positive(self, name: str) -> float:
        return float(np.mean(self._link_draws[name] > 0))

    @property
    def _adjustment(self) -> str:
        return "unadjusted" if self._count() == 1 else ("Dunnett", "Tukey")[self._control is None]

    def _reference_df(self, contrast: Array) -> float:
        """Of the distribution behind p, which with few groups may not be the df printed."""
        tests = self._fit.frequentist._tests
        if not tests.estimate.converged:
            return math.nan
        if isinstance(tests, GaussianTests):
            return tests.reference(contrast[None])[0].df_error
        return float(tests.degrees(contrast[None])[0])

    @lazy
    def _on_link_scale(self) -> dict[str, list[float]]:
        tests, rows = self._fit.frequentist._tests, {}
        for family in self._families:
            names = [name for name in family if name in self._contrasts]
            if not names:
                continue
            contrasts, tail = np.array([self._contrasts[name] for name in names]), None
            if len(names) > 1 and self._control is None:
                tail = tukey_tail(math.ceil((1 + math.sqrt(1 + 8 * len(names))) / 2))
            elif len(names) > 1:
                tail = dunnett_tail(contrasts @ tests.covariance @ contrasts.T)
            adjustment = Adjustment(tail, max(len(names), self._count()))
            for name, contrast in zip(names, contrasts, strict=True):
                announce(f"Testing {name}")
                df = self._reference_df(contrast)
                row = self._test(contrast, adjustment.level_for(self._model.level, df))
                rows[name] = [*row[:4], adjustment.p(row[4], df), *row[5:]]
        return rows

    def _tests(self) -> Rows:
        test = f"{'t' if self._fit._model.gaussian else 'signed root of LR'}, {self._adjustment}"
        rows = self._on_link_scale.items()
        return self._complete({name: [test, row[3], 1, row[2], row[4]] for name, row in rows})

    def _ratios(self) -> Rows:
        fits, rows = self._fit._fits, {}
        for name, contrast in {} if fits.model.family.quasi else self._contrasts.items():
            announce(f"Likelihood ratio for {name}")
            rows[name] = [Nested(fits.best, fits.within(_complement(contrast))).log_ratio, 1]
        return self._complete(rows)

    def _merged(self, contrast: Array) -> Candidate | None:
        """The model in which this contrast is zero, if the factor has its default prior.

        The factor's main effect loses one dimension, and all else keeps its prior.
        """
        model, fits, posteriors = self._fit._model, self._fit._fits, self._fit.bayes._posteriors
        whole = posteriors.priors.coordinates(model.terms)
        names = [block.name for block in whole.blocks]
        if self._factor.name not in names:
            return None
        at = names.index(self._factor.name)
        block, first = whole.blocks[at], sum(block.size for block in whole.blocks[:at])
        own, weights = slice(first, first + block.size), contrast @ whole.columns
        length = np.linalg.norm(weights[own])
        if block.distribution is not None or length < 1e-8 * np.linalg.norm(weights):
            return None
        columns = (
            whole.columns - np.outer(whole.columns[:, own] @ weights[own], weights) / length**2
        )
        kept = columns[:, own] @ _complement(weights[own])
        columns = np.hstack([columns[:, :first], kept, columns[:, own.stop :]])
        smaller = [replace(block, size=block.size - 1)] * (block.size > 1)
        blocks = (*whole.blocks[:at], *smaller, *whole.blocks[at + 1 :])
        prior = prior_tables(model, blocks, separated=bool(fits.separation))
        posterior = Posterior(fits.problem.restricted(columns), prior, model.asked.seed)
        return Candidate(posterior, columns, posteriors.whole.improper)

    def _factors(self) -> Rows:
        rows = {}
        for name, contrast in {} if self._fit._model.family.quasi else self._contrasts.items():
            announce(f"Bayes factor for {name}")
            if (merged := self._merged(contrast)) is None:
                self._note(
                    f"A contrast has a Bayes factor only where {self._factor.name} is a main "
                    "effect with the default prior, which says what to believe with two levels "
                    "merged."
                )
                continue
            found = bayes_factor(self._fit.bayes._posteriors.whole, merged)
            rows[name] = [found.value, found.error]
            if not found.precise:
                self._note(effort_note(name))
        return self._complete(rows)

    def _scale(self) -> str:
        return RATIOS[self._link.name]

    def _subject(self) -> tuple[str, str]:
        return "the contrast", "the contrasts"

    def _sentences(self) -> list[str]:
        if self._count() == 1:
            return []
        return [
            f"p-values and confidence intervals allow for {self._count()} comparisons"
            f"{' within each set' * bool(self._by)} ({self._adjustment}). Likelihood ratios and "
            "Bayes factors are not adjusted: each sets the model against one with two means equal."
        ]
