"""Print the speed table: ``python -m benchmarks.speed [MODULE ...] [--only TEXT] [--profile]``."""

import argparse
import importlib
import pkgutil
import subprocess
from contextlib import ExitStack
from functools import partial

from benchmarks import speed
from benchmarks.timing import AbsentError, best_time, peak_megabytes, print_profile, take_turns

COLUMNS = "feature,interface,size,ms,peak MB,fastest peer,peer ms,ratio,goal,met,floor,floor ms"
OURS, FLOOR = "ours", "floor"


def race(job):
    """Our time, the floor's if there is one, and each peer's time or error by its name."""
    own = {OURS: job.ours} | ({FLOOR: job.floor.call} if job.floor else {})
    with ExitStack() as stack:
        peers = {name: stack.enter_context(peer.stopwatch()) for name, peer in job.peers.items()}
        results = take_turns({name: partial(best_time, call) for name, call in own.items()} | peers)
    for name in own:
        if isinstance(results[name], Exception):
            raise results[name]
    return results.pop(OURS), results.pop(FLOOR, None), results


def fastest_peer(results):
    """The quickest peer's name and time; without one, what became of each."""
    times, notes = {}, []
    for name, result in results.items():
        match result:
            case subprocess.TimeoutExpired():
                times[f"{name} (stopped)"] = result.timeout
            case Exception():
                notes.append(f"{name} {'absent' if isinstance(result, AbsentError) else 'fails'}")
            case _:
                times[name] = result
    return min(times.items(), key=lambda item: item[1], default=("; ".join(notes), None))


def milliseconds(seconds):
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def measure(job):
    job.ours()
    seconds, least, results = race(job)
    memory = "" if job.interface == "command" else f"{peak_megabytes(job.ours):.1f}"
    peer, peer_seconds = fastest_peer(results)
    goals, compared = {}, ["", ""]
    if peer_seconds is not None:
        compared = [milliseconds(peer_seconds), f"{peer_seconds / seconds:.2f}"]
        goals[f"{job.target:.3g}×"] = peer_seconds / seconds >= job.target
    if job.limit is not None:
        goals[f"{milliseconds(job.limit)} ms"] = seconds <= job.limit
    met = "" if not goals else "yes" if all(goals.values()) else "NO"
    floor = ["", ""]
    if met == "NO" and job.floor is not None and peer_seconds is not None:
        floor = [job.floor.name, milliseconds(least)]
        if peer_seconds / least < job.target:
            met = "cannot"
    ours = [job.feature, job.interface, job.size, milliseconds(seconds), memory]
    return [*ours, peer, *compared, " and ".join(goals), met, *floor]


def main():
    known = [m.name for m in pkgutil.iter_modules(speed.__path__) if not m.name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--only", default="", help="run the jobs whose row contains this text")
    parser.add_argument("--profile", action="store_true", help="show where each job's time goes")
    arguments = parser.parse_args()
    print(COLUMNS)
    for module in arguments.modules:
        for job in importlib.import_module(f"benchmarks.speed.{module}").jobs():
            if arguments.only in f"{job.feature} {job.interface} {job.size}":
                cells = (f'"{cell}"' if "," in cell else cell for cell in measure(job))
                print(",".join(cells), flush=True)
                if arguments.profile:
                    print_profile(job.ours)


if __name__ == "__main__":
    main()
