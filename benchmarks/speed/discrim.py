"""Single tests, one at a time and in batches."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import thurstone_glm as tg
from benchmarks.speed.links import senspy_call
from benchmarks.timing import Job, Python, R

LOOPED = 100


@dataclass
class Repeated:
    """A peer that takes tests one by one, timed on a share of them and scaled up."""

    peer: Python | R
    times: int

    @contextmanager
    def stopwatch(self):
        with self.peer.stopwatch() as once:
            yield lambda: once() * self.times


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
    total = rng.integers(20, 200, 10_000)
    correct = rng.binomial(total, rng.uniform(0.3, 0.9, len(total)))
    k, n = correct[:LOOPED], total[:LOOPED]
    loop = 'Map(function(k, n) discrim(k, n, method = "triangle"), d$k, d$n)'
    loops = {
        "sensR": R("sensR", loop, pd.DataFrame({"k": k, "n": n})),
        "sensPy": senspy_loop(k.tolist(), n.tolist()),
    }
    ours = partial(tg.discrim, k, n, "triangle")
    yield Job("discrim, exact", "arrays", f"{LOOPED} tests", ours, loops)
    times = len(total) // LOOPED
    scaled = {f"{name} ({times} × {LOOPED})": Repeated(peer, times) for name, peer in loops.items()}
    ours = partial(tg.discrim, correct, total, "triangle")
    yield Job("discrim, exact", "arrays", "10,000 tests", ours, scaled, target=100)
