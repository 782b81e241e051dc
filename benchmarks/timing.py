"""Time our calls and the peers' side by side.

A shared machine's speed can change severalfold within seconds, so the contenders take short
turns. Each has a *stopwatch*: a function that runs one turn and returns its least time.
"""

import cProfile
import importlib.util
import pstats
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import pandas as pd

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
TURNS, SECONDS_A_TURN, SECONDS_FOR_ALL_TURNS = 8, 0.06, 3
SECONDS_BEFORE_GIVING_UP = 60
_VERY_SLOW = 10
R_SCRIPT = """
if (!suppressMessages(require({package}))) quit(status = 3)
if (file.exists("d.csv")) d <- read.csv("d.csv", stringsAsFactors = TRUE)
{setup}
run <- function() suppressMessages(suppressWarnings({{ {call} }}))
turns <- file("stdin", "r")
while (length(readLines(turns, 1))) {{
    times <- c()
    while (sum(times) < {seconds}) {{
        start <- Sys.time()
        run()
        times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    }}
    cat("\\nleast:", min(times), "\\n")
    flush(stdout())
}}
"""


class AbsentError(Exception):
    """The peer is not installed."""


def best_time(call, seconds=SECONDS_A_TURN):
    """The least of repeated timings, which a busy machine disturbs least."""
    least, end = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        least = min(least, time.perf_counter() - start)
    return least


def take_turns(stopwatches):
    """The least time of each stopwatch, by name; or the error that stopped it."""
    results, spent = {}, dict.fromkeys(stopwatches, 0.0)
    for turn in range(TURNS):
        for name in [name for name in spent if spent[name] < SECONDS_FOR_ALL_TURNS]:
            start = time.perf_counter()
            try:
                results[name] = min(stopwatches[name](), results.get(name, float("inf")))
            except Exception as error:  # a peer's failure is a result, not a reason to stop
                results[name] = error
                del spent[name]
                continue
            # The first turn includes start-up, so only a very slow job is spared a second.
            took = time.perf_counter() - start
            spent[name] += took if turn or min(took, results[name]) > _VERY_SLOW else 0
    return results


def print_profile(call):
    profile = cProfile.Profile()
    profile.runcall(best_time, call, TURNS * SECONDS_A_TURN)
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

    @contextmanager
    def stopwatch(self):
        yield partial(self._turn, cache(self.prepare))

    def _turn(self, prepared):
        if importlib.util.find_spec(self.module) is None:
            raise AbsentError
        with warnings.catch_warnings(action="ignore"):
            return best_time(prepared())


@dataclass
class R:
    """A peer in R. `call` is timed after `setup`, with `data` as the data frame ``d``."""

    package: str
    call: str
    data: pd.DataFrame | None = None
    setup: str = ""

    @contextmanager
    def stopwatch(self):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            yield partial(self._turn, cache(lambda: stack.enter_context(self._start(folder))))

    def _start(self, folder):
        if self.data is not None:
            self.data.to_csv(folder / "d.csv", index=False)
        (folder / "peer.R").write_text(R_SCRIPT.format(seconds=SECONDS_A_TURN, **vars(self)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([rscript(), "peer.R"], cwd=folder, text=True, **pipes)

    def _turn(self, started):
        process, printed = started(), []
        print(file=process.stdin, flush=True)
        deadline = threading.Timer(SECONDS_BEFORE_GIVING_UP, process.kill)
        deadline.start()
        try:
            for line in process.stdout:
                if line.startswith("least:"):
                    return float(line.split()[1])
                printed += line.split()
            if process.wait() == -signal.SIGKILL:
                raise subprocess.TimeoutExpired(self.call, SECONDS_BEFORE_GIVING_UP)
        finally:
            deadline.cancel()
        raise AbsentError if process.wait() == 3 else RuntimeError(" ".join(printed)[:200])


def rscript():
    if (path := shutil.which("Rscript")) is None:
        raise AbsentError
    return path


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
