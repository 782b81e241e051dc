"""Likelihood-ratio tests of a model's terms, and between nested fits."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from patsy import INTERCEPT, Term

from thurstone_glm._tables import text_index
from thurstone_glm._types import Array
from thurstone_glm.design.matrix import Design
from thurstone_glm.fitting.boundary import unseen_by
from thurstone_glm.fitting.cells import CellLikelihood
from thurstone_glm.fitting.maximise import warn_unless
from thurstone_glm.fitting.predictor import combine, orthonormalise
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import choose_method, frame, joint, wald_test
from thurstone_glm.inference.nested import compare_nested, describe_fit
from thurstone_glm.inference.solutions import own_results, solution_of

_COLUMNS = ("statistic", "df", "pvalue")


def anova(fit: Any, *larger: Any, method: str | None = None) -> pd.DataFrame:
    """Test each term of one fit, or compare nested fits.

    Parameters
    ----------
    fit : results
        Alone, each term is tested after all the others that do not contain it (type II).
    *larger : results
        Fits to the same rows. Each is tested against the next smaller one, and a variance
        or an overdispersion is tested on its boundary.
    method : {"likelihood", "wald"}, optional
        For the terms of one fit. As for `estimable`. A comparison is by likelihood, unless its
        larger fit has a robust covariance.

    Returns
    -------
    DataFrame
        ``statistic`` (the likelihood ratio; for Wald, χ² or with error df F), ``df`` and
        ``pvalue``, which includes the model's small-sample correction. A row is a term,
        or a comparison, labelled with the fits' terms and numbers of parameters. A comparison
        also has ``aic`` and ``bic`` of its larger fit, and ``aic_smaller`` and ``bic_smaller``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B"], "correct": [22, 8], "wrong": [8, 22]}
    >>> tg.anova(tg.glm("correct + wrong ~ product", study, "triangle").fit()).round(4)
             statistic  df  pvalue
    product    12.9645   1  0.0003
    """
    if not larger:
        solution = solution_of(fit)
        return _by_term(solution, choose_method(solution, method))
    if method not in (None, "likelihood"):
        raise ValueError(
            "Fits are compared by likelihood; for Wald use estimable(joint_test=True)."
        )
    fits = sorted(map(own_results, (fit, *larger)), key=lambda one: solution_of(one).size)
    tests = [compare_nested(*pair, method) for pair in pairwise(fits)]
    labels = [f"{large} against {small}" for small, large in pairwise(map(describe_fit, fits))]
    columns = {name: np.array([test[name] for test in tests]) for name in tests[0]}
    return frame(columns, text_index(labels))


def _by_term(solution: Solution, method: str) -> pd.DataFrame:
    if not solution.parts:
        raise ValueError("This fit has no formula, so no terms. Use anova(smaller, larger).")
    width, tests = len(solution.names), {}
    for parameter, part in solution.parts.items():
        design = part.design
        space = _Space(design)
        for term in design.info.terms:
            if not term.factors:
                continue
            absence = space.absence(design.containing(term), term)
            outer, inner, own = (part.embed(rows, width) for rows in absence)
            if not _can_vanish(solution, inner):
                continue
            label = term.name() if len(solution.parts) == 1 else f"{parameter}: {term.name()}"
            tests[label] = _test_term(solution, outer, inner, own, method)
    tests = {label: test for label, test in tests.items() if test["df"]}
    columns = {name: np.array([test[name] for test in tests.values()]) for name in _COLUMNS}
    return frame(columns, text_index(tests))


def _can_vanish(solution: Solution, rows: Array) -> bool:
    """Whether the constraints of the fit, if any, let these rows all be 0."""
    if solution.coordinates.shift.any():
        try:
            solution.independent(rows, np.zeros(len(rows)))
        except ValueError:
            return False
    return True


class _Space:
    """A design's cells, weighted by their trials, among which no coding has a say."""

    def __init__(self, design: Design) -> None:
        trials = np.bincount(design.groups.codes, design.weights)
        trials[trials == 0] = trials.max()  # a reference's cell has none of its own
        self.info, self.constant = design.info, np.sqrt(trials / trials.sum())
        self.cells = design.cells * self.constant[:, None]
        self.basis = self.cells @ orthonormalise(self.cells)[0]
        self.hides_constant = INTERCEPT not in self.info.terms and np.allclose(
            self.basis @ (self.constant @ self.basis), self.constant, 1e-7
        )

    def absence(self, holding: list[Term], term: Term) -> list[Array]:
        """Estimable rows that are 0 without `holding`, without `term` too, and the latter's own."""
        outer, inner = self._lost(holding), self._lost([*holding, term])
        own = inner @ unseen_by(outer.T @ inner)
        return [combine((self.basis @ lost).T, self.cells) for lost in (outer, inner, own)]

    def _lost(self, terms: list[Term]) -> Array:
        """The directions of `basis` that go with these terms.

        A constant that they span is kept, so that ``0 + a`` tests what ``a`` does.
        """
        if not terms:
            return np.empty((self.basis.shape[1], 0))
        columns = np.r_[tuple(self.info.term_slices[term] for term in terms)]
        kept = np.delete(self.cells, columns, axis=1)
        if self.hides_constant:
            kept = np.column_stack([kept, self.constant])
        return unseen_by((kept @ orthonormalise(kept)[0]).T @ self.basis)


def _test_term(
    solution: Solution, outer: Array, inner: Array, own: Array, method: str
) -> dict[str, Any]:
    """The test that `inner` is 0, given that `outer` is. `own` is what it adds to `outer`."""
    if method != "likelihood" and solution.likelihood is not None:
        method = "likelihood" if np.isnan(solution.standard_errors(inner)).any() else method
    (outer_cost, outer_rank), (inner_cost, inner_rank) = (
        _cost(solution, rows, method) for rows in (outer, inner)
    )
    chi_square, rank = inner_cost - outer_cost, inner_rank - outer_rank
    chi_square = chi_square if chi_square > 1e-9 else 0.0
    if method != "likelihood":
        return wald_test(chi_square, rank, solution.wald_df)
    pvalue = solution.ratio_pvalue(chi_square, rank, own)
    return {"statistic": chi_square, "df": rank, "pvalue": pvalue}


def _cost(solution: Solution, rows: Array, method: str) -> tuple[float, int]:
    """The χ² of holding these rows at 0, and its rank."""
    nulls = np.zeros(len(rows))
    if not len(rows):
        return 0.0, 0
    if method != "likelihood":
        test = joint(solution, rows, nulls, method, np.inf)
        return test["statistic"], test["df"]
    likelihood = solution.likelihood
    if (
        not isinstance(likelihood, CellLikelihood)
        or rows[:, len(likelihood.predictor.shift) :].any()
    ):
        return solution.joint_deviance(rows, nulls)
    # Without a term, cells that had a d′ each may share coefficients that take some below the
    # floor, so the smaller model is fitted afresh rather than profiled.
    smaller = likelihood.constrained(rows[:, : len(likelihood.predictor.shift)], nulls)
    maximum = smaller.pooled().fit()[0]
    warn_unless(maximum.converged, "A fit without a term")
    lost = 2 * (solution.maximum.value - maximum.value) / solution.dispersion
    return lost, likelihood.lower.size - smaller.lower.size
