"""The model class and its formula interface."""

import copy
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer, listing
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.new_rows import as_matrix
from thurstone_glm.design.random_effects import RandomTerm, split_random_terms
from thurstone_glm.design.rows import Rows
from thurstone_glm.design.study import Study, binomial_study
from thurstone_glm.design.terms import caller_names
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maxima, Maximum, warn_unless
from thurstone_glm.fitting.solution import Part
from thurstone_glm.models.psychometric import specification
from thurstone_glm.models.psychometric.identify import check_design, diagnose
from thurstone_glm.models.psychometric.layout import Layout, Matrix
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.results import PsychometricResults
from thurstone_glm.models.psychometric.rows import PARAMETERS, positions
from thurstone_glm.models.psychometric.search import highest_maxima, highest_maximum
from thurstone_glm.models.psychometric.small_sample import SmallSample
from thurstone_glm.models.psychometric.solution import CurveSolution
from thurstone_glm.models.sampling import Sampling
from thurstone_glm.sigmoids import get_sigmoid

_NUMBERS_A_BATCH = 50_000


class Psychometric(Sampling):
    """Psychometric curves, from arrays. `psychometric` builds them from formulas.

    Parameters
    ----------
    endog : array_like
        Two columns, of correct and wrong answers; one column of correct answers, with
        `total`; or one column of 0/1, booleans or words.
    stimulus : array_like
        Each row's stimulus level.
    sigmoid, symmetric, total, success
        As for `psychometric`.
    location, slope, guess, lapse : float, "1" or array_like
        A number fixes the parameter, "1" estimates one value, and a model matrix, with a row
        for each row of `endog`, estimates its coefficients.

    Attributes
    ----------
    correct, wrong, stimulus : ndarray
        The usable rows.
    fixed : dict
        The parameters that are not estimated.
    exog, exog_names : dict
        The model matrix of each other parameter, and its coefficients' names. A guess that is
        tied to an estimated lapse is in neither `fixed` nor these.
    designs, random_terms : dict
        With formulas, the fixed part of each and its random terms, if it has any.
    conditions : Index
        The conditions, each of which has a curve; `condition_rows` says which each row has.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> counts = [[2, 18], [6, 14], [11, 9], [16, 4], [19, 1]]
    >>> tg.Psychometric(counts, [1, 2, 3, 4, 5]).fit().params.round(2).to_dict()
    {'location': 2.78, 'slope': 1.21}
    """

    def __init__(
        self,
        endog: Any,
        stimulus: Any,
        sigmoid: str = "logistic",
        location: Any = "1",
        slope: Any = "1",
        guess: Any = 0,
        lapse: Any = 0,
        symmetric: bool = False,
        *,
        total: Any = None,
        success: Any = None,
    ) -> None:
        estimated = self._specify(sigmoid, (location, slope, guess, lapse), symmetric)
        rows = Rows.from_arrays(endog, stimulus, total=total, success=success)
        if len(rows.columns) > 1:
            raise ValueError("stimulus must be one column. Pass conditions as location= or slope=.")
        self.study: Study | None = None
        self.formula: str | None = None
        self.designs: dict[str, Design] = {}
        self.random_terms: dict[str, tuple[RandomTerm, ...]] = {}
        self.stimulus_name = "stimulus" if rows.columns[0] in ("x1", "const") else rows.columns[0]
        self.row_labels, self.dropped = rows.labels, rows.dropped
        built: dict[int, Matrix] = {}  # location and slope often have the same matrix
        for name, given in estimated.items():
            if id(given) not in built:
                built[id(given)] = specification.model_matrix(name, given, endog, rows.kept)
        matrices = {name: built[id(given)] for name, given in estimated.items()}
        alike = group_rows((matrix.codes for matrix in built.values()), len(rows.labels))
        conditions = alike, pd.RangeIndex(len(alike.first), name="condition")
        self._take(rows.correct, rows.wrong, rows.exog[:, 0], matrices, conditions)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        sigmoid: str = "logistic",
        location: float | str = "1",
        slope: float | str = "1",
        guess: float | str = 0,
        lapse: float | str = 0,
        symmetric: bool = False,
        *,
        total: Any = None,
        success: Any = None,
        names: Mapping[str, Any] | None = None,
    ) -> Psychometric:
        """The same as `psychometric`. The formulas may use `names`, by default the caller's."""
        names = caller_names() if names is None else names
        model = cls.__new__(cls)
        estimated = model._specify(sigmoid, (location, slope, guess, lapse), symmetric)
        model.formula, model.stimulus_name = formula, specification.stimulus_term(formula)
        split = {name: split_random_terms(side) for name, side in estimated.items()}
        model.random_terms = {name: random for name, (_, random) in split.items() if random}
        sides = [side for side, _ in split.values()]
        groups: list[str] = []
        for random in model.random_terms.values():
            sides += [term.effects for term in random]
            groups += [factor for term in random for factor in term.factors]
        study, correct, wrong = binomial_study(
            formula, data, names, total=total, success=success, formulas=sides, columns=groups
        )
        model.study, model.row_labels, model.dropped = study, study.frame.index, study.dropped
        stimulus = specification.stimulus_values(study, model.stimulus_name)
        distinct = {side for side, _ in split.values()}
        built = {side: study.design(side, correct + wrong) for side in distinct}
        model.designs = {name: built[side] for name, (side, _) in split.items()}
        matrices = {
            name: Matrix(design.cells, design.groups.codes, design.columns)
            for name, design in model.designs.items()
        }
        conditions = specification.find_conditions(model.designs, study.frame)
        model._take(correct, wrong, stimulus, matrices, conditions)
        return model

    def _specify(self, sigmoid: str, arguments: tuple[Any, ...], symmetric: bool) -> dict[str, Any]:
        self.sigmoid, self.symmetric = get_sigmoid(sigmoid), bool(symmetric)
        self.fixed, estimated = specification.split_fixed(self.sigmoid, arguments, self.symmetric)
        return estimated

    def _take(
        self,
        correct: Array,
        wrong: Array,
        stimulus: Array,
        matrices: Mapping[str, Matrix],
        conditions: tuple[Groups, pd.Index],
    ) -> None:
        self.sigmoid.check_levels(repr(self.stimulus_name), stimulus)
        self.correct, self.wrong, self.stimulus = correct, wrong, stimulus
        self._matrices = matrices
        self.exog_names = {
            name: specification.coefficient_names(name, matrix.columns)
            for name, matrix in matrices.items()
        }
        self.condition_rows, self.conditions = conditions
        # Conditions that no formula tells apart are one curve.
        examples = self.condition_rows.first
        curves = group_rows((matrix.codes[examples] for matrix in matrices.values()), len(examples))
        self.condition_curves = curves.codes
        self.levels = Levels(
            positions(self.sigmoid, stimulus),
            curves.codes[self.condition_rows.codes],
            correct + wrong,
        )
        given = self.fixed | {
            name: matrix._replace(codes=matrix.codes[examples[curves.first]])
            for name, matrix in matrices.items()
        }
        parameters = [given.get(name, 0.0) for name in PARAMETERS]
        self.layout = Layout.of(
            self.sigmoid, self.levels, parameters, self.symmetric and "lapse" in matrices
        )

    @cached_property
    def stimulus_design(self) -> Design | None:
        """With a formula, what turns new rows into stimulus levels."""
        return None if self.study is None else self.study.design(f"0 + {self.stimulus_name}")

    @property
    def exog(self) -> dict[str, Array]:
        return {name: matrix.expanded() for name, matrix in self._matrices.items()}

    def fit(
        self, *, small_sample: bool = True, maxiter: int = MAX_ITERATIONS
    ) -> PsychometricResults:
        """Find the global maximum of the likelihood; no starting values are needed.

        Parameters
        ----------
        small_sample : bool
            Widen likelihood intervals, and temper likelihood-ratio tests, for curves with too
            few trials for the χ² distribution to hold. Estimates are not affected.
        maxiter : int
            The most Newton steps from any start.

        Returns
        -------
        PsychometricResults
        """
        check_design(self)
        success = self.levels.rows.sum(self.correct)[None]
        linked = Linked(self.sigmoid, self.levels, self.layout, success)
        maximum = highest_maximum(linked, check_integer("maxiter", maxiter))
        results = self.results_at(self.correct, maximum, small_sample)
        warn_unless(results.converged)
        if results.steps.any():
            warnings.warn(results.boundary_note(), UserWarning, stacklevel=2)
        return results

    def maximise_each(self, success: Array) -> Maxima:
        """The maximum, in `layout`'s parameters, for each row of successes at the `levels`."""
        size = max(1, _NUMBERS_A_BATCH // (success.shape[1] + self.layout.lower.size**2))
        parts = [
            highest_maxima(Linked(self.sigmoid, self.levels, self.layout, part))
            for part in np.split(success, range(size, len(success), size))
        ]
        return Maxima(*map(np.concatenate, zip(*parts, strict=True)))

    def results_at(
        self, correct: Array, maximum: Maximum, small_sample: bool
    ) -> PsychometricResults:
        """The results for these numbers correct, given their maximum."""
        model = copy.copy(self)
        model.correct, model.wrong = correct, self.correct + self.wrong - correct
        layout, point = self.layout.around(maximum.point, self.levels)
        likelihood = Linked(self.sigmoid, self.levels, layout, self.levels.rows.sum(correct)[None])
        boundary, steps, flat = diagnose(likelihood, point)
        if flat.any():
            raise ValueError(
                f"The data cannot identify the curve{self.describe(flat)}: the responses do not "
                "change with the stimulus between the guess rate and the top. Test a wider range "
                "of levels, check guess= and lapse=, or leave such conditions out."
            )
        solution = CurveSolution(
            [name for names in self.exog_names.values() for name in names],
            layout.coordinates,
            maximum._replace(point=point),
            likelihood,
            boundary,
            parts={name: Part(design, self.columns(name)) for name, design in self.designs.items()},
            assumptions={"sigmoid": self.sigmoid.name, "stimulus levels": np.sort(self.stimulus)}
            | {f"fixed {name}": value for name, value in self.fixed.items()},
            bartlett=SmallSample.at(layout, point) if small_sample else None,
            responses=np.column_stack([model.correct, model.wrong]),
        )
        return PsychometricResults(model, solution, steps[self.condition_curves])

    def columns(self, parameter: str) -> slice:
        """Where an estimated parameter's coefficients lie among all of them."""
        sizes = [len(names) for names in self.exog_names.values()]
        place = list(self.exog_names).index(parameter)
        return slice(sum(sizes[:place]), sum(sizes[: place + 1]))

    def describe(self, curves: Array) -> str:
        """Words that name the conditions of these curves, if there are several."""
        if len(self.conditions) == 1:
            return ""
        chosen = self.conditions[curves[self.condition_curves]]
        return f" for {', '.join(map(str, chosen.names))} = {listing(chosen.tolist())}"

    def new_rows(self, exog: Any) -> tuple[pd.DataFrame, Array, dict[str, Matrix]]:
        """Rows to predict for, as a table, their stimulus levels and their model matrices."""
        design = self.stimulus_design
        if not isinstance(exog, pd.DataFrame | dict):
            exog = pd.Series(exog).to_frame("stimulus" if design is None else design.variables[0])
        if design is not None:
            table = as_frame(exog)
            built = {
                one: specification.new_matrix(one, table) for one in set(self.designs.values())
            }
            matrices = {name: built[one] for name, one in self.designs.items()}
            return table, design.transform(table)[:, 0], matrices
        if "stimulus" not in exog:
            raise ValueError("Pass the new rows' levels under the key 'stimulus'.")
        stimulus, matrices = np.array(exog["stimulus"], dtype=float, ndmin=1), {}
        for name, (cells, _, columns) in self._matrices.items():
            if name not in exog and len(cells) > 1:
                raise ValueError(f"Pass the new rows' model matrix too, under the key {name!r}.")
            matrix = as_matrix(name, exog.get(name, cells), columns)
            if len(matrix) not in (1, stimulus.size):
                raise ValueError(f"{name} needs one row, or one for each stimulus level.")
            matrices[name] = Matrix(matrix, np.arange(stimulus.size) % len(matrix), columns)
        return pd.DataFrame(index=getattr(exog, "index", range(stimulus.size))), stimulus, matrices


def psychometric(
    formula: str,
    data: Any,
    sigmoid: str = "logistic",
    location: float | str = "1",
    slope: float | str = "1",
    guess: float | str = 0,
    lapse: float | str = 0,
    symmetric: bool = False,
    *,
    total: Any = None,
    success: Any = None,
) -> Psychometric:
    """Psychometric curves: p = guess + (1 − guess − lapse) × F(stimulus; location, slope).

    Parameters
    ----------
    formula : str
        The response and the stimulus, as in ``"correct + wrong ~ contrast"`` or
        ``"response ~ np.log10(contrast)"``.
    data : DataFrame
        Counts, or a row a trial.
    sigmoid : str
        "logistic", "normal", "weibull", "quick", "gumbel", "logquick" or "hyperbolic_secant".
    location, slope, guess, lapse : float or str
        A number fixes the parameter. A formula's right-hand side estimates it: ``"1"`` for
        one value, ``"C(condition)"`` for one a condition, ``"C(condition, tg.Helmert)"`` for
        contrasts. Random terms, such as ``"1 + (1 | observer)"``, need ``.sample()``.
    symmetric : bool
        Tie the guess to the lapse.
    total : str, optional
        The column of trials, if the response is one column of counts.
    success : optional
        The answer that counts as a success, if it is not a usual word for one.

    Returns
    -------
    Psychometric
        Call its ``fit()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> data = {"x": [1, 2, 3, 4, 5], "correct": [21, 24, 31, 37, 39], "wrong": [19, 16, 9, 3, 1]}
    >>> fit = tg.psychometric("correct + wrong ~ x", data, guess=0.5, lapse=0.01).fit()
    >>> fit.threshold(0.75).round(2).to_dict("records")
    [{'threshold': 2.87, 'se': 0.26, 'lower': 2.29, 'upper': 3.4}]
    """
    parameters = location, slope, guess, lapse, symmetric
    return Psychometric.from_formula(
        formula, data, sigmoid, *parameters, total=total, success=success, names=caller_names()
    )
