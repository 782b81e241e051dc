"""The links on many values, against the cost of one normal distribution function."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

import thurstone_glm as tg
from benchmarks.timing import Job, Python, R
from thurstone_glm.links import PROTOCOLS


def senspy_call(function, *arguments, **options):
    """The peer that calls one of sensPy's functions."""

    def prepare():
        import senspy

        return partial(getattr(senspy, function), *arguments, **options)

    return Python("senspy", prepare)


def jobs():
    rng = np.random.default_rng(0)
    d = rng.uniform(0, 4, 10**6)
    yardstick = {"ndtr": Python("scipy", lambda: partial(ndtr, d))}
    for name in [*PROTOCOLS, "double-triangle"]:
        link = tg.link(name)
        to_pc, to_dprime = partial(link.inverse, d), partial(link, link.inverse(d))
        yield Job(f"{name} pc", "arrays", "1,000,000", to_pc, yardstick, target=1 / 5)
        yield Job(f"{name} d′", "arrays", "1,000,000", to_dprime, yardstick, target=1 / 10)
    link = tg.Triangle()
    for method in ("inverse_deriv", "inverse_deriv2", "deriv", "deriv2"):
        values = d if method.startswith("inverse") else link.inverse(d)
        ours = partial(getattr(link, method), values)
        yield Job(f"triangle {method}", "arrays", "1,000,000", ours)
    for size in (10, 100):
        pc = rng.uniform(0.4, 0.95, size)
        peers = {
            "sensR": R("sensR", 'rescale(pc = d$pc, method = "tetrad")', pd.DataFrame({"pc": pc})),
            "sensPy": senspy_call("psy_inv", pc, "tetrad"),
        }
        yield Job("rescale", "arrays", f"{size:,}", partial(tg.rescale, "tetrad", pc=pc), peers)
