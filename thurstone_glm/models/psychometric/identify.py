"""What the data leave undetermined: before fitting, and at the maximum."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import null_space

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary, least_distance
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    SLOPE,
    ZERO_POSITION,
    binomial,
    chances,
)

if TYPE_CHECKING:
    from thurstone_glm.models.psychometric.model import Psychometric

_REMOTE = 1e3  # spreads of the levels; a location so far off belongs to a flat curve
_REMOTE_LOG = 25.0
SHEER = 1e4  # a slope, per spread of the levels


class Diagnosis(NamedTuple):
    """Which curves are steps, and which do not depend on the stimulus at all."""

    boundary: Boundary | None
    steps: Array
    flat: Array


def check_design(model: Psychometric) -> None:
    """Refuse a model that no responses could give a maximum."""
    layout, sigmoid = model.layout, model.sigmoid
    if model.random_terms:
        name, terms = next(iter(model.random_terms.items()))
        raise ValueError(
            f"{name} has the random term {terms[0]}, which .fit() cannot estimate. Use "
            ".sample() for the hierarchical fit, or make the term a fixed one."
        )
    if sigmoid.logarithmic and model.fixed.get("guess") == model.fixed.get("lapse") == 0:
        blank = model.stimulus == 0
        if model.correct[blank].any() and model.wrong[blank].any():
            raise ValueError(
                f"With guess=0 and lapse=0 the {sigmoid.name} curve allows only one answer at "
                "level 0, but the data have both. Set guess to the chance rate, or estimate it "
                'with guess="1".'
            )
    if layout.free[SLOPE] and (level := ~layout.varies(SLOPE)).any():
        raise ValueError(
            f"The formula makes the slope 0{model.describe(level)}, and a flat line has no "
            "location. Give the formula an intercept."
        )
    if sigmoid.logarithmic and LOCATION in layout.bases:
        rows = layout.bases[LOCATION]
        if least_distance(_unit_rows(rows), np.ones(len(rows))) is None:
            raise ValueError(
                f"The {sigmoid.name} sigmoid needs every location above 0, which the location's "
                "formula does not allow. Give it an intercept."
            )
    short = _too_few_levels(model.levels, layout)
    if short.any():
        raise ValueError(
            f"The data cannot identify the curve{model.describe(short)}: there are too few "
            f"distinct stimulus levels to estimate {', '.join(model.exog_names)}. Add levels, "
            "or fix or share some parameters."
        )


def _too_few_levels(levels: Levels, layout: Layout) -> Array:
    """The curves whose parameters no responses at these levels could determine."""
    short = levels.total(1.0 * (levels.position > ZERO_POSITION)) < sum(layout.free)
    if not short.any():
        return short
    # The rank of the Jacobian at a point in general position, with made-up but generic tails.
    rng = np.random.default_rng(0)
    curves = layout.values(rng.uniform(0.5, 1.5, layout.lower.size))
    real = levels.position > ZERO_POSITION
    centre, unit = levels.spread(0 * levels.sizes)
    distance = np.where(real, levels.position - centre, 0) / unit
    sizes = np.array([layout.units[layout.kinds == kind].max(initial=0) or 1 for kind in range(4)])
    sizes[GUESS] = sizes[LAPSE] if layout.tied else sizes[GUESS]
    shape = (curves - layout.offset)[levels.curve, :2]
    shape /= np.maximum(np.abs(shape).max(axis=0), 1e-300)
    slope, distance = shape[:, SLOPE] + (not layout.free[SLOPE]), distance - shape[:, LOCATION]
    below = real * (0.5 + np.arctan(slope * distance) / np.pi)
    density = real / (1 + (slope * distance) ** 2)
    rows = np.stack([-slope * density, distance * density, 1 - below, -below], axis=1) / sizes
    information = levels.total(rows.T[:, None] * rows.T).transpose(2, 0, 1)
    gram = layout.chain(np.zeros((1, *layout.offset.shape)), information[None])[1][0]
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    loose = np.abs(vectors[:, values < 1e-13]).max(axis=1, initial=0) > 1e-6
    return short & (layout.uses @ loose > 0)


def diagnose(linked: Linked, point: Array) -> Diagnosis:
    """Find the curves whose location or slope can run off without loss of likelihood."""
    levels, layout = linked.levels, linked.layout
    values = layout.values(point)
    z, distance, guess, lapse = linked.arguments(values)
    below, above = linked.sigmoid.tails(z)
    top, counts = 1.0 * (below > 0.5), (linked.success[0], linked.failure[0])
    here = binomial(*counts, *chances(below, above, guess, lapse))
    limit = binomial(*counts, *chances(top, 1 - top, guess, lapse))
    # A level is spent once moving it all the way to its asymptote changes nothing.
    spent = (np.minimum(below, above) < 1e-3) & (np.abs(here - limit) < 1e-6)
    rising, on_top, on_floor = levels.total(np.array([~spent, spent * top, spent * (1 - top)]))

    centre, unit = levels.standard
    away = np.abs(linked.sigmoid.to_axis(values[:, LOCATION]) - centre)
    level = (away > _REMOTE * unit) | (linked.sigmoid.logarithmic & (away > _REMOTE_LOG))
    level |= np.abs(values[:, SLOPE]) * unit < 1e-6
    level |= values[:, GUESS] + values[:, LAPSE] > 1 - 1e-6
    level |= (rising == 0) & ((on_top == 0) | (on_floor == 0))
    steps, flat = np.zeros((2, len(values)), dtype=bool)
    some = _doubtful_and_kin(layout, level | (rising < 2))
    if not some.size:
        return Diagnosis(None, steps, flat)

    values, level, unit = values[some], level[some], unit[some]
    rows = [layout.rows(kind, some) for kind in (LOCATION, SLOPE)]
    location, slope = map(_unit_rows, rows)
    flat[some] = level & _loads(location, _unseen(location[~level], location))
    # Two levels on the rise pin a curve's location and slope; one pins a blend of them.
    pinned, blended = rising[some] >= 2, rising[some] == 1
    stretch = values[:, LOCATION] if linked.sigmoid.logarithmic else 1.0
    blend = rows[SLOPE] * levels.total(distance * ~spent)[some, None]
    blend -= rows[LOCATION] * (values[:, SLOPE] / stretch)[:, None]
    known = np.vstack([location[pinned], slope[pinned], _unit_rows(blend[blended])])
    loose = _unseen(known, np.vstack([location, slope]))
    # Or a location that other curves pin is drawn onto a level, as the slope grows without end.
    sheer = (np.abs(values[:, SLOPE]) * unit > SHEER) & _loads(slope, _unseen(slope[pinned], slope))
    steps[some] = step = (_loads(slope, loose) | sheer) & ((on_top + on_floor > 0) & ~flat)[some]

    slope_directions = _unseen(slope[~step], slope)
    location_directions = _unseen(location[pinned | (blended & ~step)], location)
    directions = np.hstack([slope_directions, location_directions])
    if not directions.size:
        return Diagnosis(None, steps, flat)
    cone = np.sign(values[step, SLOPE, None]) * slope[step] @ directions
    return Diagnosis(Boundary(directions, cone, np.ones(len(cone), dtype=bool)), steps, flat)


def _doubtful_and_kin(layout: Layout, doubtful: Array) -> Array:
    """The `doubtful` curves, and those that can lend them a location or a slope."""
    wanted = doubtful.copy()
    for kind in (LOCATION, SLOPE) if doubtful.any() else ():
        codes = layout.codes[kind]
        # Of the sound curves that have the same value, one will do.
        sound = np.flatnonzero(
            ~doubtful & (np.isin(codes, codes[doubtful]) | (kind in layout.bases))
        )
        wanted[sound[np.unique(codes[sound], return_index=True)[1]]] = True
    return np.flatnonzero(wanted)


def _unit_rows(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def _unseen(known: Array, among: Array) -> Array:
    """Orthonormal directions that change none of `known`, in the parameters that `among` use."""
    used = np.flatnonzero(among.any(axis=0))
    # Rows with one entry settle their parameter outright, which keeps the rest small.
    single = np.count_nonzero(known, axis=1) == 1
    used = used[~known[single][:, used].any(axis=0)]
    rest = known[~single][:, used]
    found = null_space(np.linalg.qr(rest, mode="r"), 1e-9) if rest.size else np.eye(used.size)
    directions = np.zeros((known.shape[1], found.shape[1]))
    directions[used] = found
    return directions


def _loads(rows: Array, directions: Array) -> Array:
    return np.abs(rows @ directions).max(axis=1, initial=0) > 1e-7
