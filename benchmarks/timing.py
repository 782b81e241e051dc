"""Time our calls and the peers' side by side."""

import cProfile
import importlib.util
import pstats
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
SECONDS_A_TIMING = 0.4
SECONDS_BEFORE_GIVING_UP = 60


def best_time(call):
    """The least of repeated timings, which a busy machine disturbs least."""
    times, spent = [], 0.0
    while spent < SECONDS_A_TIMING or (len(times) < 3 and spent < 3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return min(times)


def print_profile(call):
    profile = cProfile.Profile()
    profile.runcall(best_time, call)
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(30)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@dataclass
class Python:
    """A peer in Python. `prepare()` imports `module` and returns the call to time."""

    module: str
    prepare: Callable

    def seconds(self):
        if importlib.util.find_spec(self.module) is None:
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return best_time(self.prepare())


@dataclass
class R:
    """A peer in R. `call` is timed after `setup`, with `data` as the data frame ``d``."""

    package: str
    call: str
    data: pd.DataFrame | None = None
    setup: str = ""

    def seconds(self):
        if shutil.which("Rscript") is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            load = ""
            if self.data is not None:
                self.data.to_csv(Path(folder, "d.csv"), index=False)
                load = 'd <- read.csv("d.csv", stringsAsFactors = TRUE)'
            Path(folder, "peer.R").write_text(f"""
                if (!suppressMessages(require({self.package}))) quit(status = 3)
                {load}
                {self.setup}
                run <- function() suppressMessages(suppressWarnings({{ {self.call} }}))
                times <- c()
                while (sum(times) < {SECONDS_A_TIMING} || (length(times) < 3 && sum(times) < 3)) {{
                    start <- Sys.time()
                    run()
                    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
                }}
                cat("\\n", min(times))
            """)
            done = subprocess.run(
                ["Rscript", "peer.R"],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=SECONDS_BEFORE_GIVING_UP,
            )
        if done.returncode == 3:
            return None
        if done.returncode:
            raise RuntimeError(" ".join(done.stderr.split())[:200])
        return float(done.stdout.split()[-1])


@dataclass
class Floor:
    """The library calls that a job cannot do without, timed alone where it misses its goal."""

    name: str
    call: Callable


@dataclass
class Job:
    """One row of the speed table."""

    feature: str
    interface: str  # arrays, formula or command
    size: str
    ours: Callable
    peers: dict[str, Python | R] = field(default_factory=dict)
    target: float = 2.0  # the least ratio of the fastest peer's time to ours
    limit: float | None = None  # the most seconds, where the goal is a time
    floor: Floor | None = None
