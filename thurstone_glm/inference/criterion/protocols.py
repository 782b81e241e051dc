"""The four protocols' entrances, each for counts or for a formula and a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_counts
from thurstone_glm.design.terms import caller_names
from thurstone_glm.inference.criterion.result import CriterionResult
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.ordinal import rules
from thurstone_glm.models.ordinal.answers import counts_in_order
from thurstone_glm.models.ordinal.formula import from_formula
from thurstone_glm.models.ordinal.model import OrdinalModel


class _Options(NamedTuple):
    """How counts are to be tested."""

    test: str = "difference"
    dprime0: float | None = None
    statistic: str | None = None
    conf_int: float = 0.95
    alpha: float = 0.05
    alternative: str = "two-sided"  # for 2-AC; the others' tests are one-sided


def samediff(
    same_on_same: Any = None,
    different_on_same: Any = None,
    same_on_different: Any = None,
    different_on_different: Any = None,
    *,
    test: str = "difference",
    dprime0: float | None = None,
    statistic: str | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    formula: str | None = None,
    data: Any = None,
    reference: Any = None,
    criteria: Any = None,
    categories: Any = None,
) -> Any:
    """The same-different test: ``samediff(four counts)`` or ``samediff(formula, data)``.

    A judge says "same" when the difference between two samples is smaller than τ.

    Parameters
    ----------
    same_on_same, different_on_same, same_on_different, different_on_different : int
        The answers "same" and "different", to same pairs and then to different pairs.
    test : {"difference", "similarity"}
        Whether to show that d′ is above `dprime0`, or below it. Both are one-sided.
    dprime0 : float, optional
        The limit; 0 by default for a difference test.
    statistic : str, optional
        By default "corrected": the likelihood root, made smaller in sparse tables so that it
        keeps its level. Or "likelihood", as in sensR, "pearson" or "wald"; and against d′ = 0,
        "williams", "wilcoxon", "exact" or "mid-p". The limits are those of "corrected" and
        "wald", and otherwise the likelihood's.
    conf_int, alpha : float
        The levels of the two-sided interval and of the verdict.
    formula, data
        d′ as a patsy formula over a table. The response is ``same + different`` counts, one
        column of answers, or all four counts in the order above.
    reference : level, list or dict, optional
        The same pairs, as ``"AA"``, ``["AA", "BB"]`` or ``{"pair": "AA"}``. By default, the
        rows in which a column says "same". The right-hand side describes the other rows only.
    criteria : str or list of str, optional
        Columns whose levels have thresholds of their own. By default all rows share them.
    categories : list, optional
        The answers in one column, lowest first, unless they are numbers, an ordered
        Categorical or the usual words.

    Returns
    -------
    CriterionResult or OrdinalModel
        For counts, ``dprime``, ``se``, ``lower``, ``upper``, ``pvalue`` and ``tau``; it prints
        its verdict. For a formula, the model; call its ``fit()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.samediff(8, 5, 4, 9)
    >>> print(f"{result.dprime:.3f} {result.tau:.3f} {result.pvalue:.4f}")
    1.885 1.230 0.0682
    """
    given = {
        "same_on_same": same_on_same,
        "different_on_same": different_on_same,
        "same_on_different": same_on_different,
        "different_on_different": different_on_different,
    }
    testing = _Options(test, dprime0, statistic, conf_int, alpha)
    table = {"reference": reference, "criteria": criteria, "categories": categories}
    if model := _model(rules.SAME_DIFFERENT, given, formula, data, table, testing):
        return model
    counts = _numbers(given)
    return _result(rules.SAME_DIFFERENT, [counts[:2], counts[2:]], ["same", "different"], testing)


def dod(
    same: Any = None,
    different: Any = None,
    *,
    test: str = "difference",
    dprime0: float | None = None,
    statistic: str | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    formula: str | None = None,
    data: Any = None,
    reference: Any = None,
    criteria: Any = None,
    categories: Any = None,
) -> Any:
    """The degree-of-difference test: ``dod(same, different)`` or ``dod(formula, data)``.

    It is the same-different test with several ordered thresholds.

    Parameters
    ----------
    same, different : array_like
        The counts of each rating, from most alike to most different, for the same pairs and
        for the different pairs.
    test, dprime0, statistic, conf_int, alpha, formula, data, reference, criteria, categories
        As for `samediff`. The response is a count for each rating, or one column of ratings.

    Returns
    -------
    CriterionResult or OrdinalModel
        As for `samediff`; ``tau`` is an array.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.dod([40, 31, 23, 26], [35, 19, 29, 37])
    >>> print(f"{result.dprime:.3f} {result.pvalue:.4f}", result.tau.round(2))
    0.975 0.0302 [0.64 1.12 1.77]
    """
    given = {"same": same, "different": different}
    testing = _Options(test, dprime0, statistic, conf_int, alpha)
    table = {"reference": reference, "criteria": criteria, "categories": categories}
    if model := _model(rules.DEGREE_OF_DIFFERENCE, given, formula, data, table, testing):
        return model
    return _result(
        rules.DEGREE_OF_DIFFERENCE, *_ratings(rules.DEGREE_OF_DIFFERENCE, given), testing
    )


def twoac(
    counts: Any = None,
    data: Any = None,
    *,
    test: str = "difference",
    dprime0: float | None = None,
    alternative: str = "two-sided",
    statistic: str | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    formula: str | None = None,
    criteria: Any = None,
    categories: Any = None,
) -> Any:
    """The 2-AC test, 2-AFC with "no difference": ``twoac(counts)`` or ``twoac(formula, data)``.

    d′ is signed, and above 0 when B is preferred.

    Parameters
    ----------
    counts : array_like
        The answers "prefer A", "no difference" and "prefer B".
    alternative : {"two-sided", "greater", "less"}
        A two-sided similarity test shows that ``abs(dprime) < dprime0``.
    statistic : str, optional
        As for `samediff`, without "wilcoxon"; "exact" and "mid-p" are the sign test.
    test, dprime0, conf_int, alpha, formula, data, criteria, categories
        As for `samediff`. The response is three counts in that order, or one column of answers.

    Returns
    -------
    CriterionResult or OrdinalModel
        As for `samediff`.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.twoac([2, 2, 6])
    >>> print(f"{result.dprime:.3f} ({result.lower:.3f}, {result.upper:.3f}) {result.pvalue:.3f}")
    0.774 (-0.327, 1.869) 0.180
    """
    testing = _Options(test, dprime0, statistic, conf_int, alpha, alternative)
    table = {"criteria": criteria, "categories": categories}
    if model := _model(rules.TWO_AC, {"counts": counts}, formula, data, table, testing):
        return model
    if np.shape(counts) != (3,):
        raise ValueError("counts needs three numbers: prefer A, no difference and prefer B.")
    answers = ["prefer A", "no difference", "prefer B"]
    return _result(
        rules.TWO_AC, [counts_in_order(rules.TWO_AC, "counts", counts)], answers, testing
    )


def anota(
    hits: Any = None,
    n_a: Any = None,
    false_alarms: Any = None,
    n_not_a: Any = None,
    *,
    variance: str = "equal",
    test: str = "difference",
    dprime0: float | None = None,
    statistic: str | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    formula: str | None = None,
    data: Any = None,
    reference: Any = None,
    criteria: Any = None,
    categories: Any = None,
) -> Any:
    """A-not-A, from four counts, from sureness ratings, or as ``anota(formula, data)``.

    Parameters
    ----------
    hits, false_alarms : int or array_like
        The answers "A" to A samples and to not-A samples. For ratings, the count of each, from
        "surely not A" to "surely A"; the totals are then left out.
    n_a, n_not_a : int
        How many of each sample were served.
    variance : {"equal", "unequal"}
        With ratings, whether the samples' standard deviations may differ. d′ is in units of the
        reference's (not-A), and ``scale`` is the ratio.
    statistic : str, optional
        As for `samediff`. Four counts are tested for a difference by Fisher's exact test.
    reference : level, list or dict, optional
        The sample from which d′ is measured towards higher ratings, as ``{"product": "A"}``
        or ``"A"``. By default, the rows in which a column says "ref" or "reference".
    criteria : str or list of str, optional
        As for `samediff`. Terms under which the reference was served too, such as the day,
        also shift the thresholds, as in a cumulative probit model; ``[]`` turns that off.
    test, dprime0, conf_int, alpha, formula, data, categories
        As for `samediff`. The response is a count for each answer, lowest first, or one column.

    Returns
    -------
    CriterionResult or OrdinalModel
        As for `samediff`, with the bias ``criterion``. Fits have ``roc()``, ``auc()`` and
        ``r_index()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.anota(58, 100, 43, 100)
    >>> print(f"{result.dprime:.4f} {result.se:.4f} {result.pvalue:.4f}")
    0.3783 0.1784 0.0237
    >>> ratings = tg.anota(hits=[10, 20, 30, 40], false_alarms=[35, 30, 25, 10])
    >>> print(f"{ratings.dprime:.3f} {ratings.r_index()['estimate'].item():.3f}")
    0.945 0.730
    """
    unequal = check_choice("variance", variance, ("equal", "unequal")) == "unequal"
    given = {"hits": hits, "n_a": n_a, "false_alarms": false_alarms, "n_not_a": n_not_a}
    testing = _Options(test, dprime0, statistic, conf_int, alpha)
    table = {"reference": reference, "criteria": criteria, "categories": categories}
    if model := _model(rules.A_NOT_A, given, formula, data, table, testing, unequal):
        return model
    if n_not_a is None and np.ndim(hits) and (n_a is None) != (false_alarms is None):
        ratings = {"false_alarms": false_alarms if n_a is None else n_a, "hits": hits}
        return _result(rules.A_NOT_A, *_ratings(rules.A_NOT_A, ratings), testing, unequal)
    hits, n_a, false_alarms, n_not_a = _numbers(given)
    if hits > n_a or false_alarms > n_not_a:
        part, whole = list(given)[:2] if hits > n_a else list(given)[2:]
        raise ValueError(f"{part} is more than {whole}: {given[part]} of {given[whole]}.")
    counts = [[n_not_a - false_alarms, false_alarms], [n_a - hits, hits]]
    return _result(rules.A_NOT_A, counts, ["not A", "A"], testing, unequal)


def _model(
    rule: rules.Rule,
    given: Mapping[str, Any],
    formula: str | None,
    data: Any,
    table: Mapping[str, Any],
    testing: _Options,
    unequal: bool = False,
) -> OrdinalModel | None:
    """The model, if the call has a formula; options of the other kind of call are refused."""
    positional = [value for value in given.values() if value is not None]
    if formula is None and positional and isinstance(positional[0], str):
        formula = positional.pop(0)
        data = positional.pop(0) if data is None and positional else data
    if formula is None:
        for name, value in {"data": data, **table}.items():
            if value is not None:
                raise ValueError(
                    f"{name} goes with a formula, not with counts; see {rule.name}'s help."
                )
        return None
    if positional:
        raise ValueError("After the formula and the data, give options by name.")
    for name, value in testing._asdict().items():
        if value != _Options._field_defaults[name]:
            raise ValueError(
                f"{name}= goes with counts. With a formula, fit the model and then use "
                "tg.dprimes or tg.estimable."
            )
    return from_formula(rule, formula, data, caller_names(1), unequal=unequal, **table)


def _numbers(given: Mapping[str, Any]) -> list[float]:
    for name, value in given.items():
        if not isinstance(value, int) and (value is None or np.ndim(value)):
            raise ValueError(f"Give one count for each of {', '.join(given)}; {name} is {value!r}.")
    return [float(check_counts(name, value)) for name, value in given.items()]


def _ratings(rule: rules.Rule, given: Mapping[str, Any]) -> tuple[list[list[float]], list[int]]:
    shapes = [np.shape(value) for value in given.values()]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1 or shapes[0][0] < 2:
        raise ValueError(
            f"{' and '.join(given)} each need a count for every rating, at least two and equally "
            f"many, but have the shapes {shapes[0]} and {shapes[1]}."
        )
    counts = [counts_in_order(rule, name, value) for name, value in given.items()]
    indexes = [value.index for value in given.values() if isinstance(value, pd.Series)]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
        raise ValueError(f"{' and '.join(given)} are indexed by different ratings; align them.")
    return counts, list(range(1, shapes[0][0] + 1))


def _result(
    rule: rules.Rule,
    counts: list[list[float]],
    categories: list[Any],
    options: _Options,
    unequal: bool = False,
) -> CriterionResult:
    test, dprime0, statistic, conf_int, alpha, sides = options
    hypothesis = Hypothesis.of(test, dprime0, alpha, rule.folded, sides if rule.mirrored else None)
    return CriterionResult(
        rule,
        counts,
        categories,
        hypothesis,
        statistic=statistic,
        conf_int=conf_int,
        unequal=unequal,
    )
