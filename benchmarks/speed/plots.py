"""Plots, from a result to a PNG of 640 × 480 pixels. Without a peer, the goal is a time."""

import io
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import thurstone_glm as tg
from benchmarks.timing import Floor, Job, R

SECONDS = 0.5


def draw(plot, *subject, **options):
    figure = Figure(figsize=(6.4, 4.8), dpi=100)
    plot(*subject, ax=figure.subplots(), **options)
    figure.savefig(io.BytesIO(), format="png")


EMPTY = Floor("matplotlib's empty axes", partial(draw, lambda ax: ax))


def job(name, size, *call, interface="arrays", sensr=None, **options):
    ours = partial(draw, *call, **options)
    if sensr is None:
        return Job(f"{name} plot", interface, size, ours, limit=SECONDS)
    setup, plot = sensr
    peer = R("sensR", f'png("plot.png", 640, 480); {plot}; dev.off()', setup=setup)
    return Job(f"{name} plot", interface, size, ours, {"sensR": peer}, floor=EMPTY)


def fits(rng):
    for size in (4, 26, 260):
        table = pd.DataFrame({"x": np.linspace(0.5, 3, size)})
        table["correct"] = rng.binomial(30, tg.Triangle().inverse(table["x"]))
        cells, line = (
            tg.glm(f"correct ~ {side}", table, "triangle", total=30).fit() for side in ("C(x)", "x")
        )
        curve = tg.psychometric("correct ~ x", table, guess=1 / 3, total=30).fit()
        judges = tg.glmm("correct ~ 1 + (1 | x)", table, "triangle", total=30).fit()
        pairs = tg.pairwise(cells, "x", control=0.5, method="wald")
        each = partial(job, interface="formula")
        yield each("d′", f"{size} levels", tg.plots.fit, cells)
        yield each("curve", f"{size} levels", tg.plots.fit, line)
        yield each("psychometric", f"{size} levels", tg.plots.fit, curve)
        yield each("contrasts", f"{size - 1} contrasts", tg.plots.contrasts, pairs)
        yield each("judges", f"{size} judges", tg.plots.judges, judges)
        draws = pd.DataFrame(rng.normal(size=(4000, size)))
        yield job("violins", f"{size} × 4,000 draws", tg.plots.violins, draws)


def jobs():
    rng = np.random.default_rng(0)
    yield from fits(rng)
    test = tg.discrim(20, 30, "triangle")
    setup = 'test <- discrim(20, 30, method = "triangle", statistic = "likelihood")'
    yield job("distributions", "one d′", tg.plots.distributions, test, sensr=(setup, "plot(test)"))
    yield job("profile", "one d′", tg.plots.profile, test, sensr=(setup, "plot(profile(test))"))
    ratings, peer = tg.anota(57, 100, 42, 100), ("test <- AnotA(57, 100, 58, 100)", "ROC(test)")
    yield job("ROC", "one curve", tg.plots.roc, ratings, sensr=peer)
    yield job("protocols", "5 protocols", tg.plots.protocols)
    for most in (30, 300, 3000):
        yield job("power", f"n to {most:,}", tg.plots.power, "triangle", range(5, most), dprime=1)
    sequence = tg.SequentialTest("triangle", pd=0.2)
    sequence.update(rng.random(30) < 0.4)
    yield job("sequential", "30 trials", tg.plots.sequential, sequence)
    stair = tg.Staircase(np.linspace(-5, 5, 41), np.linspace(-3, 3, 201), np.geomspace(0.3, 4, 101))
    probes = rng.uniform(-3, 3, 100)
    stair.load_history(probes, probes + rng.normal(size=100) > 0)
    yield job("staircase", "100 trials", tg.plots.staircase, stair)
    yield job("staircase posterior", "201 × 101", tg.plots.staircase_posterior, stair)
    if find_spec("nutpie"):
        model = tg.ThurstoneGLM(rng.binomial(10, 0.6, 100), None, "triangle", total=10)
        posterior = cache(partial(model.sample, rng=1, progress=False))
        yield job(
            "predictive check", "100 rows", lambda ax: tg.plots.predictive_check(posterior(), ax=ax)
        )
