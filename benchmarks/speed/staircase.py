"""One staircase trial (choose a probe, record the response), set-up, saving and loading."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtr

import thurstone_glm as tg
from benchmarks.timing import Job, Python

SHAPES = [(41, 41, 21), (101, 201, 101), (201, 501, 201)]


def grid(shape):
    probes, locations, scales = shape
    return (
        np.linspace(-15, 15, probes),
        np.linspace(-10, 10, locations),
        np.geomspace(0.5, 10, scales),
    )


def observer():
    """A simulated observer."""
    rng = np.random.default_rng(0)
    return lambda probe: bool(rng.random() < 0.025 + 0.95 * ndtr((probe - 1) / 2))


def trial(shape, **options):
    stair, answer = tg.Staircase(*grid(shape), rng=0, **options), observer()

    def step():
        stair.update(answer(stair.next_probe()))

    for _ in range(60):
        step()
    return stair, step


def interleaved(shape):
    stairs = tg.InterleavedStaircases([tg.Staircase(*grid(shape), rng=n) for n in range(4)], rng=0)
    answer = observer()

    def step():
        stairs.update(answer(stairs.next_probe()[1]))

    for _ in range(4):  # first probes are merely drawn
        step()
    return step


def two_products(shape):
    """The least that a trial can cost."""
    tables = np.random.default_rng(0).random((2, shape[0], shape[1] * shape[2]))
    weights = tables[0, 0].copy()
    return lambda: (tables[0] @ weights, tables[1] @ weights)


def questplus(shape):
    from questplus import QuestPlus

    probes, locations, scales = grid(shape)
    quest = QuestPlus(
        stim_domain={"intensity": probes},
        param_domain={
            "mean": locations,
            "sd": scales,
            "lower_asymptote": [0.025],
            "lapse_rate": [0.025],
        },
        outcome_domain={"response": ["yes", "no"]},
        func="norm_cdf",
        stim_scale="linear",
    )
    answer = observer()

    def step():
        stimulus = quest.next_stim
        response = "yes" if answer(stimulus["intensity"]) else "no"
        quest.update(stim=stimulus, outcome={"response": response})

    return step


def psi(shape):
    from pypalamedes import ampm

    probes, locations, scales = grid(shape)
    settings = {
        "prior_alpha_range": locations,
        "prior_log_beta_range": -np.log10(scales),
        "prior_gamma_range": np.array([0.025]),
        "prior_lambda_range": np.array([0.025]),
        "stim_range": probes,
        "pf": "cumulative_normal",
        "num_trials": 100_000,
    }
    state, answer = (
        [ampm.setup_pm(*(item for pair in settings.items() for item in pair))],
        observer(),
    )

    def step():
        state[0] = ampm.update_pm(state[0], int(answer(state[0]["x_current"])))

    return step


def jobs():
    for shape in SHAPES:
        size = " × ".join(map(str, shape))
        peers = {}
        if shape != SHAPES[-1]:
            peers = {
                "questplus": Python("questplus", partial(questplus, shape)),
                "pypalamedes": Python("pypalamedes", partial(psi, shape)),
            }
        stair, step = trial(shape)
        usual = shape == SHAPES[1]
        yield Job("staircase trial", "arrays", size, step, peers, target=10 if usual else 2)
        yield Job("staircase set-up", "arrays", size, partial(tg.Staircase, *grid(shape)))
        if not usual:
            continue
        floor = {"two products": Python("numpy", partial(two_products, shape))}
        yield Job("staircase trial against its floor", "arrays", size, step, floor, target=1 / 1.8)
        subset = trial(shape, subset=0.8)[1]
        yield Job("staircase trial, subset", "arrays", size, subset, floor, target=1 / 3.6)
        yield Job("staircase credible_interval", "arrays", size, stair.credible_interval)
        yield Job("staircase trial, 4 interleaved", "arrays", size, interleaved(shape), peers, 10)
        probes = np.resize(stair.probes, 1000)
        load = partial(trial(shape)[0].load_history, probes, probes > 0)
        yield Job("staircase load_history, 1000 trials", "arrays", size, load)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "stair.json")
            stair.save(path)
            yield Job("staircase save", "arrays", size, partial(stair.save, path))
            yield Job("staircase load", "arrays", size, partial(tg.Staircase.load, path))
