"""A table of effects on all three scales."""

from typing import Any

import numpy as np
import pandas

from thurstone_glm._types import Array
from thurstone_glm.links.base import Task
from thurstone_glm.links.lookup import Protocol, task
from thurstone_glm.links.scales import check_aligned, check_effect, one_scale, to_pc


def rescale(
    protocol: Protocol,
    *,
    pc: Any = None,
    pd: Any = None,
    dprime: Any = None,
    se: Any = None,
    signed: bool | None = None,
) -> pandas.DataFrame:
    """Convert between the probability correct, the proportion of discriminators and d′.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        The protocol.
    pc, pd, dprime : float or array_like
        Exactly one of them. pd = (pc − chance)/(1 − chance). Unless the link is signed, a pc
        below chance is raised to chance.
    se : float or array_like, optional
        Standard errors on the given scale, converted by the delta method. They are NaN where
        that fails: on the chance floor, and at an infinite d′.
    signed : bool, optional
        False floors a directional protocol's d′ at 0.

    Returns
    -------
    DataFrame
        A row a value, with the columns ``pc``, ``pd`` and ``dprime``; with `se`, also
        ``se_pc``, ``se_pd`` and ``se_dprime``. A Series keeps its index.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.rescale("triangle", dprime=[1, 2]).round(3)
          pc     pd  dprime
    0  0.418  0.127     1.0
    1  0.605  0.407     2.0
    """
    curve = task(protocol, signed=signed)
    name, given = one_scale(pc=pc, pd=pd, dprime=dprime)
    check_aligned(given, se)
    values = np.atleast_1d(check_effect(curve, name, given, missing=True))
    if values.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, not of shape {values.shape}.")
    correct = np.maximum(to_pc(curve, name, values), 0.0 if curve.signed else curve.chance)
    if name == "dprime":
        d, share = values, curve.discriminators(values)
    else:
        d = curve(correct)
        share = values if name == "pd" else (correct - curve.chance) / (1 - curve.chance)
    columns = {"pc": correct, "pd": share, "dprime": d}
    if se is not None:
        columns |= _standard_errors(curve, name, d, se)
    return pandas.DataFrame(
        columns, index=given.index if isinstance(given, pandas.Series) else None
    )


def _standard_errors(curve: Task, name: str, d: Array, se: Any) -> dict[str, Array]:
    errors = np.asarray(se, dtype=float)
    if errors.shape not in ((), (1,), d.shape) or (errors < 0).any():
        raise ValueError(f"se must be one number, or one for each {name}, and not negative.")
    slope = curve.inverse_deriv(d)
    slope = np.where((slope > 0) & (curve.signed | (d > 0)), slope, np.nan)
    pc_per_unit = {"pc": 1.0, "pd": 1 - curve.chance, "dprime": slope}
    se_pc = errors * pc_per_unit[name]
    return {
        f"se_{scale}": np.broadcast_to(errors if scale == name else se_pc / unit, d.shape)
        for scale, unit in pc_per_unit.items()
    }
