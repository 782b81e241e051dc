"""Power, sample size, sequential tests and simulated counts."""

from functools import partial

import numpy as np

import thurstone_glm as tg
from benchmarks.speed.links import senspy_call
from benchmarks.timing import Job, R


def jobs():
    for n in (30, 300, 3000):
        peers = {
            "sensR": R("sensR", f'd.primePwr(0.9, sample.size = {n}, method = "triangle")'),
            "sensPy": senspy_call("dprime_power", 0.9, n, "triangle"),
        }
        yield Job(
            "power", "arrays", f"n = {n}", partial(tg.power, "triangle", n, dprime=0.9), peers
        )
        peers = {
            "sensR": R("sensR", f"findcr({n}, p0 = 1/3)"),
            "sensPy": senspy_call("find_critical", n, p0=1 / 3),
        }
        ours = partial(tg.critical_count, "triangle", n)
        yield Job("critical_count", "arrays", f"n = {n}", ours, peers)

    n = np.arange(1, 1001)
    curve = 'sapply(1:1000, function(n) d.primePwr(0.9, sample.size = n, method = "triangle"))'
    ours = partial(tg.power, "triangle", n, dprime=0.9)
    yield Job("power", "arrays", "1,000 sizes", ours, {"sensR": R("sensR", curve)})
    ours = partial(tg.detectable_dprime, "triangle", n)
    yield Job("detectable_dprime", "arrays", "1,000 sizes", ours)

    for d in (2, 0.9, 0.5):
        call = (
            f'd.primeSS({d}, target.power = 0.8, method = "triangle", statistic = "stable.exact")'
        )
        peers = {
            "sensR": R("sensR", call),
            "sensPy": senspy_call("dprime_sample_size", d, "triangle", target_power=0.8),
        }
        ours = partial(tg.sample_size, "triangle", dprime=d)
        yield Job("sample_size", "arrays", f"d′ = {d}", ours, peers)
    yield Job(
        "sample_size_table", "arrays", "10 protocols", partial(tg.sample_size_table, dprime=1)
    )

    answers = np.random.default_rng(0).random(1000) < 0.34
    yield Job(
        "SequentialTest",
        "arrays",
        "1,000 answers",
        lambda: tg.SequentialTest("triangle", pd=0.02).update(answers),
    )
    for judges in (30, 10_000):
        peers = {
            "sensR": R("sensR", f'discrimSim({judges}, 10, 1.5, 0.5, "triangle")'),
            "sensPy": senspy_call("discrim_sim", judges, 10, 1.5, "triangle", 0.5),
        }
        ours = partial(tg.simulate_discrim, "triangle", 10, dprime=1.5, sd=0.5, size=judges)
        yield Job("simulate_discrim", "arrays", f"{judges:,} judges", ours, peers)
