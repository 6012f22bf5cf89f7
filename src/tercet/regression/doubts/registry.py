"""Every doubt about a regression, the gravest first."""

from collections.abc import Callable, Iterator

from tercet.regression.doubts.claims import Claim, Suspicion
from tercet.regression.doubts.controls import normalised_control
from tercet.regression.doubts.hazards import changing_hazards
from tercet.regression.doubts.limits import negative_amounts
from tercet.regression.doubts.repeats import correlation_in_time
from tercet.regression.doubts.scatter import overdispersion
from tercet.regression.doubts.slopes import varying_effects
from tercet.regression.doubts.units import unused_units
from tercet.regression.doubts.variances import unequal_variances
from tercet.regression.model.model import Model

# Each must raise nothing about a model that already allows for it: wider models are tried too.
DOUBTS: tuple[Callable[[Model, Claim], Iterator[Suspicion]], ...] = (
    normalised_control,
    negative_amounts,
    unused_units,
    overdispersion,
    changing_hazards,
    correlation_in_time,
    varying_effects,
    unequal_variances,
)


def suspicions(model: Model, claim: Claim) -> Iterator[Suspicion]:
    if not model.has_relatives:  # Those leave no independent units to screen by.
        for doubt in (unused_units,) if model.known_variance else DOUBTS:
            yield from doubt(model, claim)
