"""The command as a whole process, beside a whole Rscript process that does the same job."""

import subprocess
import sys
import tempfile
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks.speed.files import trials
from benchmarks.timing import PUBLIC_DATA, SECONDS_BEFORE_GIVING_UP, Floor, Job, best_time, rscript
from thurstone_glm.cli import main

run = partial(subprocess.run, check=True, capture_output=True, timeout=SECONDS_BEFORE_GIVING_UP)
# The fit is a statsmodels GLM. Collecting garbage while it loads, or on leaving, is avoidable.
LOAD = "import gc; gc.disable(); import statsmodels.genmod.generalized_linear_model; gc.freeze()"
IMPORT = Floor("importing statsmodels' GLM", partial(run, [sys.executable, "-c", LOAD]))


@dataclass
class Rscript:
    """A peer that starts R, loads sensR and runs `script`."""

    script: str

    def stopwatch(self):
        script = f"library(sensR); {self.script}"
        return nullcontext(lambda: best_time(partial(run, [rscript(), "-e", script])))


def process(*arguments):
    return partial(run, [sys.executable, "-m", "thurstone_glm", *map(str, arguments)])


def beyond_import(*arguments):
    with redirect_stdout(StringIO()):
        assert main([*map(str, arguments)]) == 0


def jobs():
    triangle = ["--protocol", "triangle"]
    yield Job("--help", "command", "", process("--help"), limit=0.3)
    single = {
        "discrim": (["10", "15"], 'discrim(10, 15, method = "triangle")'),
        "power": (
            ["300", "--dprime", "0.9"],
            'd.primePwr(0.9, sample.size = 300, method = "triangle")',
        ),
        "sample-size": (
            ["--dprime", "0.9"],
            'd.primeSS(0.9, target.power = 0.8, method = "triangle", statistic = "stable.exact")',
        ),
    }
    for name, (arguments, script) in single.items():
        ours = process(name, *arguments, *triangle)
        yield Job(name, "command", "one test", ours, {"Rscript, sensR": Rscript(script)})
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.csv")
        script = (
            f'd <- read.csv("{path.as_posix()}"); '
            'fit <- glm(response == "correct" ~ 0 + product, triangle(), d); '
            "summary(fit); confint(fit)"
        )
        fit = ["fit", path, *triangle, "--by", "product"]
        for count in 240, 2_400, 24_000:
            trials(count, rng).to_csv(path, index=False)
            peers = {"Rscript, sensR": Rscript(script)}
            yield Job("fit", "command", f"{count} trials", process(*fit), peers, floor=IMPORT)
            if count == 2_400:
                ours = process(*fit, "--assessor", "judge", "--report", path.with_suffix(".html"))
                yield Job("fit --assessor --report", "command", f"{count} trials", ours)
                ours = process(*fit, "--output", path.with_suffix(".xlsx"))
                yield Job("fit --output", "command", f"{count} trials", ours)
    if (odours := PUBLIC_DATA / "odour_triangles.csv").exists():
        ours = partial(beyond_import, "fit", odours, *triangle, "--formula", "response ~ C(test)")
        yield Job("fit, beyond import", "command", "264 d′", ours, limit=3)
