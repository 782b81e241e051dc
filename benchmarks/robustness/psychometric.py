"""Random psychometric studies: every sigmoid, odd units, few trials, and shared parameters."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, gammaln, ndtr, xlogy

import thurstone_glm as tg

STUDIES = 500
TOLERANCE = 1e-4
STARTS = 16

# On a logarithmic axis, weibull and quick are gumbel and logquick with another slope.
SHAPES = {
    "logistic": expit,
    "normal": ndtr,
    "weibull": lambda z: -np.expm1(-np.exp(z)),
    "quick": lambda z: 1 - 2 ** -np.exp(z),
    "gumbel": lambda z: -np.expm1(-(10**z)),
    "logquick": lambda z: 1 - 2 ** -(10**z),
    "hyperbolic_secant": lambda z: 2 / np.pi * np.arctan(np.exp(np.pi / 2 * z)),
}
RATIOS = ("weibull", "quick")


def simulate(rng):
    """A study, with the standard levels ``u`` beside the stimulus ``x``, and how to fit it."""
    sigmoid = str(rng.choice(list(SHAPES)))
    conditions = rng.choice([1, 1, 1, 2, 3, 4])
    guess, lapse = rng.choice([0, 0, 0.25, 0.5, 0.5]), rng.choice([0, 0.02, 0.06])
    each = "0 + C(condition)"
    options = {"location": "1", "slope": "1", "guess": guess, "lapse": lapse}
    if conditions > 1:
        options["location"] = str(rng.choice([each, each, each, "condition", "1"]))
        options["slope"] = str(rng.choice([each, "1"]))
    if rng.random() < 0.7:
        options["lapse"] = each if conditions > 1 and rng.random() < 0.3 else "1"
        if guess == 0 and rng.random() < 0.5:
            options["symmetric"], guess = True, lapse
        elif rng.random() < 0.3:
            options["guess"] = "1"

    if rng.random() < 0.25:
        levels, trials = rng.normal(0, 1.2, rng.choice([40, 100])).round(rng.choice([1, 3])), 1
    else:
        levels, trials = np.linspace(-2.5, 2.5, rng.integers(5, 12)), rng.choice([5, 10, 40, 200])
    condition, u = np.repeat(np.arange(conditions), len(levels)), np.tile(levels, conditions)
    location = rng.normal(0, 0.6) + rng.normal(0, 0.4, conditions)
    slope = rng.choice([1, 1, 1, -1]) * np.exp(
        rng.normal(0.3, 0.5) + rng.normal(0, 0.2, conditions)
    )
    rise = SHAPES[sigmoid](slope[condition] * (u - location[condition]))
    correct = rng.binomial(trials, guess + (1 - guess - lapse) * rise)
    unit = 10 ** rng.uniform(-5, 5)
    x = unit * (np.exp(u) if sigmoid in RATIOS else u + rng.choice([0, 1000]))
    columns = {"condition": condition, "u": u, "x": x, "correct": correct}
    fixed = rng.choice(["", "location", "slope"], p=[0.88, 0.06, 0.06])
    if fixed == "location":
        options["location"] = float(np.median(x) + 0.1 * unit)
    elif fixed == "slope":
        options["slope"] = float(slope[0] / (1 if sigmoid in RATIOS else unit))
    return pd.DataFrame(columns | {"wrong": trials - correct}), {"sigmoid": sigmoid, **options}


def slow_maximum(data, options, rng):
    """The best log-likelihood that a general optimiser finds from many random starts."""
    condition, u, correct, wrong = (
        data[c].to_numpy() for c in ("condition", "u", "correct", "wrong")
    )
    count, ratios = condition.max() + 1, options["sigmoid"] in RATIOS
    ends = np.column_stack([1 - condition / max(count - 1, 1), condition / max(count - 1, 1)])
    codings = {
        "1": np.ones((len(u), 1)),
        "condition": ends,
        "0 + C(condition)": np.eye(count)[condition],
    }
    x, given = data.x.to_numpy(), dict(options)
    axis = np.log if ratios else np.asarray
    stretch, origin = np.polyfit(u, axis(x), 1)
    if not isinstance(options["location"], str):
        given["location"] = (axis(options["location"]) - origin) / stretch
    if not isinstance(options["slope"], str):
        given["slope"] = options["slope"] * stretch
    names = ("location", "slope", "guess", "lapse")
    matrices = {name: codings[options[name]] for name in names if options[name] in codings}
    kinds = np.repeat(list(matrices), [matrix.shape[1] for matrix in matrices.values()])

    def losses(points):
        values = dict(given)
        for name, matrix in matrices.items():
            part = points[:, kinds == name]
            if name == "location" and ratios:
                values[name] = np.log(np.exp(part) @ matrix.T)
            else:
                values[name] = (np.sinh(part) if name == "slope" else part) @ matrix.T
        guess, lapse = values["lapse" if options.get("symmetric") else "guess"], values["lapse"]
        rise = SHAPES[options["sigmoid"]](
            np.clip(values["slope"] * (u - values["location"]), -300, 300)
        )
        p = np.clip(guess + np.maximum(1 - guess - lapse, 0) * rise, 1e-300, 1 - 1e-16)
        return -(xlogy(correct, p) + xlogy(wrong, 1 - p)).sum(axis=1)

    shifts = 1e-8 * np.eye(len(kinds) + 1, len(kinds), -1)

    def loss_and_gradient(point):
        found = losses(point + shifts)
        return found[0], (found[1:] - found[0]) / 1e-8

    bounds = {"location": (-30, 30), "slope": (-9, 9), "guess": (0, 0.99), "lapse": (0, 0.99)}
    best = np.inf
    for _ in range(STARTS):
        draws = (60, len(kinds))
        steepness = rng.choice([-1, 1], (60, 1)) * (
            rng.uniform(0.3, 3.5) + rng.normal(0, 0.3, draws)
        )
        rates = rng.uniform(0, 1, draws) ** 2 * np.where(kinds == "guess", 0.6, 0.2)
        starts = np.select(
            [kinds == "location", kinds == "slope"], [rng.normal(0, 1, draws), steepness], rates
        )
        start = starts[losses(starts).argmin()]
        found = minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=[bounds[k] for k in kinds]
        )
        best = min(best, found.fun)
    return (gammaln(correct + wrong + 1) - gammaln(correct + 1) - gammaln(wrong + 1)).sum() - best


def coefficient_limits(fit):
    limits = fit.profile_conf_int()
    rounding = 1e-12 * fit.params.abs()
    return pd.DataFrame(
        {"estimate": fit.params, "lower": limits.lower - rounding, "upper": limits.upper + rounding}
    )


def shortfall(rng):
    data, options = simulate(rng)
    with warnings.catch_warnings():
        # A step has no finite slope, and saying so is the right result.
        warnings.filterwarnings("ignore", "The data cannot identify the slope")
        try:
            fit = tg.psychometric("correct + wrong ~ x", data, **options).fit()
        except ValueError as error:
            if "cannot identify" in str(error):
                return None
            raise
    curves = fit.curves()
    low, high = curves.guess.max(), 1 - curves.lapse.max()
    tables = [fit.threshold(low + 0.6 * (high - low)) if low < high else fit.pse()]
    tables.append(rng.choice([fit.jnd, fit.pse, partial(coefficient_limits, fit)])())
    for table in tables:
        assert (table.lower <= table.iloc[:, 0]).all() and (table.iloc[:, 0] <= table.upper).all()
    with np.errstate(all="ignore"):
        return slow_maximum(data, options, rng) - fit.llf
