"""What a posterior offers for checking and comparing models."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_probability, unknown
from thurstone_glm._types import Array, Seed
from thurstone_glm.design.columns import with_spellings
from thurstone_glm.design.groups import Groups
from thurstone_glm.design.random_design import number_levels
from thurstone_glm.models.bayes import checks
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy
from thurstone_glm.models.bayes.table import limits

type By = str | Sequence[str] | pd.Series | None
_STATISTIC_NAMES = {"maxdepth_reached": "reached_max_treedepth"}


class Criticism:
    """Predictive checks, cross-validation and ArviZ, for `PosteriorResults`."""

    model: Any
    draws: pd.DataFrame
    chains: int
    _hierarchy: Hierarchy
    _draws: Draws
    _statistics: Mapping[str, Array]
    _seed: int

    def _rng(self, rng: Seed) -> np.random.Generator:
        return np.random.default_rng(self._seed if rng is None else rng)

    def _checked_groups(self, by: By) -> tuple[Groups, pd.Index]:
        observations = self._hierarchy.observations
        if by is None:
            single = observations.trials.max() <= 1
            groups = observations.exchangeable if single else observations.units
            return groups, self.model.row_labels[groups.first]
        labels, codes = number_levels(self._columns(by))
        return Groups(codes, np.unique(codes, return_index=True)[1]), labels

    def _columns(self, by: str | Sequence[str] | pd.Series) -> dict[Any, pd.Series]:
        """The fitted rows' values of the variables that `by` names, or of a Series."""
        labels = self.model.row_labels
        if isinstance(by, pd.Series):
            if not by.index.equals(labels) and by.index.is_unique:
                by = by.reindex(labels)
            if not by.index.equals(labels) or by.isna().any():
                raise ValueError("by needs a value for each row fitted, under that row's label.")
            return {by.name: by}
        design = next(iter(self._hierarchy.fixed.values())).formula.design
        if design is None or len(design.table) != len(labels):
            raise ValueError("This model has no named columns for by=; pass a Series instead.")
        names = [by] if isinstance(by, str) else list(by)
        table = with_spellings(design.table, names)
        for name in names or [""]:
            if name not in table:
                error = unknown("column of the model", name, design.table)
                raise ValueError(f"{error} For any other, pass the column itself.")
        return {name: table[name] for name in names}

    def _replicate(self, groups: Groups, rng: Seed) -> tuple[Array, Array]:
        """The simulated counts, (answers, draws, groups), and the mean of the expected ones."""
        observed = self._hierarchy.observations.pooled(groups)
        smallest = np.min_scalar_type(-int(observed.sum(axis=0).max()) - 2)
        simulated = np.empty((len(observed), len(self.draws), observed.shape[1]), smallest)
        expected, done = np.zeros(observed.shape), 0
        for new, means in checks.replicate(self._hierarchy, self._draws, groups, self._rng(rng)):
            simulated[:, done : done + new.shape[1]] = new
            expected += means.sum(axis=1)
            done += new.shape[1]
        return simulated, expected / done

    def predictive_check(
        self, by: By = None, *, conf_int: float = 0.95, rng: Seed = None
    ) -> pd.DataFrame:
        """The numbers correct beside those of studies simulated from the posterior.

        Parameters
        ----------
        by : str, list of str or Series, optional
            Pool the rows by these columns of the model, or by any column of the data, such as
            judges whom the model ignores. By default each row is checked, but single trials
            and weighted rows are pooled with their like, under the first one's label.
        conf_int : float
            The probability of the predictive interval.
        rng : int or numpy.random.Generator, optional
            By default the simulations follow from the `rng` of ``sample``.

        Returns
        -------
        DataFrame
            ``observed``, ``total``, ``expected``, ``lower``, ``upper``, and ``pvalue``: twice
            the smaller tail of the simulations. Ordered answers have a row for each answer.
        """
        level, (groups, labels) = check_probability("conf_int", conf_int), self._checked_groups(by)
        observed = self._hierarchy.observations.pooled(groups).round(9)
        simulated, expected = self._replicate(groups, rng)
        totals, tables = observed.sum(axis=0), {}
        for answer, name in enumerate(getattr(self.model, "categories", ["correct"])):
            seen, new = observed[answer], simulated[answer]
            tails = np.minimum((new <= seen).mean(axis=0), (new >= seen).mean(axis=0))
            figures = {"observed": seen, "total": totals, "expected": expected[answer]}
            figures |= limits(new, level) | {"pvalue": np.minimum(2 * tails, 1)}
            tables[name] = pd.DataFrame(figures, labels)
        return pd.concat(tables, names=["answer"]) if len(tables) > 1 else tables["correct"]

    def goodness_of_fit(self, by: By = None, *, rng: Seed = None) -> pd.DataFrame:
        """The posterior predictive test of the Freeman–Tukey discrepancy.

        `by` and `rng` are as for `predictive_check`.

        Returns
        -------
        DataFrame
            One row: the mean discrepancy of the data (``statistic``) and of simulated studies
            (``expected``), and ``pvalue``, which is small if the model fits badly.
        """
        groups = self._checked_groups(by)[0]
        observed = self._hierarchy.observations.pooled(groups)[:, None]
        studies = checks.replicate(self._hierarchy, self._draws, groups, self._rng(rng))
        seen, new = np.hstack(
            [
                [_discrepancy(observed, expected), _discrepancy(simulated, expected)]
                for simulated, expected in studies
            ]
        )
        figures = {"statistic": seen.mean(), "expected": new.mean(), "pvalue": (new >= seen).mean()}
        return pd.DataFrame(figures, ["discrepancy"])

    def _left_out(self, unit: str) -> checks.LeftOut:
        unit = check_choice("unit", unit, ("trial", "row"))
        found = checks.leave_out(self._hierarchy, self._draws, self.chains, unit)
        if found.unreliable:
            remedy = 'Use unit="trial".' if unit == "row" else "Draw more, or simplify the model."
            warnings.warn(
                f"LOO is unreliable for {found.unreliable} of {found.copies.sum():.0f} {unit}s, "
                f"which sway the posterior (high Pareto k). {remedy}",
                UserWarning,
                stacklevel=3,
            )
        return found

    def loo(self, *, unit: str = "trial") -> pd.Series:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        unit : {"trial", "row"}
            What is left out. A trial gives the same figures for counts as for single trials.
            A row (for `betabin`, a judge's rows in a condition) is what ArviZ would leave out.

        Returns
        -------
        Series
            ``elpd``, the expected log predictive density, which is higher for a better model;
            its ``se``; ``p_loo``, the effective number of parameters; and ``unreliable``, the
            number of observations whose weights are large and have a Pareto k above 0.7.
        """
        return pd.Series(_figures(self._left_out(unit)))

    def compare(
        self, *others: Criticism, names: Sequence[Any] | None = None, unit: str = "trial"
    ) -> pd.DataFrame:
        """Rank this and other posteriors of the same rows by `loo`, the best first.

        Parameters
        ----------
        *others : PosteriorResults
        names : list, optional
            A label for each model, this one first. By default they are numbered from 0.
        unit : {"trial", "row"}
            As for `loo`.

        Returns
        -------
        DataFrame
            The figures of `loo`, each ``difference`` from the best, and its ``difference_se``.
        """
        if not others or not all(isinstance(other, Criticism) for other in others):
            raise ValueError("Compare with the results of .sample(), as in one.compare(other).")
        models, own = [self, *others], self._hierarchy.observations
        labels = range(len(models)) if names is None else names
        if len(labels) != len(models) or isinstance(names, str):
            raise ValueError(f"names needs a label for each of the {len(models)} models.")
        for theirs in (other._hierarchy.observations for other in others):
            if not np.array_equal(own.counts, theirs.counts):
                raise ValueError("The models are of different rows; fit all to the same table.")
            if unit == "row" and not np.array_equal(own.units.codes, theirs.units.codes):
                raise ValueError('The models pool the rows differently; use unit="trial".')
        found = [model._left_out(unit) for model in models]
        table = pd.DataFrame(map(_figures, found), pd.Index(labels, name="model"))
        best = found[table["elpd"].argmax()]
        table[["difference", "difference_se"]] = [one.total(one.elpd - best.elpd) for one in found]
        return table.sort_values("elpd", ascending=False)

    def to_arviz(self, *, rng: Seed = None) -> Any:
        """The posterior for ArviZ: an ``xarray.DataTree``.

        Its groups are ``posterior`` (the summary's parameters and the random effects),
        ``sample_stats``, ``log_likelihood``, ``posterior_predictive`` and ``observed_data``.
        Two of them hold a number for each draw and row, whereas `loo` and `goodness_of_fit` take
        little memory at any size. `rng` is as for `predictive_check`.
        """

        def chained(values: Array, *axes: str) -> tuple[tuple[str, ...], Array]:
            return ("chain", "draw", *axes), values.reshape(self.chains, -1, *values.shape[1:])

        hierarchy, units = self._hierarchy, self._hierarchy.observations.units
        labels = {"row": self.model.row_labels[units.first]}
        posterior = {name: chained(values.to_numpy()) for name, values in self.draws.items()}
        for term in hierarchy.terms:
            group, effects = term.random.term.group, term.draws(self._draws).swapaxes(0, 1)
            axis = f"{group} level" if group in ("chain", "draw", "row", *self.draws) else group
            labels[axis] = term.random.term.levels
            for name, values in zip(term.random.effects, effects, strict=True):
                posterior[f"{name} | {group}"] = chained(values, axis)
        rated = hasattr(self.model, "categories")
        name, axes = ("answers", ["row", "answer"]) if rated else ("correct", ["row"])
        if rated:
            labels["answer"] = pd.Index(self.model.categories)
        logs, done = np.empty((len(self.draws), units.first.size)), 0
        for some in checks.log_likelihoods(hierarchy, self._draws):
            logs[:, done : done + some.shape[1]] = some
            done += some.shape[1]
        groups: dict[str, Any] = {
            # A tree keeps the slash for its paths.
            "posterior": {key.replace("/", "÷"): value for key, value in posterior.items()},
            "sample_stats": {
                _STATISTIC_NAMES.get(key, key): chained(values.ravel())
                for key, values in self._statistics.items()
            },
            "log_likelihood": {name: chained(logs, "row")},
        }
        if hierarchy.observations.whole:
            observed = np.rint(hierarchy.observations.pooled(units)).astype(int)
            simulated = self._replicate(units, rng)[0]
            groups["observed_data"] = {name: (axes, observed.T if rated else observed[0])}
            simulated = (np.moveaxis(simulated, 0, -1) if rated else simulated[0]).astype(np.int32)
            groups["posterior_predictive"] = {name: chained(simulated, *axes)}
        return checks.to_arviz(groups, labels)


def _discrepancy(counts: Array, expected: Array) -> Array:
    return 4 * ((np.sqrt(counts) - np.sqrt(expected)) ** 2).sum(axis=(0, 2))


def _figures(found: checks.LeftOut) -> dict[str, float]:
    elpd, error = found.total(found.elpd)
    return {"elpd": elpd, "se": error, "p_loo": found.effective, "unreliable": found.unreliable}
