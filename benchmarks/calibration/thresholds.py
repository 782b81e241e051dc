"""Coverage of threshold intervals, and the size of the test that two locations are equal."""

import warnings
from functools import partial

import numpy as np
from scipy.special import expit, logit

import thurstone_glm as tg
from benchmarks.scenarios import Scenario

SLOPE, LAPSE = 1.5, 0.02
LEVELS = np.linspace(-2.5, 2.5, 8)
# The true guess rate, the probability that defines the threshold, and how the curve is fitted.
TASKS = {
    "yes/no": (LAPSE, 0.5, {"lapse": LAPSE, "symmetric": True}),
    "yes/no, free lapse": (LAPSE, 0.75, {"lapse": "1", "symmetric": True}),
    "2-AFC": (0.5, 0.75, {"guess": 0.5, "lapse": LAPSE}),
    "2-AFC, free lapse": (0.5, 0.75, {"guess": 0.5, "lapse": "1"}),
    "3-AFC, free lapse": (1 / 3, 2 / 3, {"guess": 1 / 3, "lapse": "1"}),
}


def chance(x, location, guess):
    return guess + (1 - guess - LAPSE) * expit(SLOPE * (x - location))


def analyse(analysis, model):
    """The analysis of the fit; nothing if the data are refused, since then no claim is made."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The data cannot identify the slope")
        try:
            return analysis(model.fit())
        except ValueError as error:
            if "cannot identify" in str(error) or "outside the curve's range" in str(error):
                return {}
            raise


def coverage(task, location, fit):
    guess, p, _ = TASKS[task]
    truth = location + logit((p - guess) / (1 - guess - LAPSE)) / SLOPE
    tables = {"covered": fit.threshold(p), "wald_covered": fit.threshold(p, method="wald")}
    return {name: t.lower.item() <= truth <= t.upper.item() for name, t in tables.items()}


def constant_stimuli(task, trials, rng):
    guess, _, options = TASKS[task]
    location, each = rng.uniform(-0.5, 0.5), trials // len(LEVELS)
    correct = rng.binomial(each, chance(LEVELS, location, guess))
    model = tg.Psychometric(correct, LEVELS, total=each, **options)
    return analyse(partial(coverage, task, location), model)


def staircase(task, trials, rng):
    guess, _, options = TASKS[task]
    location, rates = rng.uniform(-0.5, 0.5), (0, 2 * LAPSE) if guess == LAPSE else (guess, LAPSE)
    grid = np.linspace(-4, 4, 33), np.linspace(-2, 2, 21), np.geomspace(0.2, 2, 9)
    stair = tg.Staircase(*grid, "logistic", *rates, rng=rng, max_trials=trials)
    for probe in stair:
        stair.update(rng.random() < chance(probe, location, guess))
    model = tg.psychometric("response ~ probe", stair.history, **options)
    return analyse(partial(coverage, task, location), model)


def equal_locations(task, trials, rng):
    guess, _, options = TASKS[task]
    x, each = np.tile(LEVELS, 2), trials // len(LEVELS)
    correct = rng.binomial(each, chance(x, rng.uniform(-0.5, 0.5), guess))
    data = {"x": x, "correct": correct, "condition": np.repeat(["a", "b"], len(LEVELS))}

    def tests(fit):
        methods = {"rejected": None, "wald_rejected": "wald"}
        return {
            name: tg.pairwise(fit, "condition", method=method, conf_int=None).pvalue.item() < 0.05
            for name, method in methods.items()
        }

    model = tg.psychometric("correct ~ x", data, location="condition", total=each, **options)
    return analyse(tests, model)


def scenarios():
    for task in TASKS:
        for trials in (24, 48, 96, 200, 800):
            trial = partial(constant_stimuli, task, trials)
            yield Scenario("threshold, constant stimuli", f"{task}, {trials} trials", trial, 400)
    for task in ("yes/no", "2-AFC"):
        for trials in (48, 200):
            trial = partial(staircase, task, trials)
            yield Scenario("threshold, staircase", f"{task}, {trials} adaptive trials", trial, 400)
    for task in ("yes/no", "2-AFC, free lapse"):
        for trials in (48, 96, 400):
            trial = partial(equal_locations, task, trials)
            yield Scenario("difference of locations", f"{task}, 2 × {trials} trials", trial, 1000)
