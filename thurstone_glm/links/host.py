"""What a link does when statsmodels' own GLM meets the chance floor.

statsmodels has no hooks for these cases, and does not tell a link what it is computing, so
the link looks at who is calling it. If a release renames these callers, the link just does
nothing special, and the tests fail.
"""

import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from thurstone_glm._types import Array

# IRLS creeps towards a cell that is exactly at chance, and stops when it is this near.
NEAR_CHANCE = 2e-4
LAST_ITERATION = 99  # by default; IRLS gets here by circling over the flat foot of the curve
WARNED = "_thurstone_glm_warned"
INFLUENCE_METHODS = ("get_influence", "get_hat_matrix_diag")


class ChanceFloorWarning(ConvergenceWarning):
    """A stock statsmodels fit met the chance floor, where its results cannot be trusted."""


def watch_irls(caller: FrameType | None, pc: Array, chance: float) -> None:
    """Warn once a fit if `caller` is statsmodels' IRLS and the chance floor has trapped it."""
    fit = caller and caller.f_back  # through Family.fitted
    if fit is None or fit.f_code.co_name != "_fit_irls":
        return
    state = fit.f_locals
    iteration = state.get("iteration", 0)
    # The first step may overshoot, since the start ignores guessing; the next recovers.
    stays = iteration > 0 or np.any(state.get("mu") == chance)
    floored = stays and pc.min() < chance + NEAR_CHANCE
    if state.get(WARNED) or not (floored or iteration == LAST_ITERATION):
        return
    # The mark lives in the fit's frame, so it lasts exactly one fit, whatever is reused.
    state[WARNED] = True
    level = 4
    while fit.f_back and fit.f_globals.get("__name__", "").startswith("statsmodels."):
        if fit.f_code.co_name == "null":  # a summary is fitting the null model
            return
        fit, level = fit.f_back, level + 1
    warnings.warn(
        "This fit came to the chance floor (d′ = 0), or failed to converge near it. There "
        "statsmodels' fitter can miss the maximum, and its coefficients and standard errors "
        "mislead. Fit the same model with tg.glm(formula, data, protocol).",
        ChanceFloorWarning,
        stacklevel=level,
    )


def curvature_for_influence(
    caller: FrameType | None, pc: Any, deriv: Callable[[Array], Array], deriv2: Array
) -> Array:
    """`deriv2`, unless `caller` is about to take the square root of a negative information.

    statsmodels' leverages weight each row by its observed information, which a guessing rate
    can make negative. They then get the expected information, which R always uses.
    """
    if caller is None or caller.f_code.co_name != "hessian_factor":
        return deriv2
    if caller.f_back is None or caller.f_back.f_code.co_name not in INFLUENCE_METHODS:
        return deriv2
    first = deriv(pc)
    canonical = first * (2 * pc - 1) / np.maximum(pc * (1 - pc), np.finfo(float).eps)
    residual = caller.f_locals["self"].endog - pc
    observed_over_expected = 1 + residual * (deriv2 - canonical) / first
    return deriv2 if (observed_over_expected > 0).all() else canonical
