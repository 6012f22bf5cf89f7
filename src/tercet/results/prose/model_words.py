"""A model and its priors in words, with none of the notation in which they are typed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tercet.messages import counted, listed
from tercet.results.prose.citations import Bibliography
from tercet.results.prose.names import in_words, product_in_words
from tercet.results.record import Answers, GroupingRecord, ModelRecord

_ERRORS = {
    "gaussian": "normal",
    "student": "Student t",
    "poisson": "Poisson",
    "negbin": "negative binomial",
    "negbin1": "linear negative binomial",
    "betabinomial": "beta-binomial",
    "quasipoisson": "quasi-Poisson",
    "weibull": "Weibull",
    "loglogistic": "log-logistic",
    "quasibinomial": "quasi-binomial",
    "tweedie": "Tweedie",
    "ordbeta": "ordered beta",
    "truncated_poisson": "zero-truncated Poisson",
    "truncated_negbin": "zero-truncated negative binomial",
    "truncated_negbin1": "zero-truncated linear negative binomial",
}
_STRUCTURES = {
    "ar1": "a first-order autoregressive correlation",
    "unstructured": "an unstructured covariance",
}
_LAWS = {
    "cauchy": "Cauchy with location {} and scale {}",
    "student_t": "Student t with {} df, location {} and scale {}",
    "normal": "normal with mean {} and SD {}",
    "logistic": "logistic with location {} and scale {}",
    "half_cauchy": "half-Cauchy with scale {}",
    "half_normal": "half-normal with scale {}",
    "half_t": "half-t with {} df and scale {}",
    "uniform": "uniform from {} to {}",
    "exponential": "exponential with rate {}",
}
_LAW = re.compile(
    r"(?<!\w)(?!sqrt|trigamma|log\b|sd\b)([A-Za-z_]+)\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
)
_PARAMETERS = {
    r"Intercept": "the intercept",
    r"sigma": "the residual SD",
    r"sigma\[(.*)\]": r"the SD of \1",
    r"sd\(1\|(.*)\)": r"the SD between levels of \1",
    r"sd\((.*)\|(.*)\)": r"the SD of the effects of \1 between levels of \2",
    r"sd\(s\((.*?)\)(:.*)?\)": r"the SD of the bends in \1",
    r"sd\(spatial\)": "the spatial SD",
    r"sd\((.*)\)": r"the SD due to \1",
    r"cor\(.*": "the correlations",
    r"(zi|hurdle):sd\(.*\|(.*)\)": r"the SD of the zeros between levels of \2",
    r"(zi|hurdle):cor.*": "the correlations",
    r"zi:Intercept": "the intercept of the extra zeros",
    r"zi:(.*)": r"the effect of \1 on extra zeros",
    r"hurdle:Intercept": "the intercept of the zeros",
    r"hurdle:(.*)": r"the effect of \1 on zeros",
    r"dispersion:(.*)": r"the effect of \1 on the dispersion",
    r"(shape|thresholds|df|lambda|alpha|power|range|nugget)": r"the \1",
    r"phi": "the autocorrelation",
    r".+ - .+": "the difference",
}


def model_in_words(model: ModelRecord) -> str:
    kind = "mixed model" if model.groupings else "model"
    kind = f"phylogenetic {kind}" if model.tree else kind
    kind = f"spatial {kind}" if model.space else kind
    kind = f"hurdle {kind}" if model.hurdle else kind
    linear = "additive" if model.smooths else "linear"
    if model.categories and not model.ordered:
        return f"a multinomial logistic {kind}"
    if model.categories:
        return f"an ordinal {kind} with a cumulative {model.link} link"
    errors = f"{'zero-inflated ' * bool(model.zi)}{_ERRORS.get(model.family, model.family)} errors"
    if model.link == "log-hazard":
        stratified = f", stratified by {product_in_words(model.strata)}" if model.strata else ""
        if model.split_at is not None:
            return f"a Cox {kind} with effects up to and after {model.split_at:.5g}{stratified}"
        return f"a Cox proportional hazards {kind}{stratified}"
    if model.event and model.geometric:
        return f"an accelerated failure time {kind} with {errors}"
    if model.link == "identity" or model.geometric:
        lead = "a censored" if model.censored else "an" if model.smooths else "a"
        return f"{lead} {linear} {kind} with {errors}"
    return f"a generalised {linear} {kind} with {errors} and a {model.link} link"


def model_in_brief(model: ModelRecord) -> str:
    """With what a paper's methods say in further sentences."""
    varied = _fixed(model, "dispersion:") if model.dispersion else ""
    allowed = [f"scatter that varies with {varied}"] if varied else []
    allowed += ["correlation between repeated measures"] if model.serial else []
    return model_in_words(model) + (f", allowing for {listed(allowed)}" if allowed else "")


def _fixed(model: ModelRecord, prefix: str = "") -> str:
    own = [
        t
        for t in model.terms
        if t.kind not in ("variance", "bend") and bool(t.scale) == bool(prefix)
    ]
    own = [term for term in own if term.name.startswith(prefix)]
    names = [product_in_words(term.name.removeprefix(prefix)) for term in own]
    mains = [name for name, term in zip(names, own, strict=True) if term.kind != "interaction"]
    joint = [name for name in names if name not in mains]
    if len(mains) == 2 and len(joint) == 1:
        return listed([*mains, "their interaction"])
    return listed([*mains, *(f"the {name} interaction" for name in joint)])


def _grouping(group: GroupingRecord) -> str:
    name = " within ".join(map(in_words, group.name.split(":")[::-1]))
    outer = [each for each in group.nested_in if not group.name.startswith(f"{each}:")]
    nested = f", nested in {listed(list(map(product_in_words, outer)))}" if outer else ""
    effects = ["intercepts"] * group.has_intercepts
    if slopes := [
        product_in_words(re.sub(r"^as\.numeric\((.*) == \"(.*)\"\)$", r"\1 = \2", each))
        for each in group.slopes
    ]:
        effects.append(f"effects of {listed(slopes)}")
    return f"random {' and '.join(effects)} for {name} ({counted(group.units, 'level')}{nested})"


def _series(model: ModelRecord) -> str:
    found = re.search(r"(ar1|unstructured)\((.*?) ?\| ?(.*?)\)(?= *(?:\+|$))", model.formula)
    if not found:
        return f"Repeated measures were modelled with {model.serial}."
    unit, time = product_in_words(found[3]), in_words(found[2])
    return f"Repeated measures of each {unit} had {_STRUCTURES[found[1]]} over {time}."


def censored_in_words(counts: Mapping[str, int]) -> str:
    places = {"left": "below a limit", "right": "above a limit", "interval": "within an interval"}
    return listed([f"{counts[k]:,} {place}" for k, place in places.items() if counts[k]]) or "none"


def _censoring(model: ModelRecord, cited: Bibliography) -> Iterator[str]:
    if model.censored and not model.event:
        yield f"Values known only by bounds were censored ({censored_in_words(model.censored)})."
    if model.event and model.split_at is None:
        yield (
            f"Survival curves and medians are Kaplan–Meier estimates "
            f"({cited.cite('Kaplan and Meier 1958')}), with log–log intervals"
            f"{', and allow for late entry' * model.late_entry}."
        )
    if model.link == "log-hazard" and (model.terms or model.groupings):
        groups = (
            model.groupings
            and f" and Laplace's for groups ({cited.cite('Ripatti and Palmgren 2000')})"
        )
        yield (
            f"Likelihood ratios and the posterior rest on the partial likelihood "
            f"({cited.cite('Cox 1972')}), with Efron's method for tied times "
            f"({cited.cite('Efron 1977')}){groups or ''}. We checked proportional "
            f"hazards by score tests ({cited.cite('Grambsch and Therneau 1994')}), and whether any "
            "conclusion changed between the earlier and the later half of the events."
        )


def _zeros(model: ModelRecord) -> Iterator[str]:
    if not (formula := model.zi or model.hurdle):
        return
    terms = _fixed(model, "zi:" if model.zi else "hurdle:")
    how = f"depended on {terms}" if terms else "were constant"
    if groups := [product_in_words(x.strip()) for x in re.findall(r"\|([^|()]*)\)", formula)]:
        how = f"{how}, and " * bool(terms) + f"varied at random between levels of {listed(groups)}"
    yield f"The log odds of {'an extra' if model.zi else 'a'} zero {how}."
    if any(term.scale == "both parts" for term in model.terms):
        yield "A term that was in both parts was also tested in both at once."


def _smooths(model: ModelRecord, cited: Bibliography) -> Iterator[str]:
    if names := [in_words(term.name) for term in model.terms if term.kind == "smooth"]:
        sizes = listed([f"{edf:.1f}" for edf in model.smooths.values() if edf == edf])
        yield (
            f"For {listed(names)} we fitted penalised cubic splines, whose smoothness was "
            f"estimated as a variance ({cited.cite('Wood 2017')})"
            f"{f', with {sizes} effective degrees of freedom' if sizes else ''}."
        )


def model_methods(model: ModelRecord, cited: Bibliography) -> Iterator[str]:
    response = in_words(model.response)
    if " = " in (model.success or ""):
        response = f"the probability of {model.success}"
    rows = counted(model.n, "observation")
    if model.censored and model.event:
        rows = rows if model.split_at is None else f"{model.n:,} episodes of follow-up"
        rows += f", {counted(model.censored['exact'], 'event')}"
    yield f"We analysed {response} ({rows}) using {model_in_words(model)}."
    yield from _censoring(model, cited)
    if fixed := _fixed(model):
        several = (
            sum(not term.scale and term.kind not in ("variance", "bend") for term in model.terms)
            > 1
        )
        yield f"The fixed {'effects were' if several else 'effect was'} {fixed}."
    parts = [*map(_grouping, model.groupings)]
    if parts := parts + [f"{in_words(name)} as an offset" for name in model.offsets]:
        yield f"The model had {', and '.join(parts)}."
    if model.weights:
        role = "trials" if model.success else "frequencies" if model.categories else "precisions"
        yield f"Rows were weighted by {in_words(model.weights)}, as {role}."
    if model.ordered:
        yield f"The categories were ordered {' < '.join(model.categories)}."
    elif model.categories:
        yield f"The reference category was {model.categories[0]}."
    if model.family == "ordbeta":
        yield f"Proportions of exactly 0 or 1 lay beyond thresholds ({cited.cite('Kubinec 2023')})."
    yield from _zeros(model)
    yield from _smooths(model, cited)
    if model.space:
        yield f"The model had {cited.method(model.space)}."
    if model.dispersion and (terms := _fixed(model, "dispersion:")):
        name = "residual SD" if "sigma" in model.dispersion else "dispersion"
        yield f"The {name} was allowed to vary with {terms}."
    for each in (each for each in model.groupings if each.related_by):
        by = cited.method(each.related_by or "")
        yield f"The effects of {in_words(each.name)} were correlated according to {by}."
    if model.serial:
        yield _series(model)
    if model.tree:
        yield f"The model allowed for shared ancestry ({cited.method(model.tree)})."
    if sum(term.kind != "variance" for term in model.terms) > 1:
        yield "Each term was tested after all others that do not contain it (Type II)."


def _law(call: re.Match[str]) -> str:
    values = [part.strip() for part in re.split(r",(?![^()]*\))", call[2])]
    if (form := _LAWS.get(call[1].lower())) and form.count("{}") == len(values):
        return form.format(*values)
    name = call[1].replace("lkj", "LKJ").replace("_", " ")
    return f"{name} with parameter{'s' * (len(values) > 1)} {listed(values)}"


def _prior(text: str, with_size: bool) -> str:
    text = re.sub(r" ≈ \w+\((?:[^()]*, )?([^()]*)\)", r" (about \1)" if with_size else "", text)
    text = re.sub(r"sqrt\(((?:[^()]|\([^()]*\))*)\)", r"√(\1)", _LAW.sub(_law, text))
    text = text.replace("proportional to 1/sigma", "flat on the log scale")
    return text.replace("scale sigma", "the residual SD as its scale").replace("sigma", "σ")


def _parameter(name: str, terms: Sequence[str]) -> str:
    for pattern, words in _PARAMETERS.items():
        if found := re.fullmatch(pattern, name):
            return found.expand(words).replace(":", " × ")
    return product_in_words(name).replace("_" if name not in terms else "\0", " ")


def priors_in_words(result: Answers) -> Iterator[str]:
    priors, sharing = dict(result.bayes.priors), defaultdict(list)
    has_s = priors.pop("s", None)
    for name, text in priors.items():
        sharing[_prior(text, len(priors) < 8)].append(_parameter(name, result.tested))
    parts = [
        f"for {listed(list(dict.fromkeys(names)))}, {prior}" for prior, names in sharing.items()
    ]
    meaning = ", where s is the SD of one observation" if has_s else ""
    yield f"The priors{meaning}{',' * bool(has_s)} were as follows: {'; '.join(parts)}."
    if result.model.prior_odds != 1:
        yield f"The prior odds on each term were {result.model.prior_odds:g} to 1."
