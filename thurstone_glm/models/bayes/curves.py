"""Psychometric curves and their thresholds, draw by draw."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_probability, listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame
from thurstone_glm.design.terms import quote
from thurstone_glm.models.bayes.observations import Curves
from thurstone_glm.models.bayes.prediction import Targets
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.table import limits
from thurstone_glm.models.glmm.panel import parents
from thurstone_glm.models.psychometric.quantities import Crossing, Width
from thurstone_glm.models.psychometric.rows import PARAMETERS, positions
from thurstone_glm.models.psychometric.specification import find_conditions


class PosteriorCurves(PosteriorResults):
    """The posterior of psychometric curves.

    The tables have a row for each condition, whose curve is the median observer's: that with
    random effects of 0. With ``group="observer"`` they have one for each observer in each.
    """

    @property
    def _curves(self) -> Curves:
        return cast(Curves, self._hierarchy.observations)

    def _title(self) -> str:
        return f"Bayesian psychometric function ({self.model.sigmoid.name})"

    def curve_draws(self, group: str | None = None) -> tuple[Array, pd.Index]:
        """Location, slope, guess and lapse, (draws, curves, 4), and the curves' labels."""
        model, hierarchy = self.model, self._hierarchy
        targets = Targets.fitted(hierarchy, "known" if group else "median", model.stimulus)
        rows, index = model.condition_rows.first, model.conditions
        if group:
            terms = [term.random.term for term in hierarchy.terms]
            groups = {term.group: term for term in terms}
            if group not in groups:
                raise unknown("group", group, groups)
            # A member keeps the effects of the groups that it is nested in, and no others.
            kept = [parents(groups[group].codes, term.codes) is not None for term in terms]
            targets = targets._replace(
                terms=[own if keep else None for own, keep in zip(targets.terms, kept, strict=True)]
            )
            factors = " + ".join(quote(name) for name in groups[group].levels.names)
            designs: list[Any] = [
                term.design for term, keep in zip(terms, kept, strict=True) if keep
            ]
            designs = [model.study.design(factors), *model.designs.values(), *designs]
            (_, rows), index = find_conditions({d.formula: d for d in designs}, model.study.frame)
        eta = targets.take(rows).predictors(hierarchy, self._draws, self._seed)
        return np.stack(np.broadcast_arrays(*self._curves.values(eta.swapaxes(0, 1))), -1), index

    def curves(self, group: str | None = None) -> pd.DataFrame:
        """The posterior median of each curve's ``location``, ``slope``, ``guess`` and ``lapse``."""
        values, index = self.curve_draws(group)
        return pd.DataFrame(np.median(values, axis=0), index, list(PARAMETERS))

    def threshold(
        self,
        p: float | Sequence[float] = 0.75,
        *,
        group: str | None = None,
        conf_int: float | None = 0.95,
    ) -> pd.DataFrame:
        """The stimulus level at which each curve reaches the probability `p`.

        Parameters
        ----------
        p : float or list of float
            Between the guess rate and 1 − lapse. A list adds the index level ``p``.
        group : str, optional
            Give the curves of this group's members.
        conf_int : float or None
            The probability of the equal-tailed interval; None leaves it out.

        Returns
        -------
        DataFrame
            ``threshold`` (the posterior median), ``se`` (the posterior sd), ``lower`` and
            ``upper``. A draw whose curve never reaches `p` has an infinite threshold, which
            counts in the median and the interval, and is left out of ``se``.
        """
        levels = [check_probability("p", level) for level in np.ravel(p).tolist()]
        values, index = self.curve_draws(group)
        tables = []
        for level in levels:
            crossing = Crossing(self.model.sigmoid, level)
            if (short := np.isinf(crossing.z(values)).mean(axis=0) >= 0.5).any():
                raise ValueError(
                    f"p = {level:g} is outside the curve's range for {listing(index[short])}. "
                    "Choose p between the guess rate and 1 - lapse."
                )
            tables.append(_table("threshold", crossing(values), index, conf_int))
        return pd.concat(tables, keys=levels, names=["p"]) if np.ndim(p) else tables[0]

    def pse(self, *, group: str | None = None, conf_int: float | None = 0.95) -> pd.DataFrame:
        """Where each curve is midway between its asymptotes; otherwise as `threshold`."""
        values, index = self.curve_draws(group)
        middle = Crossing(self.model.sigmoid, 0.5, relative=True)
        return _table("pse", middle(values), index, conf_int)

    def jnd(self, *, group: str | None = None, conf_int: float | None = 0.95) -> pd.DataFrame:
        """Half the distance from 25% to 75% of each curve's rise; otherwise as `threshold`."""
        values, index = self.curve_draws(group)
        return _table("jnd", Width(self.model.sigmoid)(values), index, conf_int)

    def _targets(self, data: Any, effects: str, offset: Any) -> tuple[Targets, pd.Index]:
        model, hierarchy = self.model, self._hierarchy
        if offset is not None:
            raise ValueError("A psychometric model has no offset; leave it out.")
        if data is None:
            return Targets.fitted(hierarchy, effects, model.stimulus), model.row_labels
        if not isinstance(data, pd.DataFrame | dict):
            variables = ["stimulus"] if model.study is None else model.stimulus_design.variables
            data = pd.Series(data).to_frame(variables[0])
        if model.study is not None:
            table = as_frame(data)
            stimulus = model.stimulus_design.transform(table)[:, 0]
            return Targets.of(hierarchy, table, effects, stimulus), table.index
        for name, matrix in model.exog.items():
            if name not in data and np.ptp(matrix, axis=0).any():
                raise ValueError(f"Pass the new rows' model matrix too, under the key {name!r}.")
        matrices = {name: data.get(name, matrix[:1]) for name, matrix in model.exog.items()}
        stimulus = np.array(data["stimulus"], dtype=float, ndmin=1)
        index = getattr(data, "index", pd.RangeIndex(stimulus.size))
        return Targets.of_matrices(hierarchy, matrices, effects, stimulus), index

    def _linear(self, eta: Array, extra: Array) -> Array:
        raise ValueError("A psychometric curve has no single linear predictor; leave out which=.")

    def _chance(self, eta: Array, extra: Array) -> Array:
        self.model.sigmoid.check_levels("the stimulus", extra[~np.isnan(extra)])
        return self._curves.chances(eta, positions(self.model.sigmoid, extra))[0]


def _table(name: str, draws: Array, index: pd.Index, conf_int: float | None) -> pd.DataFrame:
    figures = {name: np.median(draws, axis=0), "se": draws.std(axis=0, where=np.isfinite(draws))}
    if conf_int is not None:
        figures |= limits(draws, check_probability("conf_int", conf_int))
    return pd.DataFrame(figures, index)
