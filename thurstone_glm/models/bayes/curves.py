"""Psychometric curves and their thresholds, draw by draw."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_probability, listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.groups import parents
from thurstone_glm.design.terms import quote
from thurstone_glm.models.bayes.observations import Curves
from thurstone_glm.models.bayes.prediction import ANYONE, Targets
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.table import limits
from thurstone_glm.models.glmm.prediction import EFFECTS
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

    def notes(self) -> list[str]:
        """Also which way the curves run, since the draws cannot question that."""
        if (slope := self._hierarchy.fixed.get("slope")) is None:
            return super().notes()
        rising = slope.formula.scale.support[1] > 0
        return [*super().notes(), f"Every curve is taken to {'rise' if rising else 'fall'}."]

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

    def predict(  # type: ignore[override]
        self, exog: Any = None, *, effects: str = "known", conf_int: float | None = None
    ) -> pd.Series | pd.DataFrame:
        """The posterior mean probability of a success.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows, as for the results of ``fit``; by default those fitted.
        effects : {"known", "population", "median"}
            "known" uses each observer's own effects, and a new observer's where a row names
            none. "population" always takes a new observer. "median" sets the effects to 0.
        conf_int : float, optional
            Return a DataFrame of ``mean``, ``lower`` and ``upper``, with this probability.
        """
        model, effects = self.model, check_choice("effects", effects, EFFECTS)
        if exog is None:
            targets = Targets.fitted(self._hierarchy, effects, model.stimulus)
            return self._predict(targets, model.row_labels, "mean", conf_int)
        table, stimulus, matrices = model.new_rows(exog)
        terms: list[Any] = [term.random.term for term in self._hierarchy.terms]
        random: list[Any] = [None] * len(terms)
        if effects != "median":
            anyone = np.full(len(table), ANYONE)
            random = [
                (
                    term.codes_of(table) if effects == "known" else anyone,
                    term.design.transform(table),
                )
                for term in terms
            ]
        fixed = [matrices[name].expanded() for name in self._hierarchy.fixed]
        targets = Targets(fixed, random, stimulus)
        return self._predict(targets, table.index, "mean", conf_int)

    def _chance(self, eta: Array, extra: Array) -> Array:
        self.model.sigmoid.check_levels("the stimulus", extra[~np.isnan(extra)])
        return self._curves.chances(eta, positions(self.model.sigmoid, extra))[0]


def _table(name: str, draws: Array, index: pd.Index, conf_int: float | None) -> pd.DataFrame:
    figures = {name: np.median(draws, axis=0), "se": draws.std(axis=0, where=np.isfinite(draws))}
    if conf_int is not None:
        figures |= limits(draws, check_probability("conf_int", conf_int))
    return pd.DataFrame(figures, index)
