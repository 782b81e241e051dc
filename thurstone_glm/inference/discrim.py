"""The analysis of one discrimination test, or of many at once.

One test needs no pandas, which would take longer to load than all the rest of the command.
"""

from __future__ import annotations  # lets inspect read signatures without the lazy imports

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from thurstone_glm import links
from thurstone_glm._checks import check_choice, check_counts, check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference import binomial
from thurstone_glm.inference.hypothesis import one_side_only
from thurstone_glm.links import Protocol, Task
from thurstone_glm.links.scales import check_aligned

if TYPE_CHECKING:
    import pandas

_FIGURES = ("estimate", "se", "lower", "upper")
COLUMNS = (
    "correct", "total", "dprime", "se", "lower", "upper", "pc", "pd", "pvalue", "critical",
    "significant",
)  # fmt: skip


class Printout(str):
    """Text that a console or a notebook shows as it would be printed."""

    __repr__ = str.__str__


@dataclass(frozen=True, eq=False, repr=False)
class DiscrimResult:
    """The result of `discrim`. Figures are numbers for one test, and arrays for several.

    Attributes
    ----------
    dprime, se, lower, upper
        d′, its standard error and its two-sided confidence limits. The standard error is NaN
        on the chance floor and where d′ is infinite.
    pc, pd
        The estimated probability of a correct answer, and the proportion of discriminators.
    pvalue
        One-sided.
    critical
        The least correct answers that show a difference, or the most that show similarity.
        If no count would, it is ``total + 1`` or −1.
    significant
        Whether `pvalue` is at most `alpha`. For similarity that shows d′ to be below the limit;
        where d′ has a sign, the verdict also says whether it may be as far below 0.
    correct, total, pc0, test, statistic, alpha, conf_int, index
        What was tested, and how.
    """

    correct: Any
    total: Any
    pc0: Any
    dprime: Any
    se: Any
    lower: Any
    upper: Any
    pc: Any
    pd: Any
    pvalue: Any
    critical: Any
    significant: Any
    _task: Task
    test: str
    statistic: str
    alpha: float
    conf_int: float
    index: pandas.Index | None

    @property
    def link(self) -> links.ThurstoneLink:
        """The protocol's link."""
        return links.link(self._task)

    def to_frame(self) -> pandas.DataFrame:
        """The figures, a row a test."""
        import pandas

        columns = {name: np.ravel(getattr(self, name)) for name in COLUMNS}
        return pandas.DataFrame(columns, index=self.index)

    def scales(self) -> pandas.DataFrame:
        """The estimate, standard error and limits of one test as pc, pd and d′."""
        import pandas

        if np.ndim(self.total):
            raise ValueError("scales() describes one test. For several, use to_frame().")
        return pandas.DataFrame.from_dict(self._scales(), orient="index", columns=_FIGURES)

    def _scales(self) -> dict[str, list[float]]:
        limits = [self.lower, self.upper]
        se_pc = self.se * self._task.inverse_deriv(self.dprime)
        return {
            "pc": [self.pc, se_pc, *self._task.inverse(limits)],
            "pd": [self.pd, se_pc / (1 - self._task.chance), *self._task.discriminators(limits)],
            "dprime": [self.dprime, self.se, *limits],
        }

    @property
    def verdict(self) -> str:
        """The conclusion in words, with the critical count."""
        level = f"at the {100 * self.alpha:g}% level"
        doubtful = np.count_nonzero(self._may_be_reversed())
        if np.ndim(self.total):
            shown = f"{np.sum(self.significant)} of {np.size(self.total)} tests show"
            if doubtful:
                return (
                    f"{shown} that d′ is below the limit {level}, but in {doubtful} of them it "
                    "may be beyond that limit in the other direction."
                )
            return f"{shown} {'a ' * (self.test == 'difference')}{self.test} {level}."
        limit = f"d′ = {self._task(self.pc0):.4g}"
        if self.test == "similarity":
            claim, bound = f"similar (closer than {limit})", "at most"
        else:
            beyond = "" if self.pc0 == self._task.chance else f" (beyond {limit})"
            claim, bound = f"different{beyond}", "at least"
        finding = "are" if self.significant else "were not shown to be"
        if 0 <= self.critical <= self.total:
            need = f"The critical count is {self.critical}: {bound} that many must be correct."
        else:
            need = f"There is no critical count: with only {self.total}, no result could show it."
        p = f"= {self.pvalue:.4g}" if self.pvalue > 0 else "< 1e-300"
        if doubtful:
            return f"{one_side_only(float(self._task(self.pc0)), level, p)}\n{need}"
        unlikely = binomial.far_below_chance(self.correct, self.total, self._task.chance)
        doubt = binomial.DOUBT if unlikely and not self._task.signed else ""
        return f"The products {finding} {claim} {level} (p {p}).{doubt}\n{need}"

    def _may_be_reversed(self) -> Any:
        """Which significant tests of similarity leave open a d′ as far below 0 as the limit."""
        if self.test != "similarity" or not self._task.signed:
            return False
        mirrored = self._task.inverse(-self._task(self.pc0))
        pvalue = binomial.pvalue(self.correct, self.total, mirrored, "difference", self.statistic)
        return self.significant & (pvalue > self.alpha * binomial.ROUNDING)

    def summary(self) -> Printout:
        """The estimates and the verdict, as text."""
        if np.ndim(self.total):
            table = self.to_frame().to_string(float_format="{:.4g}".format, max_rows=20)
        else:
            rows = {name: [f"{x:.4g}" for x in row] for name, row in self._scales().items()}
            table = "\n".join(
                name.ljust(6) + "".join(f" {cell.replace('nan', 'NaN'):>9}" for cell in cells)
                for name, cells in {"": _FIGURES, **rows}.items()
            )
        return Printout(f"{self._heading()}\n\n{table}\n\n{self.verdict}")

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        frame = self.to_frame() if np.ndim(self.total) else self.scales()
        table = frame.to_html(float_format="{:.4g}".format, max_rows=20)
        return f"<p>{html.escape(self._heading())}</p>{table}<p>{html.escape(self.verdict)}</p>"

    def _heading(self) -> str:
        counts = "" if np.ndim(self.total) else f": {self.correct} correct of {self.total}"
        return (
            f"{self.test.capitalize()} test, {self._task.name} protocol{counts}\n"
            f"One-sided {self.statistic} test; two-sided {100 * self.conf_int:g}% limits"
        )


def discrim(
    correct: ArrayLike,
    total: ArrayLike,
    protocol: Protocol,
    *,
    statistic: str = "exact",
    test: str = "difference",
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    signed: bool | None = None,
) -> DiscrimResult:
    """Estimate d′ from a count of correct answers, and test for difference or similarity.

    Parameters
    ----------
    correct, total : int or array_like
        The numbers of correct answers and of trials. They broadcast, with the limit.
    protocol : str or ThurstoneLink
        The protocol.
    statistic : {"exact", "likelihood", "score", "wald"}
        The test, and its interval for pc, whose limits are converted to d′. The exact interval
        is Clopper and Pearson's; the score interval is Wilson's, with no continuity correction.
    test : {"difference", "similarity"}
        Whether to show that d′ is above the limit, or below it.
    dprime0, pd0, pc0 : float or array_like, optional
        The limit, on one scale. For a difference test it is chance by default.
    conf_int : float
        The level of the two-sided interval.
    alpha : float
        The level of the one-sided test, for the verdict and the critical count.
    signed : bool, optional
        False floors a directional protocol's d′ at 0.

    Returns
    -------
    DiscrimResult
        It prints its verdict, and ``to_frame()`` gives a table.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.discrim(10, 15, "triangle")
    >>> round(result.dprime, 4), round(result.pvalue, 4), result.critical
    (2.3214, 0.0085, 9)
    """
    curve = binomial.check_task(protocol, signed)
    statistic = check_choice("statistic", statistic, binomial.STATISTICS)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    conf_int, alpha = check_probability("conf_int", conf_int), check_probability("alpha", alpha)
    k, n, null = binomial.broadcast(
        correct=check_counts("correct", correct),
        total=binomial.check_trials("total", total),
        limit=null,
    )
    if (k > n).any():
        first = np.flatnonzero(k > n)[0]
        place = f" at position {first}" if k.ndim else ""
        raise ValueError(
            f"correct is more than total{place}: {k.flat[first]:g} of {n.flat[first]:g}."
        )
    index = _labels(k.shape, correct, total) if k.ndim else None
    check_aligned(correct, total, dprime0, pd0, pc0)
    floor = 0.0 if curve.signed else curve.chance

    # The incomplete beta functions are the cost, and a batch repeats its counts and its plans.
    plans, plan = _distinct(n, null)
    results, result = _distinct(k, n)
    critical = binomial.critical(*plans, alpha, test, statistic, floor)[plan]
    lower, upper = curve(binomial.interval(*results, conf_int, statistic, floor))[:, result]
    pc = np.maximum(k / n, floor)
    dprime = curve.dprime(k, n)
    slope = np.where((pc > floor) & (pc < 1), curve.inverse_deriv(dprime), np.nan)
    figures = {
        "correct": k.astype(np.int64),
        "total": n.astype(np.int64),
        "pc0": null.copy(),
        "dprime": dprime,
        "se": np.sqrt(pc * (1 - pc) / n) / slope,
        "lower": lower,
        "upper": upper,
        "pc": pc,
        "pd": (pc - curve.chance) / (1 - curve.chance),
        "pvalue": binomial.pvalue(k, n, null, test, statistic, floor),
        "critical": critical.astype(np.int64),
        "significant": k >= critical if test == "difference" else k <= critical,
    }
    return DiscrimResult(
        **{name: value if k.ndim else value.item() for name, value in figures.items()},
        _task=curve,
        test=test,
        statistic=statistic,
        alpha=alpha,
        conf_int=conf_int,
        index=index,
    )


def _distinct(first: Array, second: Array) -> tuple[tuple[Array, Array], Array]:
    """The distinct pairs, and each element's place among them."""
    pairs, place = np.unique(np.ravel(first + 1j * second), return_inverse=True)
    return (pairs.real, pairs.imag), place.reshape(first.shape)


def _labels(shape: tuple[int, ...], *counts: Any) -> pandas.Index | None:
    """The labels of the counts, or the positions in an array of several axes."""
    import pandas

    indexes = [values.index for values in counts if isinstance(values, pandas.Series)]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
        raise ValueError("correct and total are Series with different indexes. Align them first.")
    for table in counts:
        if isinstance(table, pandas.DataFrame) and table.shape == shape:
            return pandas.MultiIndex.from_product([axis.to_flat_index() for axis in table.axes])
    if len(shape) > 1:
        return pandas.MultiIndex.from_product([range(size) for size in shape])
    return indexes[0] if indexes and indexes[0].shape == shape else None
