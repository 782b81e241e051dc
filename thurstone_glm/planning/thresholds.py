"""The thresholds to plan with, and the probabilities of the answers that they give."""

import re
from collections.abc import Callable
from itertools import pairwise
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import rel_entr, xlogy

from thurstone_glm._checks import check_choice, check_integer, unknown
from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.ordinal import rules
from thurstone_glm.models.ordinal.criteria import Criteria
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.samples import REFERENCE, Samples

METHODS = ("equal", "power", "precision")
_RULES = {
    "samediff": rules.SAME_DIFFERENT,
    "samedifferent": rules.SAME_DIFFERENT,
    "dod": rules.DEGREE_OF_DIFFERENCE,
    "degreeofdifference": rules.DEGREE_OF_DIFFERENCE,
    "twoac": rules.TWO_AC,
    "2ac": rules.TWO_AC,
    "anota": rules.A_NOT_A,
}
_NUDGE = 1e-4
_LEAST_FOLDED = 0.02  # a folded d′ of 0 has no information, but its limit has best thresholds


def check_rule(protocol: Any) -> Rule:
    """The cut rule that a protocol's name stands for."""
    key = re.sub(r"[\s_\-–]", "", str(protocol)).casefold()
    if key not in _RULES:
        raise unknown("protocol with a criterion:", protocol, {r.name: r for r in _RULES.values()})
    return _RULES[key]


def studies_likelihood(rule: Rule, counts: Array) -> OrdinalLikelihood:
    """The likelihood of a batch of studies, (batch, samples, answers), with one d′ each."""
    cells = np.array([0] if rule.mirrored else [REFERENCE, 0])
    samples = Samples(counts, cells, *Criteria.shared(len(cells))[:2])
    return OrdinalLikelihood(rule, Predictor.identity(1), samples)


class Plan(NamedTuple):
    """The truth behind a planned study."""

    rule: Rule
    dprime: float
    cuts: Array

    @classmethod
    def of(
        cls, protocol: Any, dprime: Any, tau: Any, categories: Any, dprime0: float = 0.0
    ) -> Plan:
        """Check the arguments; `tau` may be thresholds or a method of choosing them."""
        rule = check_rule(protocol)
        _check_dprime(rule, "dprime", dprime)
        if tau is None or isinstance(tau, str):
            options = {"categories": categories, "method": tau or "equal", "dprime0": dprime0}
            return cls(rule, float(dprime), optimal_tau(protocol, dprime, **options))
        cuts = np.array(tau, dtype=float, ndmin=1)
        least = 0 if rule.folded or rule.mirrored else -np.inf
        rising = cuts.ndim == 1 and all(a <= b for a, b in pairwise([least, *cuts.tolist()]))
        if not (rising and np.isfinite(cuts).all()):
            raise ValueError(
                f"tau must be finite and rising{', from 0 up' * (least == 0)}: {tau!r}."
            )
        if rule.mirrored:
            cuts = np.concatenate([-cuts, cuts])
        if len(cuts) + 1 != _check_categories(rule, categories or rule.categories or len(cuts) + 1):
            raise ValueError(f"tau has the wrong number of thresholds for these answers: {tau!r}.")
        return cls(rule, float(dprime), cuts)

    @property
    def probabilities(self) -> Array:
        """Of each answer, (..., samples, answers), the reference first."""
        dprimes = np.array([self.dprime] if self.rule.mirrored else [0, self.dprime])
        return self.rule.probabilities(dprimes, self.cuts[..., None, :])


def answer_probabilities(
    protocol: str,
    *,
    dprime: float,
    tau: ArrayLike | str | None = None,
    categories: int | None = None,
) -> Array:
    """The probability of each answer in a protocol with a criterion.

    Parameters
    ----------
    protocol, dprime, tau, categories
        As for `criterion_power`, with one d′.

    Returns
    -------
    ndarray
        Laid out as the counts of `simulate_criterion`.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.answer_probabilities("twoac", dprime=0.7, tau=0.5).round(4).tolist()
    [0.1981, 0.2457, 0.5562]
    """
    plan = Plan.of(protocol, dprime, tau, categories)
    return plan.probabilities[0] if plan.rule.mirrored else plan.probabilities


def optimal_tau(
    protocol: str,
    dprime: float,
    *,
    categories: int | None = None,
    method: str = "equal",
    dprime0: float = 0.0,
) -> Array:
    """Thresholds for planning a study with equally many samples of each kind.

    Parameters
    ----------
    protocol : {"samediff", "dod", "anota"}
        The protocol.
    dprime : float
        The true d′.
    categories : int, optional
        The number of answers: by default 4 for "dod", and 2 for "anota".
    method : {"equal", "power", "precision"}
        Use all answers equally often; make the expected likelihood ratio against `dprime0`
        greatest; or make the standard error of d′ least. Judges choose their own thresholds,
        so the last two describe the best case.
    dprime0 : float
        The limit that is to be tested.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.optimal_tau("dod", 1, method="power").round(2).tolist()
    [1.24, 2.11, 3.1]
    """
    rule, method = check_rule(protocol), check_choice("method", method, METHODS)
    if rule.mirrored:
        raise ValueError("2-AC needs tau itself; 0.5 gives about a quarter of 'no difference'.")
    _check_dprime(rule, "dprime", dprime)
    _check_dprime(rule, "dprime0", dprime0)
    count = _check_categories(rule, categories)

    def excess(cut: float, share: float) -> float:
        return Plan(rule, dprime, np.array([cut])).probabilities[:, 0].mean() - share

    span = 0 if rule.folded else -abs(dprime) - 9, abs(dprime) + 12
    equal = np.array([brentq(excess, *span, args=(k / count,)) for k in range(1, count)])
    if method == "equal":
        return equal
    # As the two d′ meet, the likelihood ratio becomes the information.
    if method == "precision" or abs(dprime - dprime0) < _LEAST_FOLDED:
        dprime = max(dprime, _LEAST_FOLDED) if rule.folded else dprime
        return _best_cuts(lambda cuts: _information(Plan(rule, dprime, cuts)), rule, equal)
    return _best_cuts(lambda cuts: _divergence(Plan(rule, dprime, cuts), dprime0), rule, equal)


def _check_dprime(rule: Rule, name: str, value: Any) -> None:
    if not (isinstance(value, Real) and isfinite(value)) or (rule.folded and value < 0):
        raise ValueError(
            f"{name} must be one finite number{', 0 or more' * rule.folded}: {value!r}."
        )


def _check_categories(rule: Rule, categories: Any) -> int:
    if categories is None:
        return rule.categories or (4 if rule.folded else 2)
    if rule.categories not in (None, categories):
        raise ValueError(f"{rule.title} has {rule.categories} answers; leave categories out.")
    return check_integer("categories", categories, 2)


def _information(plan: Plan) -> Array:
    """On d′, with the thresholds estimated too, for each row of the plan's cuts."""
    steps = np.diff(plan.cuts, prepend=0)
    likelihood = studies_likelihood(plan.rule, plan.probabilities)
    with np.errstate(divide="ignore"):
        curvature = likelihood.evaluate(np.insert(steps, 0, plan.dprime, axis=1)).curvature
    # The ridge is for cuts that no answer falls near, which say nothing.
    return 1 / np.linalg.inv(curvature + 1e-14 * np.eye(curvature.shape[1]))[:, 0, 0]


def _divergence(plan: Plan, dprime0: float) -> Array:
    """The log likelihood ratio of the expected answers, for each row of the plan's cuts."""
    shares = plan.probabilities
    if not dprime0:
        return rel_entr(shares, shares.mean(axis=1, keepdims=True)).sum(axis=(1, 2))
    held = studies_likelihood(plan.rule, shares * 1e4).holding(dprime0)
    return xlogy(shares, shares).sum(axis=(1, 2)) - maximise(held, held.starts()).values / 1e4


class _LogMerit(Likelihood):
    """The log of a merit over the steps between cuts; central differences are one batch."""

    exact_curvature = False

    def __init__(self, merit: Callable[[Array], Array], rule: Rule, cuts: Array) -> None:
        self.merit, self.start = merit, np.diff(cuts, prepend=0)
        self.lower, self.upper = np.full((len(cuts), 2), [0.01, 10]).T
        self.lower[0], self.upper[0] = 0.01 if rule.folded else -np.inf, np.inf
        self.nudges = _NUDGE * np.vstack([0 * cuts, np.eye(len(cuts)), -np.eye(len(cuts))])

    def starts(self) -> Array:
        return self.start[None]

    def evaluate(self, points: Array) -> Evaluation:
        logs = np.log(self.merit((points + self.nudges).cumsum(axis=1)))
        slopes = np.subtract(*logs[1:].reshape(2, 1, -1)) / (2 * _NUDGE)
        to_cuts = np.tri(points.size)
        return Evaluation(logs[:1], slopes, (to_cuts.T @ to_cuts)[None] / (2 * points.size))


def _best_cuts(merit: Callable[[Array], Array], rule: Rule, start: Array) -> Array:
    objective = _LogMerit(merit, rule, start)
    return maximise(objective, objective.starts(), tolerance=1e-10).points[0].cumsum()
