"""What a Bayesian fit reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from thurstone_glm._checks import check_choice, check_probability, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups
from thurstone_glm.design.new_rows import NewRows, refuse_lone_offset
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.sample import mixing
from thurstone_glm.fitting.solution import Coordinates, Part, Solution
from thurstone_glm.models.bayes import checks
from thurstone_glm.models.bayes.criticism import Criticism
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy, Term
from thurstone_glm.models.bayes.prediction import Targets
from thurstone_glm.models.bayes.table import PosteriorSummary, limits
from thurstone_glm.models.results import Fitted
from thurstone_glm.models.summary import Summary

MOST_RHAT = 1.01
MOST_RHAT_OF_MEMBERS = 1.05  # among many random effects, some pass 1.01 by chance
LEAST_ESS_A_CHAIN = 100
MOST_DIVERGENT_SHARE = 0.002
_SLOW_SHARE = 0.15  # of the draws, as effective ones
_LONG_CHAIN = 200


class PosteriorResults(Criticism, Fitted):
    """Draws from a model's posterior. `estimable`, `pairwise` and `dprimes` work on them.

    Attributes
    ----------
    draws : DataFrame
        A row for each chain and draw, and a column for each parameter of the summary.
    priors : Series
        The priors in force, by the names under which ``sample`` can replace them.
    divergences : int
        How many draws ended a divergent trajectory.
    converged : bool
        Whether `faults` finds none.
    """

    def __init__(
        self,
        model: Any,
        hierarchy: Hierarchy,
        draws: Draws,
        statistics: Mapping[str, Array],
        seed: int,
    ) -> None:
        self.model, self._hierarchy, self._draws = model, hierarchy, draws
        self._statistics, self._seed = statistics, seed
        self.chains, length = statistics["diverging"].shape
        self.divergences = int(statistics["diverging"].sum())
        self.priors = pd.Series(hierarchy.priors, name="prior", dtype=object)
        coefficients = hierarchy.coefficients(draws)
        index = pd.MultiIndex.from_product(
            [range(self.chains), range(length)], names=["chain", "draw"]
        )
        others = hierarchy.others(draws)
        others = {name + " (model)" * (name in coefficients): v for name, v in others.items()}
        self.draws = pd.DataFrame(coefficients | others, index)

        effects = [
            f"{effect} | {term.random.term.group} {level}"
            for term in hierarchy.terms
            for effect in term.random.effects
            for level in term.random.term.levels
        ]
        every = np.hstack([self.draws.to_numpy(), draws.random]).reshape(self.chains, length, -1)
        ess, rhat = mixing(every)
        self._mixing = pd.DataFrame({"ess": ess, "rhat": rhat}, [*self.draws, *effects])
        self.converged = not self.faults()
        self.solution = self._solve(list(coefficients))
        self._aliased = ~self.solution.estimable(np.eye(len(coefficients)))

    def _solve(self, names: list[str]) -> Solution:
        values, blocks = self.draws[names].to_numpy(), self._hierarchy.fixed
        aliased = block_diag(*(block.formula.predictor.aliased for block in blocks.values()))
        formulas = [block.formula for block in blocks.values()]
        ends = np.cumsum([len(formula.names) for formula in formulas]).tolist()
        return Solution(
            names,
            Coordinates(np.eye(len(names)), np.zeros(len(names)), aliased),
            Maximum(values.mean(axis=0), np.nan),
            parts={
                formula.parameter: Part(formula.design, slice(end - len(formula.names), end))
                for formula, end in zip(formulas, ends, strict=True)
                if formula.design is not None
            },
            link=getattr(self.model, "protocol", None),
            floored=formulas[0].floored,
            known_covariance=np.atleast_2d(np.cov(values.T)),
            default_method="posterior",
            draws=values,
            nonnegative=next(iter(blocks.values())).nonnegative,
        )

    @property
    def params(self) -> pd.Series:
        """The posterior means of the formulas' coefficients."""
        return pd.Series(self.solution.params, self.solution.names)

    @property
    def bse(self) -> pd.Series:
        """Their posterior standard deviations; NaN where the design cannot tell them apart."""
        return self.draws[self.solution.names].std().mask(self._aliased)

    def cov_params(self) -> pd.DataFrame:
        """Their posterior covariance."""
        return pd.DataFrame(self.solution.covariance, self.solution.names, self.solution.names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Their equal-tailed intervals, ``lower`` and ``upper``, of probability 1 − `alpha`."""
        table = self.summary(1 - check_probability("alpha", alpha))
        return table.loc[self.solution.names, ["lower", "upper"]]

    def faults(self) -> list[str]:
        """What the sampler's diagnostics, those of the random effects included, find wrong."""
        faults, ess, rhat = [], self._mixing["ess"], self._mixing["rhat"]
        member = np.arange(len(rhat)) >= self.draws.shape[1]
        unmixed = rhat[rhat > np.where(member, MOST_RHAT_OF_MEMBERS, MOST_RHAT)]
        if self.divergences > MOST_DIVERGENT_SHARE * len(self.draws):
            faults.append(
                f"{self.divergences} of {len(self.draws)} draws diverged, so the figures may be "
                "biased. Raise target_accept towards 1, or narrow the priors."
            )
        if not unmixed.empty:
            faults.append(
                f"The chains have not mixed: R-hat is {unmixed.max():.3f} for "
                f"{unmixed.idxmax()!r}. Raise draws, or narrow the priors."
            )
        if not all(np.ptp(values, axis=0).all() for values in self._draws):
            faults.append("The chains did not move, so the figures are wrong. Use milder priors.")
        if ess.min() < LEAST_ESS_A_CHAIN * self.chains:
            faults.append(
                f"The draws of {ess.idxmin()!r} are worth only {ess.min():.0f} independent "
                "ones, so its figures are rough. Raise draws."
            )
        return faults

    def worth_repeating(self) -> bool:
        """Whether a longer, more careful run would mend the faults, as it cannot mend brevity."""
        length = len(self.draws) // self.chains
        slow = self._mixing["ess"].min() < _SLOW_SHARE * len(self.draws)
        diverged = self.divergences > MOST_DIVERGENT_SHARE * len(self.draws)
        return slow or diverged or (length >= _LONG_CHAIN and not self.converged)

    def summary(self, conf_int: float = 0.95) -> pd.DataFrame:
        """The posterior of each parameter. It prints with the priors and the diagnostics.

        Parameters
        ----------
        conf_int : float
            The probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            Columns ``mean``, ``sd``, ``lower``, ``upper``, ``ess`` (bulk) and ``rhat``.
        """
        level, values = check_probability("conf_int", conf_int), self.draws.to_numpy()
        figures = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1)}
        figures |= limits(values, level)
        for name in ("sd", "lower", "upper"):
            figures[name][: self._aliased.size][self._aliased] = np.nan
        figures |= {
            name: column.to_numpy()[: values.shape[1]] for name, column in self._mixing.items()
        }
        table = PosteriorSummary(figures, self.draws.columns)
        facts = {
            "Trials": round(self._hierarchy.observations.trials.sum()),
            "Draws": f"{self.chains} × {len(values) // self.chains}",
            "Divergences": self.divergences,
            "Intervals": f"{100 * level:g}%, equal-tailed",
        }
        table.page = Summary(self._title(), facts, {}, self.notes() + self.faults())
        table.priors = self.priors.to_dict()
        return table

    def _title(self) -> str:
        return f"Bayesian fit on the d′ scale ({self.model.protocol.name})"

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _terms(self, parameter: str | None, group: str | None) -> tuple[str, list[Term]]:
        parameter = parameter or next(iter(self._hierarchy.fixed))
        if parameter not in self._hierarchy.fixed:
            raise unknown("parameter", parameter, self._hierarchy.fixed)
        terms = [term for term in self._hierarchy.terms if term.parameter == parameter]
        groups = list(dict.fromkeys(term.random.term.group for term in terms))
        if group is not None and group not in groups:
            raise unknown(f"group of {parameter}:", group, groups)
        return parameter, [t for t in terms if t.random.term.group == (group or groups[0])]

    def effect_draws(self, parameter: str | None = None, group: str | None = None) -> pd.DataFrame:
        """Draws of a formula's effects, for the population and for each member of a group.

        A member's effect is the coefficient of that name, if there is one, plus the member's
        random effect. Slopes and rates are on the log10 and logit scales that their names show.

        Parameters
        ----------
        parameter : str, optional
            "location", "slope", "guess" or "lapse"; by default the model's first formula.
        group : str, optional
            Such as "observer"; by default that of the formula's first random term.

        Returns
        -------
        DataFrame
            Rows as in `draws`. The columns have the levels ``effect`` and ``member``; an
            effect's first member is "population".
        """
        parameter, terms = self._terms(parameter, group)
        block = self._hierarchy.fixed[parameter]
        fixed = block.on_scale(self._draws.fixed[:, self._hierarchy.columns[parameter]])
        effects = {
            block.formula.scale.prefix + name: [("population", values)]
            for name, values in zip(block.formula.names, fixed.T, strict=True)
        }
        # A model matrix may call its intercept anything.
        ones = (block.formula.exog == 1).all(axis=0)
        constant = next((name for name, one in zip(effects, ones, strict=True) if one), "Intercept")
        for term in terms:
            for name, values in zip(
                term.random.effects, term.draws(self._draws).swapaxes(0, 1), strict=True
            ):
                name = constant if name == "Intercept" else name
                members = effects.setdefault(name, [("population", np.zeros(len(values)))])
                members += zip(term.random.term.levels, members[0][1] + values.T, strict=True)
        labels = [(name, label) for name, members in effects.items() for label, _ in members]
        columns = [values for members in effects.values() for _, values in members]
        index = pd.MultiIndex.from_tuples(labels, names=["effect", "member"])
        return pd.DataFrame(np.column_stack(columns), self.draws.index, index)

    def effects(
        self, parameter: str | None = None, group: str | None = None, *, conf_int: float = 0.95
    ) -> pd.DataFrame:
        """The ``mean``, ``sd``, ``lower`` and ``upper`` of each column of `effect_draws`."""
        draws, level = self.effect_draws(parameter, group), check_probability("conf_int", conf_int)
        figures = {"mean": draws.mean().to_numpy(), "sd": draws.std().to_numpy()}
        return pd.DataFrame(figures | limits(draws.to_numpy(), level), draws.columns)

    def predict(
        self,
        exog: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        conf_int: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """The posterior mean probability of a correct answer.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows, in the form that the model's maximum-likelihood results take; by default
            those fitted.
        which : {"mean", "linear"}
            The probability, or the linear predictor on the d′ scale.
        offset : str or array_like, optional
            The new rows' offset of d′; by default their column of the name that was fitted.
        conf_int : float, optional
            Return a DataFrame of ``mean``, ``lower`` and ``upper``, with this probability.
        """
        if exog is None:
            refuse_lone_offset(offset)
            rows = self.model.rows
            index, matrix, offset = rows.labels, rows.exog, rows.extras.get("offset", 0.0)
        else:
            table, matrix, offset = NewRows.of(self.model.rows, exog, offset)
            index = table.index
        targets = Targets([matrix], [], offset + np.zeros(len(index)))
        return self._predict(targets, index, which, conf_int)

    def _predict(
        self, targets: Targets, index: pd.Index, which: str, conf_int: float | None
    ) -> pd.Series | pd.DataFrame:
        level = None if conf_int is None else check_probability("conf_int", conf_int)
        outcomes = {"mean": self._chance, "linear": self._linear}
        outcome = outcomes[check_choice("which", which, outcomes)]
        alike, parts = targets.alike(), []
        for rows in checks.batches(alike.first, len(self.draws)):
            some = targets.take(rows)
            eta = some.predictors(self._hierarchy, self._draws, self._seed)
            draws = outcome(eta, some.extra)
            draws[:, ~self.solution.estimable(np.hstack(some.fixed))] = np.nan
            parts.append(
                pd.DataFrame({"mean": draws.mean(axis=0)} | (limits(draws, level) if level else {}))
            )
        table = pd.concat(parts).iloc[alike.codes].set_axis(index)
        return table if level else table["mean"].rename(None)

    def _linear(self, eta: Array, extra: Array) -> Array:
        return eta[:, 0] + extra

    def _chance(self, eta: Array, extra: Array) -> Array:
        return self.model.protocol.inverse(self._linear(eta, extra))

    def draw_response(self, rng: np.random.Generator) -> Array:
        observations, rows = self._hierarchy.observations, np.arange(len(self.model.row_labels))
        one = self._draws.take(rng.integers(len(self.draws), size=1))
        eta = self._hierarchy.predictors(one, observations.cells.codes)
        extras = one.scalars[:, self._hierarchy.extras]
        counts = observations.simulate(eta, extras, Groups(rows, rows), rng)[:, 0]
        return counts.T if hasattr(self.model, "categories") else counts[0]

    def refit_each(self, responses: Sequence[Array]) -> list[Fitted | None]:
        raise ValueError("A posterior is not refitted; use the results of .fit(), or its draws.")
