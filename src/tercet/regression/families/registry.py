"""Every family, by name."""

from tercet.design.censoring import Censoring
from tercet.design.terms import Covariate, Factor
from tercet.errors import InputError
from tercet.messages import nearest
from tercet.regression.families.beta import Beta
from tercet.regression.families.betabinomial import Betabinomial
from tercet.regression.families.binomial import Binomial, Quasibinomial
from tercet.regression.families.censored import Loglogistic, Weibull
from tercet.regression.families.cox import Cox
from tercet.regression.families.gamma import Gamma
from tercet.regression.families.gaussian import Gaussian
from tercet.regression.families.lognormal import Lognormal
from tercet.regression.families.multinomial import Multinomial
from tercet.regression.families.negbin import Negbin
from tercet.regression.families.negbin1 import Negbin1
from tercet.regression.families.ordbeta import Ordbeta
from tercet.regression.families.ordinal import Ordinal
from tercet.regression.families.poisson import Poisson, Quasipoisson
from tercet.regression.families.student import Student
from tercet.regression.families.truncated import TruncatedNegbin, TruncatedNegbin1, TruncatedPoisson
from tercet.regression.families.tweedie import Tweedie
from tercet.regression.response.family import Family
from tercet.regression.response.outcomes import two_values

FAMILIES: tuple[type[Family], ...] = (
    Gaussian,
    Student,
    Binomial,
    Quasibinomial,
    Poisson,
    Quasipoisson,
    Negbin,
    Gamma,
    Beta,
    Ordinal,
    Betabinomial,
    Lognormal,
    Negbin1,
    Cox,
    Weibull,
    Loglogistic,
    Tweedie,
    Ordbeta,
    Multinomial,
    TruncatedPoisson,
    TruncatedNegbin,
    TruncatedNegbin1,
)


def default_family(
    response: Covariate | Factor, censoring: Censoring | None = None
) -> tuple[str, str]:
    """Its name, and the reason."""
    if censoring and censoring.event:
        return Cox.name, "the response is a time to an event"
    if censoring:
        return Gaussian.name, "the response is numeric"
    if isinstance(response, Covariate) and len(response.values) == 2:
        return Binomial.name, "the response is successes and failures"
    if isinstance(response, Factor) or two_values(response.values[0]):
        return Binomial.name, "the response has two values"
    return Gaussian.name, "the response is numeric"


def find_family(name: str, link: str | None = None, censored: bool = False) -> Family:
    letters = "".join(filter(str.isalnum, str(name).lower()))
    spellings = {
        x.replace("_", ""): each for each in FAMILIES for x in (each.name, *each.other_names)
    }
    if (kind := spellings.get(letters)) is None:
        names = [each.name for each in FAMILIES]
        guess = f' Did you mean "{near}"?' if (near := nearest(letters, names)) else ""
        guess = ' For a hurdle, give negbin with hurdle="~ 1".' if "hurdle" in letters else guess
        raise InputError(f'There is no family "{name}".{guess} Choose from {", ".join(names)}.')
    if censored and not (kind := kind.if_censored or kind).takes_censoring:
        raise InputError(
            f"The response is censored, which the {kind.name} family cannot allow for. Use "
            "lognormal, weibull or loglogistic for positive values, gaussian for any, or cox."
        )
    for choice in kind.links:
        if link is None or choice.name == str(link).strip().lower():
            return kind(choice)
    links = " or ".join(choice.name for choice in kind.links)
    raise InputError(f'The {kind.name} family has no link "{link}". Use {links}.')
