"""Single tests, one at a time and in batches."""

from functools import partial

import numpy as np
import pandas as pd

import thurstone_glm as tg
from benchmarks.speed.links import senspy_call
from benchmarks.timing import Job, Python, R


def senspy_loop(correct, total):
    def prepare():
        import senspy

        return lambda: [senspy.discrim(k, n) for k, n in zip(correct, total, strict=True)]

    return Python("senspy", prepare)


def jobs():
    for statistic in ("exact", "likelihood", "score", "Wald"):
        peers = {
            "sensR": R("sensR", f'discrim(28, 60, method = "triangle", statistic = "{statistic}")'),
            "sensPy": senspy_call("discrim", 28, 60, "triangle", statistic=statistic.lower()),
        }
        ours = partial(tg.discrim, 28, 60, "triangle", statistic=statistic)
        yield Job(f"discrim, {statistic}", "arrays", "1 test", ours, peers)

    rng = np.random.default_rng(0)
    for size, target in [(100, 2), (10_000, 100)]:
        total = rng.integers(20, 200, size)
        correct = rng.binomial(total, rng.uniform(0.3, 0.9, size))
        peers = {
            "sensR": R(
                "sensR",
                'Map(function(k, n) discrim(k, n, method = "triangle"), d$k, d$n)',
                pd.DataFrame({"k": correct, "n": total}),
            ),
            "sensPy": senspy_loop(correct.tolist(), total.tolist()),
        }
        ours = partial(tg.discrim, correct, total, "triangle")
        yield Job("discrim, exact", "arrays", f"{size:,} tests", ours, peers, target)
