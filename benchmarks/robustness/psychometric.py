"""Random psychometric studies: every sigmoid, odd units, few trials, and shared parameters.

A study is missed if a general optimiser finds a higher maximum, with or without a term, or a curve
that fits well enough beyond a limit of an interval and rises or falls as the one at the limit does.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, gammaln, logit, ndtr, ndtri, xlogy

import thurstone_glm as tg

STUDIES = 500
TOLERANCE = 1e-4
STARTS = 16
LIMIT_STARTS = 6
BEYOND = 0.01  # of the way from the estimate to a limit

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
QUANTILES = {
    "logistic": logit,
    "normal": ndtri,
    "weibull": lambda f: np.log(-np.log1p(-f)),
    "quick": lambda f: np.log(-np.log2(1 - f)),
    "gumbel": lambda f: np.log10(-np.log1p(-f)),
    "logquick": lambda f: np.log10(-np.log2(1 - f)),
    "hyperbolic_secant": lambda f: 2 / np.pi * np.log(np.tan(np.pi / 2 * f)),
}
RATIOS = ("weibull", "quick")
NAMES = ("location", "slope", "guess", "lapse")
BOUNDS = {"location": (-30, 30), "slope": (-9, 9), "guess": (0, 0.99), "lapse": (0, 0.99)}
BOUNDS["beyond"] = (0, 8)


def distorted(rise, u, rng):
    """In one study in five, a rise that no sigmoid has: with a plateau, a fall or stray levels."""
    second, share = expit(4 * (u - rng.normal())), rng.uniform(0.2, 0.6)
    stray = np.where(rng.random(u.size) < 0.15, rng.random(u.size), rise)
    shapes = [share * second + (1 - share) * rise, rise * (1 - share * second), stray]
    return shapes[rng.integers(3)] if rng.random() < 0.2 else rise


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
    rise = distorted(rise, u, rng.spawn(1)[0])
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


class SlowModel:
    """The same model in the standard levels, for a general optimiser.

    Each of the four parameters has a row for each point and a column for each condition.
    """

    def __init__(self, data, options):
        self.condition, self.u, self.correct, self.wrong = (
            data[c].to_numpy() for c in ("condition", "u", "correct", "wrong")
        )
        self.options, self.ratios = options, options["sigmoid"] in RATIOS
        self.shape, self.quantile = SHAPES[options["sigmoid"]], QUANTILES[options["sigmoid"]]
        self.axis = np.log if self.ratios else np.asarray
        self.stretch, self.origin = np.polyfit(self.u, self.axis(data.x.to_numpy()), 1)
        self.count = count = self.condition.max() + 1
        along = np.linspace(0, 1, count)
        codings = {
            "1": np.ones((count, 1)),
            "condition": np.column_stack([1 - along, along]),
            "0 + C(condition)": np.eye(count),
        }
        self.matrices = {name: codings[options[name]] for name in NAMES if options[name] in codings}
        self.kinds = np.repeat(list(self.matrices), [m.shape[1] for m in self.matrices.values()])

    def standard(self, name, value):
        if name == "location":
            return (self.axis(value) - self.origin) / self.stretch
        return value * self.stretch if name == "slope" else value

    def curves(self, points):
        values = {}
        for name in NAMES:
            part, matrix = points[:, np.flatnonzero(self.kinds == name)], self.matrices.get(name)
            if matrix is None:
                fixed = self.standard(name, float(self.options[name]))
                values[name] = np.full((len(points), self.count), fixed)
            elif name == "location" and self.ratios:
                values[name] = np.log(np.exp(part) @ matrix.T)
            else:
                values[name] = (np.sinh(part) if name == "slope" else part) @ matrix.T
        if self.options.get("symmetric"):
            values["guess"] = values["lapse"]
        return values

    def losses(self, points, hold):
        values = self.curves(points)
        if hold:
            hold(values, points[:, -1:])
        location, slope, guess, lapse = (values[name][:, self.condition] for name in NAMES)
        rise = self.shape(np.clip(slope * (self.u - location), -300, 300))
        p = np.clip(guess + np.maximum(1 - guess - lapse, 0) * rise, 1e-300, 1 - 1e-16)
        losses = -(xlogy(self.correct, p) + xlogy(self.wrong, 1 - p)).sum(axis=1)
        if self.options.get("symmetric"):
            losses[lapse.max(axis=1) > 0.5 + 1e-6] = np.nan
        return np.nan_to_num(losses, nan=1e9)

    def maximum(self, rng, starts, hold=None):
        """The best log-likelihood from random starts.

        `hold` alters the curves in place, given a last parameter: how much farther to go.
        """
        kinds, best = np.append(self.kinds, ["beyond"] * bool(hold)), np.inf
        limits = BOUNDS | ({"lapse": (0, 0.5)} if self.options.get("symmetric") else {})
        shifts = 1e-8 * np.eye(len(kinds) + 1, len(kinds), -1)

        def loss_and_gradient(point):
            found = self.losses(point + shifts, hold)
            return found[0], (found[1:] - found[0]) / 1e-8

        for _ in range(starts):
            draws = (60, len(kinds))
            steepness = rng.choice([-1, 1], (60, 1)) * (
                rng.uniform(0.3, 3.5) + rng.normal(0, 0.3, draws)
            )
            rates = rng.uniform(0, 1, draws) ** 2 * np.where(kinds == "guess", 0.6, 0.2)
            others = {
                "location": rng.normal(0, 1, draws),
                "slope": steepness,
                "beyond": rng.choice([0, 1]) * rng.exponential(0.5, draws),
            }
            points = np.select([kinds == kind for kind in others], list(others.values()), rates)
            start, bounds = points[self.losses(points, hold).argmin()], [limits[k] for k in kinds]
            found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds)
            best = min(best, found.fun)
        orders = gammaln(self.correct + self.wrong + 1) - gammaln(self.correct + 1)
        return (orders - gammaln(self.wrong + 1)).sum() - best

    def hold_threshold(self, p, curve, sign, level, side, values, beyond):
        """Move all the locations, or else scale all the slopes. A `p` of None is the PSE."""
        location, slope, guess, lapse = (values[name][:, [curve]] for name in NAMES)
        share = 0.5 if p is None else (p - guess) / np.maximum(1 - guess - lapse, 0)
        # A curve that falls short of p has no threshold, but the secant's quantile is periodic.
        share = np.where((share > 0) & (share < 1), share, np.nan)
        wanted = self.standard("location", level) + side * beyond - location
        if "location" in self.matrices:
            values["location"] += wanted - self.quantile(share) / slope
        else:
            values["slope"] *= self.quantile(share) / slope / wanted
        values["slope"][sign * values["slope"][:, curve] < 0] = np.nan

    def hold_jnd(self, curve, jnd, side, values, beyond):
        location, slope = (values[name][:, [curve]] for name in NAMES[:2])
        ends, jnd = self.quantile(np.array([0.25, 0.75])) / slope, jnd * np.exp(side * beyond)
        if self.ratios:
            now = np.ptp(np.exp(self.origin + location + ends), axis=1, keepdims=True) / 2
            values["location"] += np.log(jnd / now)
        else:
            values["slope"] *= np.ptp(ends, axis=1, keepdims=True) * self.stretch / 2 / jnd

    def hold_coefficient(self, name, cell, signs, value, side, values, beyond):
        cells, value = self.matrices[name][:, cell] > 0, self.standard(name, value)
        if name == "slope":
            moved = np.sinh(np.arcsinh(value) + side * beyond)
            value = np.where(moved * value > 0, moved, np.nan)
        elif name == "location":
            value = value + side * beyond
            values["slope"][(signs * values["slope"] < 0)[:, cells].any(axis=1)] = np.nan
        else:
            value = value + side * beyond / 10
            value[(value < 0) | (value > 0.99)] = np.nan
            # The model has guess + lapse <= 1. Beyond that, a flat line would suit any lapse.
            if name == "lapse" and "guess" in self.matrices:
                values["guess"] = np.minimum(values["guess"], 1 - value)
            elif name == "lapse":
                value[value > 1 - self.options["guess"]] = np.nan
        values[name][:, cells] = value


def intervals(fit, slow, conf_int, rng):
    """One row each of two tables: its estimate, its limits and how to hold it at a value."""
    curves = fit.curves()
    low, high = curves.guess.max(), 1 - curves.lapse.max()
    p, curve = low + 0.6 * (high - low), rng.integers(len(curves))
    signs = np.sign(curves.slope.to_numpy())
    tables = {
        "threshold": partial(fit.threshold, p, conf_int=conf_int),
        "pse": partial(fit.pse, conf_int=conf_int),
        "jnd": partial(fit.jnd, conf_int=conf_int),
        "coefficients": lambda: pd.concat([fit.params, fit.profile_conf_int(conf_int)], axis=1),
    }
    for kind in ("threshold" if low < high else "pse", rng.choice(list(tables)[1:])):
        table, row, hold = tables[kind](), curve, None
        estimates = table.iloc[:, 0]
        rounding = 1e-12 * estimates.abs().clip(upper=1e300)
        assert estimates.between(table.lower - rounding, table.upper + rounding).all()
        if kind == "coefficients":
            row = rng.integers(len(table))
            name = slow.kinds[row]
            if slow.options[name] != "condition":
                hold = partial(slow.hold_coefficient, name, (slow.kinds[:row] == name).sum(), signs)
        elif kind == "jnd":
            if ("location" if slow.ratios else "slope") in slow.matrices:
                hold = partial(slow.hold_jnd, curve)
        elif table.lower.iloc[row] < table.upper.iloc[row]:
            hold = partial(
                slow.hold_threshold, p if kind == "threshold" else None, curve, signs[curve]
            )
        if hold:
            yield estimates.iloc[row], table[["lower", "upper"]].iloc[row], hold


def nulls(fit, options):
    """For each term that `anova` tests, the model without it and the log-likelihood it implies."""
    varying = [name for name in NAMES if "condition" in str(options[name])]
    for name, statistic in zip(varying, tg.anova(fit).statistic if varying else [], strict=True):
        yield options | {name: "1"}, fit.llf - statistic / 2


def shortfall(rng):
    data, options = simulate(rng)
    with warnings.catch_warnings():
        # A step has no finite slope, and saying so is the right result.
        warnings.filterwarnings("ignore", "The data cannot identify the slope")
        try:
            fit = tg.psychometric("correct + wrong ~ x", data, **options).fit(small_sample=False)
        except ValueError as error:
            if "cannot identify" in str(error):
                return None
            raise
    # The correction for few trials takes a 95% interval about as far out as a plain 99% one.
    slow, conf_int = SlowModel(data, options), rng.choice([0.95, 0.99])
    edge = fit.llf - ndtri((1 + conf_int) / 2) ** 2 / 2
    checks = [
        partial(hold, limit + BEYOND * (limit - estimate), side)
        for estimate, limits, hold in intervals(fit, slow, conf_int, rng)
        for limit, side in zip(limits, (-1, 1), strict=True)
        if np.isfinite(limit) and np.isfinite(estimate) and limit not in (0, estimate)
        # Just beyond a gentle limit of a step's slope, the sign would change.
        if limit * (limit + BEYOND * (limit - estimate)) > 0
    ]
    tests = list(nulls(fit, options))
    with np.errstate(all="ignore"):
        beyond = [slow.maximum(rng, LIMIT_STARTS, hold) - edge for hold in checks]
        beyond += [SlowModel(data, null).maximum(rng, LIMIT_STARTS) - llf for null, llf in tests]
        return max([slow.maximum(rng, STARTS) - fit.llf, *beyond])
