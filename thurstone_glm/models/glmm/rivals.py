"""Starts for the other maxima that one random effect can have under a floor.

Results near chance can be read as guessing, as a low d′ for everybody, or as a few able
judges among guessers. Each reading is a maximum of its own. Given the pattern of the cells,
a group's likelihood depends on one number, so every mean and sd of that number can be tried
in a single product of matrices.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.search import runners_up
from thurstone_glm.models.glmm.panel import FIRST_SD, Panel

MANY_GROUPS = 200  # these leave room for a second maximum only very near chance
_MOST_CELLS = 6  # that are tried one by one
_FAINT = 15.0  # a log-likelihood above that of guessing
_DIRECTIONS = 200
_MOST_NUMBERS = 2_000_000
_PROMISING = 2.0  # how far a start may lie below the maximum
_WIDE, _STRETCH = 1.0, 1.5  # an sd that is wide is also tried this many times wider
_FAR = 3.5
_PIVOT = 3.0  # the η that stays where it is meanwhile

_SHIFTS = 0.6 * np.sinh(np.arange(-19.5, 20) / 4.5)
# Slight, moderate and huge sds each send their best start.
_SDS = np.array([[0.12, 0.25, 0.5], [0.9, 1.5, 2.5], [4.5, 9.0, 25.0]])[:, :, None]
_MEANS = _SDS * np.linspace(-2.5, 1.5, 11)
_EDGES = np.concatenate([[-np.inf], (_SHIFTS[1:] + _SHIFTS[:-1]) / 2, [np.inf]])
_MASSES = np.diff(ndtr((_EDGES - _MEANS[..., None]) / _SDS[..., None])).reshape(-1, _SHIFTS.size)


def floor_rivals(panel: Panel, point: Array, value: float) -> list[Array]:
    """Starts that might beat the maximum at `point`, which has this `value`."""
    predictor = panel.predictor
    eta, sd = predictor.eta(point), max(abs(point[-1]), FIRST_SD)
    starts = []
    if predictor.saturated and eta.size > 1:
        for cell in np.flatnonzero(eta < 0.5 * sd + 0.4)[:_MOST_CELLS]:
            starts.append(np.append(eta, max(abs(point[-1]), FIRST_SD / 2)))
            starts[-1][cell] = 0.5 if eta[cell] < -sd else -3 * sd
    if panel.codes[0].max() < MANY_GROUPS:
        # Each group that is put on the floor makes a ripple, so look a little further out. Between
        # chance and many perfect rows, little limits the sd, so look much further too.
        widths = [_STRETCH] * bool(sd > _WIDE) + [_FAR] * bool(np.mean(panel.wrong == 0) > 0.25)
        if widths and eta.min() < sd:
            stretched = (_STRETCH * (eta - _PIVOT) + _PIVOT)[None]
            fixed = predictor.nearest(stretched, np.ones(stretched.shape))
            starts += [np.append(fixed, width * sd) for width in widths]
        doubtful = eta.min() < 1.5 * sd or np.mean(panel.wrong == 0) > 0.05
    else:
        doubtful = np.average(eta[panel.cell], weights=panel.correct + panel.wrong) < 0.75 * sd
    if doubtful or _is_faint(panel, value):
        starts += _scan(panel, point, value)
        # A lesser maximum of the pooled model can become the greatest, given some variance.
        pooled = panel.pooled[0]._replace(point=panel.pooled[0].point[:-1])
        lesser = runners_up(panel.pooled_likelihood, pooled, _PROMISING / 2).points[1:_MOST_CELLS]
        starts += [np.append(each, FIRST_SD / 2) for each in lesser]
    return starts


def _is_faint(panel: Panel, value: float) -> bool:
    """Whether a fit is so little better than guessing that any pattern of cells may beat it."""
    chance = panel.link.chance
    guessing = panel.correct.sum() * np.log(chance) + panel.wrong.sum() * np.log1p(-chance)
    return bool(value < guessing + _FAINT)


def _scan(panel: Panel, point: Array, value: float) -> list[Array]:
    """The best starts on a grid, of those that come near `value` and are not close to `point`."""
    effects, codes = panel.effects[:, 0], panel.codes[0]
    alike = group_rows([panel.cell, effects], effects.size)
    cell, largest = panel.cell[alike.first], effects[np.abs(effects).argmax()]
    loading = effects[alike.first] / largest
    patterns = _patterns(panel, panel.predictor.eta(point), _is_faint(panel, value))[:, cell]
    patterns = patterns[: 1 + _MOST_NUMBERS // (len(_MASSES) * max(cell.size, codes.max()))]
    # The best imperfect cell leaves the floor at a shift of 0, where the grid is finest.
    moves = loading > 0.1
    leading = moves & (panel.by_cell(panel.wrong) > 0)[cell]
    if not leading.any():
        return []
    patterns -= (patterns[:, leading] / loading[leading]).max(axis=1, keepdims=True) * loading
    patterns[1:, ~moves] = patterns[0, ~moves]

    eta = patterns.T[:, :, None] + loading[:, None, None] * _SHIFTS
    logs = panel.link.log_probabilities(eta, 0).reshape(2 * cell.size, -1)
    places = np.tile(codes, 2), np.append(alike.codes, alike.codes + cell.size)
    heights = csr_array((np.append(panel.correct, panel.wrong), places)) @ logs
    heights = heights.reshape(-1, _SHIFTS.size)
    peaks = heights.max(axis=1, keepdims=True)
    values = np.log(np.exp(np.maximum(heights - peaks, -200)) @ _MASSES.T) + peaks
    values = values.reshape(-1, len(patterns), *_MEANS.shape).sum(axis=0)
    close = np.abs(np.log(_SDS[:, :, 0] / (abs(point[-1] * largest) + 1e-9))) < 1
    values[(np.abs(patterns - patterns[0]).max(axis=1) < 1)[:, None, None] & close] = -np.inf

    starts = []
    for band, within in enumerate(values.swapaxes(0, 1)):
        best = within.reshape(len(patterns), -1).max(axis=1)
        for pattern in np.unique(-best.round(2), return_index=True)[1][: 2 + len(best) // 64]:
            if best[pattern] > value - _PROMISING:
                sd, mean = np.unravel_index(within[pattern].argmax(), within.shape[1:])
                moved = patterns[pattern] + _MEANS[band, sd, mean] * loading
                targets = (np.bincount(cell, moved) / np.bincount(cell))[None]
                fixed = panel.predictor.nearest(targets, np.ones(targets.shape))
                starts.append(np.append(fixed, _SDS[band, sd] / largest))
    return starts


def _patterns(panel: Panel, eta: Array, faint: bool) -> Array:
    """The cells as fitted, pooled, level, flatter and steeper; and with the best ones raised."""
    predictor = panel.predictor
    if eta.size == 1:
        return eta[None]
    trials = panel.by_cell(panel.correct + panel.wrong)
    excess = (panel.by_cell(panel.correct) - panel.link.chance * trials) / np.sqrt(trials)
    alone = np.argsort(-excess)[:_MOST_CELLS, None] == np.arange(eta.size)
    targets = np.vstack([np.zeros(eta.size), alone, alone.cumsum(axis=0)[1:-1]]) + predictor.offset
    level, *raised = predictor.eta(predictor.nearest(targets, np.ones(targets.shape)))
    trends = np.array(raised) - level
    trends /= np.ptp(trends, axis=1, keepdims=True) + 1e-3
    scaled = np.outer([0, 0.4, 6], eta - level)
    changes = [scaled, 1.5 * trends, 7 * trends, 20 * trends]
    if faint and not predictor.saturated:
        rng = np.random.default_rng(0)  # fixed, so that the same data give the same fit
        lengths = np.resize([0.7, 3, 10, 30], (_DIRECTIONS, 1))  # from a slight trend to a cliff
        changes.append(
            lengths * rng.normal(size=(_DIRECTIONS, predictor.size)) @ predictor.matrix.T
        )
    pooled = predictor.eta(panel.pooled[0].point)
    return np.vstack([eta, pooled, level + np.vstack(changes)])
