"""Plots, from a fit to a drawn figure. No peer draws these, so the goals are times."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import thurstone_glm as tg
from benchmarks.timing import Job


def draw(plot, subject):
    figure = Figure()
    plot(subject, ax=figure.subplots())
    figure.draw_without_rendering()


def jobs():
    rng = np.random.default_rng(0)
    for size in (4, 26, 260):
        table = pd.DataFrame({"x": np.linspace(0.5, 3, size)})
        table["correct"] = rng.binomial(30, tg.Triangle().inverse(table["x"]))
        for feature, formula in (("d′ plot", "correct ~ C(x)"), ("curve plot", "correct ~ x")):
            fit = tg.glm(formula, table, "triangle", total=30).fit()
            yield Job(
                feature, "formula", f"{size} levels", partial(draw, tg.plots.fit, fit), limit=0.5
            )
