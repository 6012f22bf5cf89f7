"""A model's parameters by their printed names, and back, for simulating at chosen values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from tercet.arrays import Array
from tercet.engines.charts import Chart
from tercet.engines.problem import Estimate
from tercet.errors import InputError
from tercet.inputs.quantities import chosen_from
from tercet.models.model import Model


def printed_values(model: Model, at: Estimate) -> dict[str, float]:
    design = model.design
    pairs = zip(design.predictors.column_names, design.contrasts @ at.coefficients, strict=True)
    values = {name: x for (name, x), used in zip(pairs, design.estimable, strict=True) if used}
    scales = model.printed_scales(at.factor[None], np.array([at.dispersion]))[:, 0]
    values |= dict(zip(model.scale_names, scales, strict=True))
    return {name: float(value) for name, value in values.items()}


def with_values(model: Model, at: Estimate, truth: Mapping[str, float]) -> Estimate:
    """The estimate with these printed values changed, and all the other printed values kept."""
    if not isinstance(truth, Mapping):
        raise InputError('Give the true values as a dict by parameter, such as {"dose": 0.5}.')
    values = printed_values(model, at)
    for name, value in truth.items():
        chosen_from("parameter", name, list(values))
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"The true value of {name} must be a finite number, not {value!r}.")
        values[name] = float(value)
    printed = [values.get(name, 0.0) for name in model.design.predictors.column_names]
    at = replace(at, coefficients=model.design.columns @ printed)
    if (spread := model.family.dispersion) and spread in truth:
        if not values[spread] > 0:
            raise InputError(f"The true value of {spread} must be above zero.")
        # The printed value is a multiple of a power of the engine's.
        unit, doubled = model.printed_dispersion(np.array([1.0, 2.0]))
        at = replace(at, dispersion=(values[spread] / unit) ** (1 / math.log2(doubled / unit)))
    if truth.keys() & model.group_parameters.keys():
        at = replace(at, factor=_factor(model, values))
    return at


def _factor(model: Model, values: dict[str, float]) -> Array:
    sds, correlations = np.empty(len(model.block_of)), np.eye(len(model.block_of))
    for name, effects in model.group_parameters.items():
        if len(effects) == 2:
            correlations[effects] = correlations[effects[::-1]] = np.nan_to_num(values[name])
        elif values[name] < 0:
            raise InputError(f"The true value of {name} cannot be negative.")
        else:
            sds[effects] = values[name]
    variances, directions = np.linalg.eigh(correlations)
    if variances.min() < -1e-8:
        raise InputError("Those correlations cannot all hold. Choose values nearer to zero.")
    root = sds[:, None] * (directions * np.sqrt(variances.clip(0))) @ directions.T
    chart = Chart(model.block_of)
    return chart.factors(chart.coordinates(np.linalg.solve(model.to_printed, root))[None])[0]
