"""A fitted model, reduced to what tests and intervals need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maxima, Maximum
from thurstone_glm.fitting.predictor import Predictor, combine
from thurstone_glm.fitting.pvalues import critical_value, ratio_pvalue
from thurstone_glm.fitting.restriction import Linear, Smooth
from thurstone_glm.fitting.search import runners_up

if TYPE_CHECKING:
    from thurstone_glm.design.matrix import Design
    from thurstone_glm.links import ThurstoneLink


class Part(NamedTuple):
    """A formula's right-hand side, and where its coefficients lie among the parameters."""

    design: Design
    columns: slice | Array

    @classmethod
    def of(cls, design: Design, names: list[str]) -> Part:
        """The part whose coefficients have the design's names among `names`."""
        position = {name: index for index, name in enumerate(names)}
        return cls(design, np.array([position[name] for name in design.columns]))

    def embed(self, rows: Array, width: int) -> Array:
        """Rows over the part's coefficients, as rows over all `width` parameters."""
        wide = np.zeros((len(rows), width))
        wide[:, self.columns] = rows
        return wide


class Coordinates(NamedTuple):
    """The reported parameters are ``to_params @ point + shift``."""

    to_params: Array
    shift: Array
    aliased: Array  # columns: changes of the parameters that change no fitted value

    @classmethod
    def of(cls, *blocks: Predictor | int) -> Coordinates:
        """Predictors' coefficients in turn; an integer is that many parameters as they are."""
        parts = [Predictor.identity(b) if isinstance(b, int) else b for b in blocks]
        if len(parts) == 1:
            return cls(parts[0].to_params, parts[0].shift, parts[0].aliased)
        return cls(
            block_diag(*(part.to_params for part in parts)),
            np.concatenate([part.shift for part in parts]),
            block_diag(*(part.aliased for part in parts)),
        )


@dataclass
class Solution:
    """Everything that contrasts, tests and intervals ask of a fit.

    The methods take `rows`: linear functions of the reported parameters, a row each.

    Attributes
    ----------
    names : list of str
        The reported parameters.
    coordinates : Coordinates
        How they follow from the working parameters.
    maximum : Maximum
        Its value leaves out binomial coefficients, so it is the same however rows are pooled.
    likelihood : Likelihood or None
        None where only Wald inference applies.
    boundary : Boundary or None
        Where the maximum lies at chance or at infinity.
    parts : mapping
        The formulas, by the parameter they describe, such as "dprime" or "location".
    link : ThurstoneLink or None
        The protocol, if the model has one.
    floored : bool
        Whether d′ = max(0, η).
    responses : ndarray or None
        The data's rows as counts, by which fits to different data are told apart.
    assumptions : mapping
        What else two fits must share to be nested, by the name that a message gives it.
    variances : int
        How many parameters are variances, and so are tested on their boundary.
    dispersion : float
        Scales the covariance and divides likelihood-ratio statistics.
    known_covariance : ndarray or None
        Of the working parameters, if it is not the inverse of the information.
    default_method : str
        "likelihood", "wald" or "posterior".
    wald_df : float
        The default degrees of freedom of Wald tests.
    small_sample : callable or None
        Gives, for `rows`, the number of independent units (such as judges) and the degrees
        of freedom left among them; infinite where large-sample theory holds. The signed
        root is then judged by the t distribution, as is exact for a normal linear model.
    bartlett : callable or None
        Gives, for hypotheses (batch, rank, size) over the working parameters, how many times
        too large their likelihood ratios run.
    draws : ndarray or None
        Posterior draws of the reported parameters, (draws, parameters).
    nonnegative : ndarray or None
        Of a posterior: its parameters are this matrix times values that the prior keeps above 0.
    """

    names: list[str]
    coordinates: Coordinates
    maximum: Maximum
    likelihood: Likelihood | None = None
    boundary: Boundary | None = None
    parts: Mapping[str, Part] = field(default_factory=dict)
    link: ThurstoneLink | None = None
    floored: bool = False
    responses: Array | None = None
    assumptions: Mapping[str, Any] = field(default_factory=dict)
    variances: int = 0
    dispersion: float = 1.0
    known_covariance: Array | None = None
    default_method: str = "likelihood"
    wald_df: float = np.inf
    small_sample: Callable[[Array], tuple[Array, Array]] | None = None
    bartlett: Callable[[Array], Array] | None = None
    draws: Array | None = None
    nonnegative: Array | None = None

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return self.maximum.point.size

    @property
    def linear(self) -> Solution:
        """The same fit, with contrasts of the coefficients as they are, not of floored cells."""
        return self

    @property
    def params(self) -> Array:
        """The reported parameters, finite even where an estimate is infinite."""
        return self.coordinates.to_params @ self.maximum.point + self.coordinates.shift

    @cached_property
    def undetermined(self) -> Array:
        """Orthonormal working directions that have no standard error."""
        point = self.maximum.point
        found = np.empty((point.size, 0)) if self.boundary is None else self.boundary.directions
        directions = np.zeros((point.size, found.shape[1]))
        directions[: len(found)] = found
        if self.likelihood is None:
            return directions
        on_bound = (point <= self.likelihood.lower) | (point >= self.likelihood.upper)
        on_bound &= ~directions.any(axis=1)
        units = np.arange(point.size)[:, None] == on_bound.nonzero()[0]
        return np.concatenate([directions, units], axis=1)

    @cached_property
    def covariance(self) -> Array:
        """Of the working parameters, with the undetermined directions held fixed."""
        if self.known_covariance is not None:
            return self.known_covariance
        assert self.likelihood is not None
        information = self.likelihood.information(self.maximum.point)
        root = inverse_root(information, self.undetermined)
        return self.dispersion * root @ root.T

    @cached_property
    def _runners_up(self) -> Maxima:
        assert self.likelihood is not None
        return runners_up(self.likelihood, self.maximum)

    def cov_params(self) -> Array:
        """Of the reported parameters; huge, not NaN, in the undetermined directions.

        That is the limit of the Wald variance, and it leaves the other contrasts usable.
        """
        to_params = self.coordinates.to_params
        vague = to_params @ self.undetermined
        return to_params @ self.covariance @ to_params.T + 1e8 * vague @ vague.T

    def working(self, rows: Array) -> Array:
        """The same functions, over the working parameters."""
        return combine(rows, self.coordinates.to_params)

    def estimable(self, rows: Array) -> Array:
        """Whether the design determines each function."""
        if not self.coordinates.aliased.size:
            return np.ones(len(rows), dtype=bool)
        return np.count_nonzero(combine(rows, self.coordinates.aliased, 1e-7), axis=1) == 0

    def estimates(self, rows: Array) -> Array:
        """The functions' values, which may be infinite."""
        working = self.working(rows)
        finite = combine(working, self.maximum.point) + rows @ self.coordinates.shift
        signs = np.zeros(len(rows)) if self.boundary is None else self.boundary.infinite(working)
        return np.where(signs == 0, finite, np.copysign(np.inf, signs))

    def standard_errors(self, rows: Array) -> Array:
        """Wald standard errors: NaN at chance, at infinity and where aliased."""
        working = self.working(rows)
        lacking = Boundary(self.undetermined).loadings(working).any(axis=1)
        return np.where(lacking | ~self.estimable(rows), np.nan, self._spread(working))

    def _spread(self, working: Array) -> Array:
        return np.sqrt(np.maximum(((working @ self.covariance) * working).sum(axis=1), 0))

    def _scales(self, working: Array) -> Array:
        """Rough standard errors that exist everywhere, to size the profiler's steps."""
        vague = 0.5 * np.linalg.norm(working @ self.undetermined, axis=1)
        lengths = np.linalg.norm(working, axis=1)
        # A smaller scale would make the penalty so stiff that rounding hid the other parameters.
        scales = np.clip(np.hypot(self._spread(working), vague), 1e-4 * lengths, lengths)
        return np.where(scales > 0, scales, 1)

    def _units_and_df(self, rows: Array) -> tuple[Array, Array]:
        if self.small_sample is None:
            return np.full(len(rows), np.inf), np.full(len(rows), self.wald_df)
        return self.small_sample(rows)

    def _inflation(self, working: Array) -> Array:
        return np.ones(len(working)) if self.bartlett is None else self.bartlett(working)

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        """Profile-likelihood limits, (rows, 2)."""
        roots = np.outer(self.critical_roots(rows, conf_int), [-1, 1])
        return self.limits_at(np.repeat(rows, 2, axis=0), roots.ravel()).reshape(-1, 2)

    def critical_roots(self, rows: Array, conf_int: Array | float) -> Array:
        """The signed root of the likelihood ratio at each row's upper limit."""
        inflation = self._inflation(self.working(rows)[:, None])
        return self._critical_roots(conf_int, *self._units_and_df(rows)) * np.sqrt(inflation)

    def limits_at(self, rows: Array, roots: Array) -> Array:
        """One limit for each row: where its signed root reaches `roots`."""
        working = self.working(rows)
        found = self._limits(Linear(working[:, None]), self._scales(working), roots)
        return found + rows @ self.coordinates.shift

    def smooth_limits(self, quantity: Smooth, conf_int: Array | float) -> Array:
        """Profile-likelihood limits of smooth functions of the working parameters."""
        large = np.full(len(quantity.labels), np.inf)
        roots = np.outer(self._critical_roots(conf_int, large, large), [-1, 1]).ravel()
        both = quantity.take(np.arange(roots.size) // 2)
        gradients = both(np.tile(self.maximum.point, (roots.size, 1)))[1][:, 0]
        return self._limits(both, self._scales(gradients), roots).reshape(-1, 2)

    def _critical_roots(self, conf_int: Array | float, units: Array, df: Array) -> Array:
        roots = critical_value(conf_int, df)
        with np.errstate(invalid="ignore"):
            small = np.sqrt(units * np.log1p(roots**2 / df))
        return np.where(np.isinf(units), roots, small) * np.sqrt(self.dispersion)

    def _limits(self, quantity: Linear | Smooth, scales: Array, roots: Array) -> Array:
        assert self.likelihood is not None
        found = np.empty(len(roots))
        top = self.likelihood, self.maximum, self._runners_up
        for members, peak, part in profile.peaks(*top, quantity):
            found[members] = profile.limits(peak, part, roots[members], scales[members])
        return found

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        """Likelihood-ratio tests of ``rows @ params == nulls``, as t statistics and their df."""
        working, targets = self.working(rows), nulls - rows @ self.coordinates.shift
        lost = self._deviances(working[:, None], targets[:, None], self._scales(working))
        lost /= self._inflation(working[:, None])
        units, df = self._units_and_df(rows)
        signs = np.sign(self.estimates(rows) - nulls)
        return signs * np.sqrt(as_wald(lost, units, df)), df

    def joint_deviance(self, rows: Array, nulls: Array) -> tuple[float, int]:
        """The likelihood-ratio statistic of all the rows at once, and their rank."""
        working, targets = self.independent(rows, nulls)
        if not len(working):
            return 0.0, 0
        scale = self._scales(working).min(keepdims=True)
        return float(self._deviances(working[None], targets[None], scale)[0]), len(working)

    def ratio_pvalue(self, deviance: float, rank: int, rows: Array) -> float:
        """The p-value of a likelihood-ratio statistic for `rows`, allowing for a small sample."""
        if not len(rows) or not rank:
            return ratio_pvalue(deviance, rank, self.wald_df)
        if self.bartlett is not None:
            deviance /= self.bartlett(self.independent(rows, np.zeros(len(rows)))[0][None])[0]
        units, df = self._units_and_df(rows)
        worst = np.argmin(df)
        equivalent = float(as_wald(np.asarray(deviance), units[worst], df[worst]))
        return ratio_pvalue(equivalent, rank, df[worst])

    def independent(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        """Orthonormal working rows and targets that state the same joint hypothesis."""
        working, targets = self.working(rows), nulls - rows @ self.coordinates.shift
        norms = np.linalg.norm(working, axis=1)
        norms[norms == 0] = 1
        working, targets = working / norms[:, None], targets / norms
        left, singular, right = np.linalg.svd(working, full_matrices=False)
        rank = np.count_nonzero(singular > 1e-9 * singular[:1])
        along = targets @ left[:, :rank]
        if (
            np.abs(targets - left[:, :rank] @ along).max(initial=0)
            > 1e-8 + 1e-12 * np.abs(targets).sum()
        ):
            raise ValueError("The contrasts depend on each other, and beta0 contradicts that.")
        return right[:rank], along / singular[:rank]

    def _deviances(self, working: Array, targets: Array, scales: Array) -> Array:
        assert self.likelihood is not None
        lost = np.empty(len(working))
        top = self.likelihood, self.maximum, self._runners_up
        for members, peak, part in profile.peaks(*top, Linear(working)):
            lost[members] = profile.deviances(peak, part, targets[members], scales[members])
        return lost / self.dispersion


def inverse_root(information: Array, undetermined: Array) -> Array:
    """A factor of each information's inverse, with the undetermined directions held fixed."""
    # Unit information in the undetermined directions parts them from the rest.
    held = undetermined @ undetermined.swapaxes(-1, -2)
    free = np.eye(held.shape[-1]) - held
    values, vectors = np.linalg.eigh(free @ information @ free + held)
    return free @ vectors / np.sqrt(np.maximum(values, 1e-12))[..., None, :]


def as_wald(deviance: Array, units: Array, df: Array) -> Array:
    """The squared t that has this likelihood ratio in a normal linear model of `units` rows."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(np.isinf(units), deviance, df * np.expm1(deviance / units))
