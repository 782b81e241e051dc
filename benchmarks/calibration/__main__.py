"""Print coverage and size on simulated studies: ``python -m benchmarks.calibration``."""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import calibration
from benchmarks.scenarios import command_line

RATES = ["covered", "wald_covered", "rejected", "wald_rejected"]


def simulate(scenario, share, seed):
    rng = np.random.default_rng([seed, *scenario.setting.encode()])
    count = max(1, round(scenario.trials * share))
    rates = pd.DataFrame([scenario.trial(rng) for _ in range(count)], columns=RATES, dtype=float)
    labels = {"quantity": scenario.quantity, "setting": scenario.setting, "studies": count}
    return labels | (100 * rates.mean()).to_dict()


def main():
    modules, arguments = command_line(calibration, __doc__)
    scenarios = [
        scenario
        for module in modules.values()
        for scenario in module.scenarios()
        if arguments.only in f"{scenario.quantity} {scenario.setting}"
    ]
    work = (delayed(simulate)(each, arguments.share, arguments.seed) for each in scenarios)
    settings = pd.DataFrame(Parallel(arguments.jobs)(work))
    print(settings.round(1).to_string(index=False), file=sys.stderr)
    table = settings.groupby("quantity", sort=False).agg(
        **{
            "settings": ("setting", "size"),
            "studies": ("studies", "sum"),
            "coverage": ("covered", "mean"),
            "least coverage": ("covered", "min"),
            "Wald coverage": ("wald_covered", "mean"),
            "size": ("rejected", "mean"),
            "greatest size": ("rejected", "max"),
            "Wald size": ("wald_rejected", "mean"),
        }
    )
    print(table.round(1).to_csv(), end="")


if __name__ == "__main__":
    main()
