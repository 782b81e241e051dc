"""The fixed and random effects of one parameter's formula, with their priors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.linalg import qr

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.random_design import RandomDesign
from thurstone_glm.fitting.predictor import Predictor, orthonormalise
from thurstone_glm.models.bayes.extremes import held_cells
from thurstone_glm.models.bayes.priors import Choices, Prior
from thurstone_glm.models.bayes.scales import Fisher, Log10, Scale

LKJ_SHAPE = 2.0
_NEGLIGIBLE = 1e-12


class Defaults(NamedTuple):
    """On a parameter's scale: where a condition may lie, and how far groups may differ."""

    centre: float
    spread: float
    between: float
    nonnegative: float | None = None  # the half-normal's scale, if conditions stop at 0
    start: float | None = None  # where sampling starts, if not at the centre


@dataclass
class Formula:
    """How one parameter, such as d′ or the slope, varies over the rows."""

    parameter: str
    scale: Scale
    defaults: Defaults
    predictor: Predictor
    cells: Groups  # each row's cell of the predictor
    names: list[str]
    exog: Array  # the rows' model matrix
    design: Design | None = None
    terms: Sequence[RandomDesign] = field(default_factory=list)
    offset: Array | float = 0.0
    floored: bool = False
    standing: Array | None = None  # of each cell's answers; see `extremes`


class Fixed:
    """A formula's coefficients, in coordinates that each have a `Prior` or are jointly normal.

    The default is stated for the cells' values, so it is the same under every coding. Where
    each cell has its own value, the coefficients are reported on the natural scale.

    Attributes
    ----------
    basis, offset : ndarray
        The cells' values, on the formula's scale, are ``basis @ coordinates + offset``.
    mean, covariance : ndarray
        The normal prior, and for the coordinates in `priors`, a rough stand-in for theirs.
    weights : ndarray
        How much each row counts towards the scale of the default priors.
    """

    def __init__(self, formula: Formula, choices: Choices) -> None:
        self.formula, predictor = formula, formula.predictor
        self.basis, self.offset, self.to_params = (
            predictor.matrix,
            predictor.offset,
            predictor.to_params,
        )
        self.shift = predictor.shift
        self.priors: dict[int, Prior] = {}
        self._set_normal()
        on_scale = [formula.scale.prefix + name for name in formula.names]
        own_cells = self._own_cells()
        self.cellwise = predictor.saturated and not any(
            choices.given(name) is not None
            for place, name in enumerate(on_scale)
            if formula.scale.prefix or place not in own_cells
        )
        self.names = formula.names if self.cellwise else on_scale
        if self.cellwise:
            self._choose_for_cells(choices, own_cells)
        else:
            self._choose_for_coefficients(choices)
        for place, prior in self.priors.items():
            variance = min(prior.spread**2, self.covariance[place, place])
            self.covariance[place] = self.covariance[:, place] = 0
            self.mean[place], self.covariance[place, place] = (
                prior.start(self.mean[place]),
                variance,
            )
            self.start[place] = prior.start(self.start[place])

    def _set_normal(self) -> None:
        defaults, size = self.formula.defaults, self.basis.shape[1]
        held = held_cells(self.basis, self.formula.standing)
        self.weights = np.maximum(held, _NEGLIGIBLE)[self.formula.cells.codes]
        project = np.linalg.pinv(self.basis[held])
        start = defaults.centre if defaults.start is None else defaults.start
        self.mean, self.start = (
            project @ (at - self.offset[held]) for at in (defaults.centre, start)
        )
        self.covariance = project @ project.T * (defaults.spread**2 * held.sum() / size)
        self._normal_text = f"norm({defaults.centre:.4g}, {defaults.spread:.4g})"
        if self.formula.scale.prefix:
            self._normal_text += f" on the {self.formula.scale.prefix[:-1]} scale"
        if size > 1:
            self._normal_text += ", for each condition"
        if not held.all():
            self._normal_text += " short of floor and ceiling"
        if size > 1 and self.formula.terms:
            # Otherwise many conditions would pin their mean, which few groups determine poorly.
            shared = project.sum(axis=1) * defaults.spread
            self.covariance += np.outer(shared, shared)
            self._normal_text += f", plus a shared norm(0, {defaults.spread:.4g})"

    def _own_cells(self) -> dict[int, int]:
        """The cell of each coefficient that is simply a cell's value."""
        weights = self.to_params
        single = (np.count_nonzero(weights, axis=1) == 1) & np.isclose(weights.sum(axis=1), 1)
        single &= self.shift == 0
        return {int(row): int(weights[row].argmax()) for row in np.flatnonzero(single)}

    def _choose_for_cells(self, choices: Choices, own_cells: dict[int, int]) -> None:
        formula, size = self.formula, self.mean.size
        half = formula.defaults.nonnegative
        least = -np.inf if half is None else 0.0
        named = {}
        for place, cell in own_cells.items():
            if (given := choices.given(name := formula.names[place])) is not None:
                named[cell] = choices.adopt(name, given, formula.scale, least)
        shared = choices.given(formula.parameter)
        if len(named) < size:
            if shared is None and half is not None:
                shared = stats.halfnorm(0, half)
            if shared is None:
                choices.in_force[formula.parameter] = self._normal_text
            else:
                prior = choices.adopt(formula.parameter, shared, formula.scale, least)
                choices.in_force[formula.parameter] += ", for each condition" * (size > 1)
                self.priors = dict.fromkeys(range(size), prior)
        self.priors |= named

    def _choose_for_coefficients(self, choices: Choices) -> None:
        """Make the named coefficients coordinates; the others keep their joint default."""
        if choices.given(self.formula.parameter) is not None:
            raise ValueError(
                f"A prior for {self.formula.parameter!r} needs a formula that gives each condition "
                "its own value, and no prior on a contrast. Give priors to the coefficients "
                f"instead: {listing(self.names)}."
            )
        given = {place: choices.given(name) for place, name in enumerate(self.names)}
        named = [place for place, prior in given.items() if prior is not None]
        if len(named) < self.mean.size:
            choices.in_force[self.formula.parameter] = self._normal_text
        if not named:
            return
        for place in named:
            if self.formula.predictor.aliased[place].any():
                raise ValueError(
                    f"{self.names[place]!r} is aliased with other coefficients, so it cannot have "
                    "a prior of its own. Drop a term from the formula."
                )
            if not self.to_params[place].any():
                raise ValueError(f"The model fixes {self.names[place]!r}, so it takes no prior.")
        unit = self.to_params / np.linalg.norm(self.to_params, axis=1, keepdims=True).clip(1e-300)
        left = unit - unit @ np.linalg.pinv(unit[named]) @ unit[named]
        chosen = [*named, *qr(left.T, pivoting=True)[2][: self.mean.size - len(named)]]
        change, shift = self.to_params[chosen], self.shift[chosen]
        back, self.start = np.linalg.inv(change), change @ self.start + shift
        self.mean, self.covariance = change @ self.mean + shift, change @ self.covariance @ change.T
        self.basis, self.to_params = self.basis @ back, self.to_params @ back
        self.offset, self.shift = (
            self.offset - self.basis @ shift,
            self.shift - self.to_params @ shift,
        )
        for coordinate, place in enumerate(named):
            self.priors[coordinate] = choices.adopt(self.names[place], given[place], Scale())

    @property
    def nonnegative(self) -> Array | None:
        """`to_params`, if the prior keeps every coordinate above 0."""
        floored = self.cellwise and self.formula.defaults.nonnegative is not None
        return self.to_params if floored and not self.shift.any() else None

    def on_scale(self, coordinates: Array) -> Array:
        """The coefficients on the formula's scale."""
        return coordinates @ self.to_params.T + self.shift

    def reported(self, coordinates: Array) -> Array:
        """The coefficients that `names` lists."""
        return self.on_scale(
            self.formula.scale.natural(coordinates) if self.cellwise else coordinates
        )


class Random:
    """A random term: effects that are normal over a group's levels.

    Attributes
    ----------
    to_effects : ndarray
        From the working effects to the term's own. By default correlated effects are made
        orthogonal, so that the prior does not depend on a covariate's origin.
    priors : list of Prior
        For each working effect in turn, of its sd and then, if the effects are correlated, of
        its partial correlation with each earlier one.
    typical : list of float
        A usual value of each of those, on its scale.
    """

    def __init__(
        self, formula: Formula, term: RandomDesign, trials: Array, choices: Choices
    ) -> None:
        self.term, self.width = term, len(term.columns)
        self.correlated = term.correlated and self.width > 1
        self.effects = [_effect_name(formula, column) for column in term.columns]
        self.sd_names = [f"sd({effect} | {term.group})" for effect in self.effects]
        self.correlation_names = {
            (later, earlier): f"corr({self.effects[earlier]}, {self.effects[later]} | {term.group})"
            for later in range(self.width * self.correlated)
            for earlier in range(later)
        }
        _check(formula, term)
        weighted = term.matrix * np.sqrt(trials / trials.sum())[:, None]
        sds = [choices.given(name, "sd") for name in self.sd_names]
        # Only the first effect's partial correlations are plain ones, which a user can name.
        pairs = self.correlation_names.items()
        correlations = {pair: choices.given(name) for pair, name in pairs if pair[1] == 0}
        triangle = np.diag(np.linalg.norm(weighted, axis=0))
        if self.correlated and all(given is None for given in [*sds, *correlations.values()]):
            triangle = np.linalg.qr(weighted).R
        self.to_effects = np.linalg.inv(triangle / triangle.diagonal()[:, None])
        # A column's typical size, in the rows that it touches.
        lengths = np.abs(triangle.diagonal())
        touched = np.abs(term.matrix @ self.to_effects) > 1e-9 * lengths
        sizes = lengths / np.sqrt(trials @ touched / trials.sum())

        self.priors, self.typical = [], []
        for effect, name in enumerate(self.sd_names):
            between = formula.defaults.between / sizes[effect]
            default = stats.halfnorm(0, between)
            self.typical += [np.log10(between / 2)] + [0.0] * effect * self.correlated
            self.priors.append(
                choices.adopt(name, default if sds[effect] is None else sds[effect], Log10())
            )
            if np.abs(triangle[:, effect + 1 :][effect]).max(initial=0) > 1e-9 * sizes[effect]:
                choices.in_force[name] += ", with the later columns centred"
        for pair, name in self.correlation_names.items():
            shape = LKJ_SHAPE + (self.width - 2 - pair[1]) / 2
            given = correlations.get(pair)
            prior = choices.adopt(
                name, stats.beta(shape, shape, -1, 2) if given is None else given, Fisher()
            )
            if given is None:
                choices.in_force[name] = f"LKJ({LKJ_SHAPE:g})"
            self.priors.insert(pair[0] * (pair[0] + 1) // 2 + pair[1] + 1, prior)

    def matrix(self, rows: Array) -> sparse.csr_array:
        """These rows' model matrix, with a column for each working effect and each level."""
        values, levels = self.term.matrix[rows] @ self.to_effects, len(self.term.levels)
        columns = self.term.codes[rows, None] + levels * np.arange(self.width)
        lines = np.repeat(np.arange(len(rows)), self.width)
        shape = len(rows), self.width * levels
        return sparse.csr_array((values.ravel(), (lines, columns.ravel())), shape)

    def roots(self, values: Array) -> Array:
        """Square roots of the term's covariance, from draws of what `priors` describe."""
        roots, columns = np.zeros((len(values), self.width, self.width)), iter(values.T)
        for effect in range(self.width):
            rest = next(columns)
            for earlier in range(effect * self.correlated):
                partial = next(columns)
                roots[:, effect, earlier], rest = rest * partial, rest * np.sqrt(1 - partial**2)
            roots[:, effect, effect] = rest
        return self.to_effects @ roots

    def reported(self, values: Array) -> dict[str, Array]:
        """Draws of the sds and correlations, by name."""
        roots = self.roots(values)
        sds = np.linalg.norm(roots, axis=2)
        found = dict(zip(self.sd_names, sds.T, strict=True))
        for (later, earlier), name in self.correlation_names.items():
            covariance = (roots[:, later] * roots[:, earlier]).sum(axis=1)
            found[name] = covariance / (sds[:, later] * sds[:, earlier])
        return found


def _effect_name(formula: Formula, column: str) -> str:
    """The name that the effect has, or would have, among the coefficients."""
    if formula.parameter == "dprime":
        return column
    stem = formula.scale.prefix + formula.parameter
    alone = column == "Intercept" and formula.names == [formula.parameter]
    return stem if alone else f"{stem}:{column}"


def _check(formula: Formula, term: RandomDesign) -> None:
    if len(term.levels) < 2:
        raise ValueError(
            f"{term.group!r} has a single group, and a variance needs at least two. "
            f"Remove the random term from {formula.parameter}."
        )
    matrix = term.matrix
    if not matrix.any(axis=0).all() or (term.correlated and orthonormalise(matrix)[1].size):
        raise ValueError(
            f"The random effects of {term.group!r} include one that is always 0 or is a "
            "combination of the others. Remove it."
        )
