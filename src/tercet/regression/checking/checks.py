"""Whether a model suits its data. A finding needs a small p and a departure that matters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, fdtrc, log_ndtr, ndtr, ndtri, stdtr

from tercet.arrays import Array, Indices
from tercet.design.design import cells_of
from tercet.design.terms import Term
from tercet.messages import Code
from tercet.numerics.streams import stream
from tercet.regression.answers.fit_notes import (
    dispersion_test,
    excess_variation,
    fit_warnings,
    thin_starts,
)
from tercet.regression.checking.hazards import hazard_tests
from tercet.regression.checking.residuals import Linearised, layered_gains
from tercet.regression.likelihood.fits import Fits
from tercet.regression.response.links import IDENTITY
from tercet.results.record import PERIOD

# At most five tests apply to a model, so together they raise under one false alarm in ten.
FINDING, SERIOUS = 0.01, 0.001
LEAST_DF, MOST_COVARIATES, MOST_SUSPECTS = 3, 20, 200


@dataclass(frozen=True, slots=True)
class Outcome:
    """NaN where the check does not apply. It has a `problem` only if it found one."""

    value: float = math.nan
    p: float = math.nan
    problem: str = ""
    advice: str = ""
    serious: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    problem: str
    advice: str  # The next thing to try, as a formula or an option.
    serious: bool  # Whether the fit's own notes have it too.

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


MEASURES = {
    "distribution": "Anderson-Darling statistic",
    "dispersion": "variance seen / expected",
    "zeros": "zeros seen / expected",
    "variances": "largest SD / smallest",
    "curvature": "bend, in SDs of the noise",
    "hazards": "largest drift of a log hazard ratio",
    "influence": "largest Cook's distance",
    "collinearity": "largest variance inflation",
}


def thirds(values: Array) -> Indices:
    """0, 1 or 2. Values that differ only by rounding stay together."""
    values = ((values - values.mean()) / (values.std() or 1)).round(7)
    low, high = np.quantile(
        values[:: len(values) // 50_000 + 1], [1 / 3, 2 / 3], method="inverted_cdf"
    )
    return np.select([values <= low, values < high], [0, 1], 2)


def _anderson_darling_p(a: float) -> float:
    """Of the adjusted statistic, for a fitted mean and variance (D'Agostino and Stephens 1986)."""
    if a >= 0.34:
        c = (1.2937, -5.709, 0.0186) if a >= 0.6 else (0.9177, -4.279, -1.38)
    else:
        c = (-8.318, 42.796, -59.938) if a >= 0.2 else (-13.436, 101.14, -223.73)
    value = math.exp(c[0] + c[1] * a + c[2] * a**2)
    return value if a >= 0.34 else 1 - value


def anderson_darling(z: Array, inflation: float = 1) -> tuple[float, float]:
    """The statistic and its p, for sorted standard scores."""
    n = len(z)
    value = -n - np.arange(1, 2 * n, 2) @ (log_ndtr(z) + log_ndtr(-z[::-1])) / n
    return value, _anderson_darling_p(min(value * (1 + 0.75 / n + 2.25 / n**2), 100) / inflation)


def _unshared(constant: Array, parts: dict[str, Array]) -> dict[str, Array]:
    """For each set of orthonormal columns, the shares of variance that the rest do not explain.

    They are the reciprocal eigenvalues of its block of (XᵀX)⁻¹.
    """
    _, lengths, axes = np.linalg.svd(np.column_stack([constant, *parts.values()]))
    root = axes.T / np.maximum(np.pad(lengths, (0, len(axes) - len(lengths))), 1e-11)
    blocks = np.split(root[1:], np.cumsum([part.shape[1] for part in parts.values()])[:-1])
    return {
        n: np.linalg.svd(block, compute_uv=False) ** -2
        for n, block in zip(parts, blocks, strict=True)
    }


class Checks:
    def __init__(self, fits: Fits) -> None:
        self.fits, self.model = fits, fits.model
        self.is_single = self.model.family.predictors == 1  # As `Linearised` needs.
        self.usable = fits.best.estimate.converged and self.is_single
        self.usable = self.usable and self.fit.df >= LEAST_DF - 1e-6

    @cached_property
    def fit(self) -> Linearised:
        return Linearised(self.fits)

    def outcomes(self, randomised: bool = True) -> dict[str, Outcome]:
        """By the names of MEASURES. The check of the distribution alone uses random numbers."""
        found = dict.fromkeys(MEASURES, Outcome())
        if self.usable:
            if randomised:
                found["distribution"] = self.distribution()
            found.update(dispersion=self.dispersion(), zeros=self.zeros())
            found.update(variances=self.variances(), curvature=self.curvature())
            found.update(hazards=self.hazards(), influence=self.influence())
        elif not self.is_single and self.fits.best.estimate.converged:
            found["curvature"] = self.curvature()
        return found | {"collinearity": self.collinearity()}

    @cached_property
    def quantiles(self) -> Array:
        if self.model.family.quasi:  # It has no distribution, only a variance.
            return np.full(self.model.n, math.nan)
        return self.fit.quantiles(stream(self.model.asked.seed, "residuals"))

    def _formula(self, added: str = "", logged: bool = False) -> str:
        left, _, right = (part.strip() for part in self.model.asked.formula.partition("~"))
        response = f"log({left})" if logged else left
        return f'"{response} ~ {right} + {added}"' if added else f'"{response} ~ {right}"'

    @property
    def _can_log(self) -> bool:
        plain = self.model.family.link is IDENTITY and "log" not in self.model.response.name
        return plain and self.model.response.y.min() > 0 and not self.model.frame.censoring

    def _other_family(self) -> str:
        return self.model.family.if_misshapen.format(logged=self._formula(logged=True))

    def distribution(self) -> Outcome:
        model, n = self.model, self.model.n
        if model.family.quasi or model.response.binary or not model.has_intercept or n < 8:
            return Outcome()
        z = np.sort(ndtri(self.quantiles))
        z = (z - z.mean()) / z.std(ddof=1)
        value, p = anderson_darling(z, 1.3 if model.residual else 1)
        if not (p < FINDING and value > 0.003 * n):
            return Outcome(value, p)
        skew, excess = np.mean(z**3), np.mean(z**4) - 3
        remedy = self._other_family()
        # Heavy tails make the skewness large by chance, so it is judged against them.
        if skew**2 > max(excess, 0.4) / 4:
            shape = f"are skewed to the {'right' if skew > 0 else 'left'}"
            remedy = self._formula(logged=True) if skew > 0 and self._can_log else remedy
        elif excess > 0:
            shape = "have heavy tails"
        else:
            shape = "have short tails or two peaks"
            remedy = f"adding whatever divides the rows, as in {self._formula('group')}"
        problem = f"The residuals {shape}, for a {model.family.name} model."
        if excess > 0 and self.variances().problem:
            return Outcome(value, p, problem, "Unequal variances can cause this: mend them first.")
        return Outcome(value, p, problem, f"Try {remedy}.")

    def dispersion(self) -> Outcome:
        model, fit = self.model, self.fit
        if model.inflated and not model.family.dispersion:
            excess = fit.pearson**2 - fit.left
            p = ndtr(-excess.mean() / excess.std() * math.sqrt(model.n))
            if not (p < FINDING and fit.ratio > 1.3):
                return Outcome(fit.ratio, p)
            problem = f"Even with extra zeros, the counts vary {fit.ratio:.3g} times too much."
            return Outcome(fit.ratio, p, problem, 'Try the family "negbin".', p < SERIOUS)
        ratio, df = dispersion_test(self.fits)
        p = chdtrc(df, ratio * df)
        if found := excess_variation(self.fits):
            return Outcome(ratio, p, *found, serious=True)
        if ratio < 0.7 and not model.mixed and not self.fits.separation:
            lower = 2 * chdtr(df, ratio * df)
            if lower < FINDING:
                problem = (
                    f"The data vary only {ratio:.2g} times as much as a {model.family.name} model "
                    "expects, so its intervals are too wide."
                )
                return Outcome(ratio, lower, problem, f'Try the family "{model.family.twin}".')
        return Outcome(ratio, p)

    def zeros(self) -> Outcome:
        model, fit, family = self.model, self.fit, self.model.family
        if not (family.inflatable or 0 in family.atoms) or family.quasi or family.truncated:
            return Outcome()
        none = np.zeros(model.n)
        # Averaged over what is not known of the group effects, keeping each row's mean.
        unknown = fit.group_leverage / fit.weights
        shifts = np.sqrt(unknown) * [[1], [-1]] - unknown / 2 if model.mixed else [none]
        chance = np.exp(fit.laws.at(eta=fit.eta + shifts).log_density(none)).mean(axis=0)
        seen, expected = np.count_nonzero(model.response.y == 0), chance.sum()
        # The fitted coefficients follow the zeros, which leaves their number less free to vary.
        followed = fit.basis @ (chance * np.prod(fit.laws.working(none), axis=0))
        variance = chance @ (1 - chance)
        variance = max(variance - followed @ followed, 0.05 * variance, 1e-300)
        # A Poisson tail with that variance, since few zeros may be expected.
        p = chdtr(2 * max(seen - expected + variance, 1e-9), 2 * variance) if seen else 1.0
        ratio = seen / max(expected, 1e-300)
        if not (p < FINDING and ratio > 1.1 and seen - expected > max(0.01 * model.n, 1)):
            return Outcome(ratio, p)
        names = [term.name for term in model.terms if term.name not in (model.asked.zi or "")]
        zeros = model.sides[-1].terms if model.inflated else ()
        zi = " + ".join([*(t.name for t in zeros), *names[:1]])
        count = f"{expected:,.0f}" if expected >= 1 else "less than one"
        problem = f"Excess zeros: {seen:,} counts are zero, and the model expects {count}."
        if family.atoms:
            return Outcome(
                ratio, p, problem.replace("counts", "values"), f"Try {family.if_misshapen}."
            )
        other = f", or {family.if_dispersed}" if family.if_dispersed else ""
        advice = f'Try zi="~ {zi if model.inflated and zi else 1}"{other}.'
        return Outcome(ratio, p, problem, advice, bool(p < SERIOUS and ratio > 1.2))

    @cached_property
    def _covariates(self) -> list[Term]:
        plain = [t for t in self.model.lines if len(t.covariates) == 1 and not t.factors]
        return [term for term in plain if sum(term.powers.values()) == 1][:MOST_COVARIATES]

    def _divisions(self) -> Iterator[tuple[str, Indices]]:
        if self._covariates or len(self.model.terms) > 1 or self.model.wiggles:
            yield "the fitted value", thirds(self.fit.fixed)
        yield from ((x.x.name, thirds(x.x.values[0])) for x in self.model.frame.smooths)
        for term in self.model.terms:
            if not term.covariates:
                yield term.name, cells_of(term.factors, self.model.n)[0]
        if len(self.model.terms) > 1:
            yield from ((t.name, thirds(t.covariates[0].values[0])) for t in self._covariates)

    def variances(self) -> Outcome:
        """Levene's test, across each factor and across thirds of each covariate and of the fit."""
        model, fit = self.model, self.fit
        seen = model.response.censoring
        # Censoring that differs between rows would look like unequal spreads.
        if not model.family.continuous or (seen and not seen.is_exact.all()):
            return Outcome()
        free = fit.left > 1e-8
        sizes, tests = np.abs(fit.studentised[free]), []
        # Residuals that share a fitted value, or an ancestor, are not independent.
        independent = 0.6 if model.residual else fit.df / len(sizes)
        for name, cell in self._divisions():
            counts = np.bincount(cell[free])
            means = np.bincount(cell[free], sizes)[counts > 0] / counts[counts > 0]
            counts, df = counts[counts > 0], len(sizes) * independent - np.count_nonzero(counts)
            if len(counts) > 1 and counts.mean() >= 4 and df >= LEAST_DF:
                between = counts @ (means - sizes.mean()) ** 2
                within = max(len(sizes) * sizes.var() - between, 1e-12)
                p = fdtrc(len(counts) - 1, df, between / within * df / (len(counts) - 1))
                tests.append((p, name, means, means.max() / max(means.min(), 1e-12), cell))
        if not tests:
            return Outcome()
        p, name, means, ratio, cell = min(tests, key=lambda test: (test[3] < 1.5, test[0]))
        p = min(p * len(tests), 1.0)
        if not (p < FINDING and ratio >= 1.5):
            return Outcome(ratio, p)
        size = f"{ratio:.3g} times" if ratio < 1000 else "over 1,000 times"
        problem = (
            f"Unequal variances: the spread changes with {name}, and is {size} as large at its "
            "widest as at its narrowest, so some intervals are too narrow and others too wide."
        )
        grows = sizes @ (fit.fixed[free] - fit.fixed[free].mean()) > 0
        if grows and self._can_log:
            remedy = f'{self._formula(logged=True)}, or the family "gamma"'
        elif not (model.residual and model.residual.row_variances is not None):
            causes = [t.name for t in model.lines] + [x.x.name for x in model.frame.smooths]
            causes = [name] if name in causes else causes
            known = [term.name for side in model.sides for term in side.terms]
            remedy = f'dispersion="~ {" + ".join(dict.fromkeys([*known, *causes]))}"'
        else:
            remedy = f"a term that explains the spread, as in {self._formula('group')}"
        if model.gaussian and not model.mixed and len(means) == 2 and len(model.terms) == 1:
            remedy = "ttest with equal_var=False" if model.terms[0].factors else remedy
        return Outcome(ratio, p, problem, f"Try {remedy}.", p < SERIOUS and ratio >= 2)

    def _next_powers(self) -> Iterator[tuple[str, str, Array]]:
        """Each covariate, the term that would bend it further, and that term's column."""
        for term in self._covariates:
            values = term.covariates[0].values
            powers = [t for t in self.model.terms if t.powers.keys() == term.powers.keys()]
            power = max(sum(t.powers.values()) for t in powers) + 1
            if len(values) == 1:
                column = (values[0] - values[0].mean()) / (values[0].std() or 1)
                name = term.name
                base = name[1:] if name.startswith("I(") else name
                yield name, f"I({base}^{power})", column**power

    def curvature(self) -> Outcome:
        """A score test of each covariate's next power, with the variances held fixed."""
        model = self.model
        found = list(self._next_powers())
        if not found or self.fits.separation:
            return Outcome()
        columns = np.array([column for *_, column in found])
        gains = self.fit.gains(columns) if self.is_single else layered_gains(self.fits, columns)
        if not (new := gains >= 0).any():
            return Outcome()
        best, df = int(np.argmax(gains)), model.n - model.design.rank
        p = chdtrc(model.family.predictors, gains[best])
        if model.family.is_scaled_by_residuals:
            p = fdtrc(1, df - 1, gains[best] * (df - 1) / max(df - gains[best], 1e-12))
        rows = model.response.size.sum() if model.response.categories else model.n
        p, size = min(p * new.sum(), 1.0), math.sqrt(gains[best] / rows)
        if not (p < FINDING and size > 0.05):
            return Outcome(size, p)
        name, term, _ = found[best]
        problem = f"Curvature: the effect of {name} bends in a way that the model misses."
        serious = p < SERIOUS and size > 0.15
        if self.is_single and self.fit.cook.max() > 10:
            problem, serious = f"{problem} One influential row may be the cause.", False
        return Outcome(size, p, problem, f"Try {self._formula(term)}, or s({name}).", serious)

    @cached_property
    def hazard_tests(self) -> pd.DataFrame | None:
        return hazard_tests(self.fits)

    def hazards(self) -> Outcome:
        if PERIOD in self.model.frame.columns:  # That model is already the remedy.
            return Outcome()
        if self.hazard_tests is None or not len(tests := self.hazard_tests.iloc[:-1].dropna()):
            return Outcome()
        name = tests["p"].idxmin()
        size, p = tests["change"][name], min(tests["p"][name] * len(tests), 1.0)
        if not (p < FINDING and size > 0.3):
            return Outcome(size, p)
        problem = (
            f"The hazards are not proportional: the effect of {name} changes with time, so its "
            "hazard ratio is an average over the follow-up."
        )
        advice = (
            f'Report the curves, or try the family "lognormal". If {name} is only there to be '
            "allowed for, put it in strata()."
        )
        return Outcome(size, p, problem, advice, p < SERIOUS)

    def influence(self) -> Outcome:
        """Rows that move the coefficients far, or less far but from well outside the rest."""
        model, fit = self.model, self.fit
        if self.fits.separation:
            return Outcome()
        count = min(MOST_SUSPECTS, model.n)
        # Where no factor has a level with one row, a leverage of 1 means that one row sets a slope.
        alone = (fit.left <= 1e-8) & (not model.mixed and not any(t.factors for t in model.terms))
        distances = np.where(alone, np.inf, fit.cook)
        rows = np.argpartition(-distances, count - 1)[:count]
        cook, t = distances[rows], np.abs(fit.studentised[rows])
        if model.gaussian:
            df = fit.df
            tails = stdtr(df - 1, -t * np.sqrt((df - 1) / np.maximum(df - t**2, 1e-12)))
        elif model.family.partial:
            lower, upper = fit.laws.below(model.response.y), fit.laws.at_most(model.response.y)
            tails = np.minimum(upper, 1 - lower)[rows].clip(1e-16, 0.5)
        else:
            laws, y = fit.laws.only(rows), model.response.y[rows]
            # Overdispersed counts are taken to come in clumps, as many as the excess variance.
            clump = max(fit.scale, 1) if model.family.counted and not model.family.truncated else 1
            shift = math.log(clump) if model.family.inflatable else 0
            laws, y = laws.at(eta=laws.given.eta - shift, size=laws.given.size / clump), y / clump
            tails = np.minimum(laws.at_most(y), 1 - laws.below(y)).clip(1e-16, 0.5)
        p = np.minimum(2 * model.n * tails, 1)
        # With few rows, or skewed ones, a distance of 1 is common by chance.
        far = cook > (1 + 60 / fit.df) * (1 if model.gaussian else 2)
        flagged = far | ((p < FINDING) & (cook > max(4 / model.n, 0.01)))
        if not flagged.any():
            return Outcome(cook.max(), p.min())
        worst = rows[flagged][np.argsort(-cook[flagged], kind="stable")]
        numbers = [model.table.row_name(row).split()[1] for row in model.frame.rows[worst[:5]]]
        several, more = len(worst) > 1, f" and {len(worst) - 5} more" if len(worst) > 5 else ""
        named = f"{', '.join(numbers)}{more} of {model.table.source}"
        distance = "infinite" if alone.any() else f"{cook[flagged].max():.3g}"
        what = f"row {named} lies far from the rest and pulls"
        if several:
            what, distance = f"rows {named} lie far from the rest and pull", f"up to {distance}"
        problem = f"Influence: {what} the estimates (Cook's distance {distance})."
        robust = f", or try {self._other_family()}" if model.gaussian else ""
        advice = (
            f"Look for a mistake in the data. If there is none, report {self._formula()} with and "
            f"without {'those rows' if several else 'that row'}{robust}."
        )
        serious = ((p < SERIOUS) & (cook > 0.5)) | (far & (cook > 10) & (fit.df > 10)) | alone[rows]
        return Outcome(cook.max(), p.min(), problem, advice, bool(serious.any()))

    def collinearity(self) -> Outcome:
        """How far other terms inflate a term's variance, for each df (Fox and Monette 1992)."""
        design, terms, found = self.model.design, self.model.terms, []
        parts = {term.name: design.new_part(term) for term in terms}
        shares = cache(
            lambda names: _unshared(design.constant, {n: parts[n] for n in sorted(names)})
        )
        for term in terms:
            larger, others = design.type_two(term)
            rivals = [t.name for t in others if not term.contains(t) and parts[t.name].size]
            if parts[term.name].size and rivals:
                own = shares(frozenset(t.name for t in larger))[term.name]
                if len(own := own[own > 1e-14]):  # Exact repeats have their own note.
                    found.append((math.exp(-np.log(own).mean()), term.name, rivals))
        if not found:
            return Outcome()
        value, name, rivals = max(found, key=lambda each: (round(each[0], 6), each[1]))
        if value < 10:
            return Outcome(value)
        partner = max(rivals, key=lambda rival: np.linalg.norm(parts[rival].T @ parts[name]))
        problem = (
            f"Collinearity: {name} says much the same as other terms, above all {partner}, which "
            f"makes its interval {math.sqrt(value):.3g} times as wide. Each can hide the other."
        )
        advice = f"Try the formula without {name}, and compare the two fits."
        return Outcome(
            value, math.nan, problem, advice, value > 30 and self.usable and self.fit.df > 10
        )


def as_finding(check: str, found: Outcome) -> Finding:
    return Finding(check, found.problem, found.advice, bool(found.serious))


def serious_notes(fits: Fits) -> list[str]:
    """Only checks that use no random numbers can be serious."""
    outcomes = Checks(fits).outcomes(randomised=False)
    serious = [as_finding(name, found) for name, found in outcomes.items() if found.serious]
    return [Code.MISFIT.note(str(finding)) for finding in serious]


def lasting_notes(fits: Fits) -> list[str]:
    """Those that bear on a fit and on everything derived from it."""
    return [
        *fits.model.remarks,
        *fit_warnings(fits),
        *thin_starts(fits.model),
        *serious_notes(fits),
    ]
