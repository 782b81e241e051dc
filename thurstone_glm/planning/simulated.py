"""Power by simulation, for any contrast in any model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.parallel import map_seeded
from thurstone_glm.inference.contrast_table import Analysis
from thurstone_glm.inference.estimable import analyse, estimable, over_parameters
from thurstone_glm.inference.solutions import simulator_of, solution_of
from thurstone_glm.models.resampling import counting_failures, measure, refit_simulated


def simulate_power(
    study: Any,
    contrasts: Any,
    *,
    alpha: float = 0.05,
    n_sims: int = 1000,
    rng: Seed = None,
    n_jobs: int = 1,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """The power of tests of contrasts, by simulating the study.

    Parameters
    ----------
    study : results or callable
        A fit, whose design is repeated with its estimates as the truth: fit a pilot, or the
        counts that you expect. Or a function that takes a generator, simulates one study of
        any design, and returns its fit.
    contrasts : object
        As for `estimable`.
    alpha : float
        The significance level.
    n_sims : int
        How many studies to simulate.
    rng, n_jobs, progress
        As for `bootstrap`.
    **options
        For `estimable`, such as ``factor``, ``adjust``, ``test`` or ``joint_test``.

    Returns
    -------
    DataFrame
        For each contrast the ``power``, its simulation error ``se``, and how many fits
        ``failed``. A failed fit counts as a study that did not reject.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> expected = {"product": ["A", "B"], "correct": [90, 50], "wrong": [30, 70]}
    >>> plan = tg.glm("correct + wrong ~ product", expected, "triangle").fit()
    >>> tg.simulate_power(plan, "A - B", factor="product", n_sims=50, rng=1)
           power   se  failed
    A - B    1.0  0.0       0
    """
    check_probability("alpha", alpha)
    check_integer("n_sims", n_sims)
    if not callable(study):  # the design is the same every time
        where = map(options.get, ("factor", "at", "parameter"))
        contrasts = over_parameters(solution_of(study), contrasts, *where)
    options |= {"conf_int": None}
    example = study(np.random.default_rng(0)) if callable(study) else study
    labels = estimable(example, contrasts, **options).index
    testing = {name: options.pop(name) for name in options.keys() & vars(Analysis())}
    pvalues = partial(_pvalues, contrasts, Analysis(**testing), options)
    if callable(study):
        work = partial(_run_each, study, pvalues)
    else:
        work = partial(refit_simulated, simulator_of(study), pvalues)
    results = map_seeded(work, n_sims, rng=rng, n_jobs=n_jobs, progress=progress)
    found = np.reshape([result for result in results if result is not None], (-1, len(labels)))
    power = (found <= alpha).sum(axis=0) / n_sims
    error = np.sqrt(power * (1 - power) / n_sims)
    return pd.DataFrame({"power": power, "se": error, "failed": n_sims - len(found)}, labels)


def _pvalues(contrasts: Any, analysis: Analysis, options: dict[str, Any], fit: Any) -> Array:
    return analyse(fit, contrasts, analysis, **options)[0]["pvalue"]


def _run_each(
    study: Callable[[np.random.Generator], Any],
    pvalues: Callable[[Any], Any],
    rng: np.random.Generator,
    count: int,
) -> list[Any]:
    results = []
    with counting_failures():
        for _ in range(count):
            try:
                results.append(measure(pvalues, study(rng)))
            except ValueError:
                results.append(None)
    return results
