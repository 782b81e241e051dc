"""Random work, spread over processes with results that do not depend on their number."""

from collections.abc import Callable, Iterable
from numbers import Integral

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from thurstone_glm._types import Seed

_SECONDS_BEFORE_PROGRESS = 2


def map_seeded[Result](
    work: Callable[[np.random.Generator, int], Iterable[Result]],
    count: int,
    *,
    rng: Seed,
    n_jobs: int = 1,
    chunk: int = 25,
    progress: bool = True,
) -> list[Result]:
    """Collect `count` results, a `chunk` at a time from ``work(generator, how_many)``.

    Each chunk has a generator of its own. A progress bar appears if the work takes long.
    """
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is a number of processes, or -1 for all cores, not {n_jobs!r}.")
    sizes = [min(chunk, count - done) for done in range(0, count, chunk)]
    # Drawing the seed, unlike spawning, follows the state of a generator that was passed in.
    seeds = np.random.SeedSequence(np.random.default_rng(rng).integers(2**32, size=4))
    generators = map(np.random.default_rng, seeds.spawn(len(sizes)))
    calls = (delayed(work)(*arguments) for arguments in zip(generators, sizes, strict=True))
    results: list[Result] = []
    with tqdm(
        total=count, delay=_SECONDS_BEFORE_PROGRESS, leave=False, disable=not progress
    ) as bar:
        for size, part in zip(sizes, Parallel(n_jobs, return_as="generator")(calls), strict=True):
            results.extend(part)
            bar.update(size)
    return results
