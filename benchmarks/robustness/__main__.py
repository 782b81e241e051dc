"""Fit random studies against an independent optimiser: ``python -m benchmarks.robustness``.

Each module has ``STUDIES``, and ``shortfall(rng)``: it simulates one study, fits it, and
returns how far our log-likelihood lies below the independent one, or None if the study was
rightly refused. ``TOLERANCE`` is the shortfall that counts as a miss.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from joblib import Parallel, delayed

from benchmarks import robustness
from benchmarks.scenarios import command_line

OUTCOMES = ["reached", "refused", "missed", "warned", "crashed"]


def attempt(shortfall, tolerance, seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            gap = shortfall(np.random.default_rng(seed))
        except Exception as error:
            return "crashed", repr(error)
    if caught:
        return "warned", caught[0].message
    if gap is None:
        return "refused", None
    return ("reached", None) if gap <= tolerance else ("missed", gap)


def main():
    modules, arguments = command_line(robustness, __doc__)
    print("model,studies," + ",".join(OUTCOMES))
    for name, module in modules.items():
        seeds = [[arguments.seed, n] for n in range(round(module.STUDIES * arguments.share))]
        work = (delayed(attempt)(module.shortfall, module.TOLERANCE, seed) for seed in seeds)
        counts = Counter()
        for seed, (outcome, detail) in zip(seeds, Parallel(arguments.jobs)(work), strict=True):
            counts[outcome] += 1
            if detail is not None:
                print(f"{name} {seed} {outcome}: {detail}", file=sys.stderr)
        print(name, len(seeds), *(counts[outcome] for outcome in OUTCOMES), sep=",", flush=True)


if __name__ == "__main__":
    main()
