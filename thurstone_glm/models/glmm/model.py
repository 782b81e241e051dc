"""The model class and its formula interface."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_integer
from thurstone_glm._types import Array
from thurstone_glm.design.random_design import RandomDesign, number_levels
from thurstone_glm.design.random_effects import split_random_terms
from thurstone_glm.design.rows import Rows
from thurstone_glm.design.study import binomial_study
from thurstone_glm.design.terms import caller_names
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, warn_unless
from thurstone_glm.links import Protocol, link
from thurstone_glm.models.glmm.results import ThurstoneGLMMResults
from thurstone_glm.models.glmm.structure import Structure
from thurstone_glm.models.sampling import Sampling

METHODS = ("auto", "quadrature", "laplace", "pql")


class ThurstoneGLMM(Sampling):
    """A Thurstonian mixed model, from arrays. `glmm` builds one from a formula.

    Parameters
    ----------
    endog, exog, protocol
        The response, the fixed effects' model matrix and the test, as for `ThurstoneGLM`.
    groups : array_like, DataFrame or dict
        Each row's group, such as its judge. Several columns are several groupings, each with
        a random intercept; they are nested or crossed as their labels have it.
    exog_re : array_like, optional
        The columns whose effects vary over the first grouping, in place of its intercept.
    correlated : bool
        Whether the effects of those columns may be correlated.
    total, success, offset
        As for `glmm`, but given as values rather than columns' names.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> correct = [9, 4, 11, 6, 3, 8, 12, 5]
    >>> model = tg.ThurstoneGLMM(correct, [1] * 8, "triangle", groups=range(8), total=12)
    >>> model.fit().fe_params.round(2).tolist()
    [1.79]
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        protocol: Protocol,
        groups: Any,
        *,
        exog_re: Any = None,
        correlated: bool = True,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
    ) -> None:
        groupings, slopes = _columns(groups, "group"), _columns(exog_re, "z")
        if not groupings or np.isscalar(groups):
            raise ValueError(
                "groups must give each row's group, such as data['judge']. To name columns, "
                "use tg.glmm."
            )
        extras = {f"groups[{name!r}]": values for name, values in groupings.items()}
        extras |= {f"exog_re[{name!r}]": values for name, values in slopes.items()}
        rows = Rows.from_arrays(
            endog, exog, total=total, success=success, extras=extras | {"offset": offset}
        )
        ones = np.ones((len(rows.correct), 1))
        terms = [
            RandomDesign(*number_levels({name: rows.extras[key]}), ["Intercept"], ones)
            for name, key in zip(groupings, extras, strict=False)
        ]
        if slopes:
            matrix = np.column_stack([rows.extras[f"exog_re[{name!r}]"] for name in slopes])
            if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
                raise ValueError("exog_re must hold finite numbers. For text, use a formula.")
            terms[0] = terms[0]._replace(
                columns=list(slopes), matrix=matrix * 1.0, correlated=correlated
            )
        self._take(rows, terms, protocol, formula=None)

    def _take(
        self, rows: Rows, terms: Sequence[RandomDesign], protocol: Protocol, formula: str | None
    ) -> None:
        self.rows, self.terms, self.formula = rows, list(terms), formula
        self.protocol = link(protocol)
        self.design, self.dropped, self.row_labels = rows.design, rows.dropped, rows.labels
        self.structure = Structure.of(self.protocol, rows, terms)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        protocol: Protocol,
        *,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
        names: Mapping[str, Any] | None = None,
    ) -> ThurstoneGLMM:
        """The same as `glmm`. The formula may use `names`, by default those of the caller."""
        protocol = link(protocol)
        fixed, terms = split_random_terms(formula)
        if not terms:
            raise ValueError(
                f"The formula {formula!r} has no random term. Add one, such as '+ (1 | judge)', "
                "or use tg.glm."
            )
        study, correct, wrong = binomial_study(
            fixed,
            data,
            caller_names() if names is None else names,
            total=total,
            success=success,
            formulas=[term.effects for term in terms],
            columns=[name for term in terms for name in term.factors],
            extras={"offset": offset},
        )
        rows = Rows.of(study, correct, wrong, fixed, offset)
        model = cls.__new__(cls)
        model._take(rows, [RandomDesign.of(term, study) for term in terms], protocol, formula)
        return model

    def with_response(self, correct: Array) -> ThurstoneGLMM:
        """The same model with other numbers of correct answers."""
        model, rows = copy.copy(self), self.rows
        rows = rows._replace(correct=correct, wrong=rows.correct + rows.wrong - correct)
        model._take(rows, self.terms, self.protocol, self.formula)
        return model

    def fit(self, method: str = "auto", *, maxiter: int = MAX_ITERATIONS) -> ThurstoneGLMMResults:
        """Maximise the marginal likelihood.

        Parameters
        ----------
        method : {"auto", "quadrature", "laplace", "pql"}
            How the random effects are integrated out. "quadrature" serves up to four effects
            of nested groups, and 32 levels crossed with them. "laplace" serves any model, and is
            corrected for the floor unless the link is signed. "auto" chooses. "pql" is
            penalised quasi-likelihood as in R's MASS, for comparison with older work: it is
            biased, has no likelihood, and gives way to "auto" at chance or at 100%.
        maxiter : int
            The most steps from any start.

        Returns
        -------
        ThurstoneGLMMResults
        """
        results = ThurstoneGLMMResults(
            self, check_choice("method", method, METHODS), check_integer("maxiter", maxiter)
        )
        warn_unless(results.converged)
        return results


def _columns(values: Any, stem: str) -> dict[str, Any]:
    """The named columns of a vector, a matrix or a table."""
    if values is None:
        return {}
    if isinstance(values, pd.DataFrame | Mapping):
        return {str(name): column for name, column in values.items()}
    if np.ndim(values) == 2:
        return {f"{stem}{n}": column for n, column in enumerate(np.asarray(values).T, 1)}
    return {str(getattr(values, "name", None) or stem): values}


def glmm(
    formula: str,
    data: Any,
    protocol: Protocol,
    *,
    total: Any = None,
    success: Any = None,
    offset: Any = None,
) -> ThurstoneGLMM:
    """A Thurstonian model in which d′ varies between judges, sessions or other groups.

    Parameters
    ----------
    formula : str
        A formula as for `glm`, with random terms as in R's lme4: ``(1 | judge)``, correlated
        slopes ``(dose | judge)``, independent ones ``(dose || judge)``, nested groups
        ``(1 | panel/judge)`` or crossed ones ``(1 | judge) + (1 | batch)``.
    data : DataFrame
        Rows with missing values or no trials are left out, and listed in ``dropped``.
    protocol : str or link
        The discrimination test, such as ``"triangle"``.
    total, success, offset
        As for `glm`.

    Returns
    -------
    ThurstoneGLMM
        The model; call its ``fit()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> panel = {"judge": list("ABCDEFGH"), "correct": [9, 4, 11, 6, 3, 8, 12, 5]}
    >>> fit = tg.glmm("correct ~ 1 + (1 | judge)", panel, "triangle", total=12).fit()
    >>> fit.variance_components().round(2)
       group       term   sd  lower  upper
    0  judge  Intercept  2.3    0.8   9.72
    """
    return ThurstoneGLMM.from_formula(
        formula, data, protocol, total=total, success=success, offset=offset, names=caller_names()
    )
