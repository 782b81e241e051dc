"""What the calibration and robustness studies share."""

import argparse
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

PROTOCOLS = ("triangle", "duotrio", "tetrad", "3afc")


@dataclass
class Scenario:
    """One setting of a calibration study.

    ``trial(rng)`` simulates and analyses one study. It returns a dict with any of ``covered``
    and ``rejected`` (of a true null), by the default method at 95% and 5%, and
    ``wald_covered`` and ``wald_rejected``. Values are booleans, or means of several.
    """

    quantity: str  # scenarios are averaged by this, a row of the published table each
    setting: str
    trial: Callable[[np.random.Generator], dict]
    trials: int = 400


def command_line(package, description):
    """The modules of `package` that the user chose, by name, and the other arguments."""
    known = [m.name for m in pkgutil.iter_modules(package.__path__) if not m.name.startswith("_")]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("modules", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--only", default="", help="run the rows that contain this text")
    parser.add_argument("--share", type=float, default=1, help="run this share of the simulations")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="worker processes")
    arguments = parser.parse_args()
    prefix = package.__name__
    return {n: importlib.import_module(f"{prefix}.{n}") for n in arguments.modules}, arguments
