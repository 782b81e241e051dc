"""The least bulk ESS a second on the five-observer model: ``python -m benchmarks.bayes_speed``.

Each sampler runs in a new process, with its default length and one chain at a time, and is timed
from the start of that process to its end. ArviZ then finds the ESS of each one's ten
population-level parameters. The peers' lapse rates are beta variables and ours are logit-normal.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from thurstone_glm.fitting.sample import mixing

DATA = Path(__file__).parents[1] / "examples" / "five_observers.csv"
TARGET = 2.0

# Each script takes a seed, reads d.csv, and writes its chains one after another to draws.txt.
OURS = """
import sys, numpy as np, pandas as pd, thurstone_glm as tg
posterior = tg.psychometric(
    "correct + wrong ~ x",
    pd.read_csv("d.csv"),
    location="C(condition, tg.Helmert) + (C(condition, tg.Helmert) || observer)",
    slope="0 + C(condition) + (0 + C(condition) || observer)",
    lapse="1 + (1 | observer)",
    symmetric=True,
).sample(rng=int(sys.argv[1]), progress=False)
np.savetxt("draws.txt", posterior.draws)
"""
PALAMEDES = """
import sys, numpy as np, pandas as pd, pypalamedes.pfhb as pfhb
d = pd.read_csv("d.csv")
data = dict(x=d.x, y=d.correct, n=d.correct + d.wrong, s=d.observer, c=d.condition)
samples = pfhb.fit_model(
    {name: column.to_numpy() for name, column in data.items()},
    "a", np.array([[0.5, 0.5], [-1, 1]]), "gamma_eq_lambda", 1, "seed", int(sys.argv[1]) + 1,
)["samples"]
names = "amu", "asigma", "bmu", "bsigma", "lmu", "lkappa"
np.savetxt("draws.txt", np.concatenate([samples[name] for name in names], axis=2).reshape(-1, 10))
"""
JAGS = """
suppressMessages(library(rjags))
d <- read.csv("d.csv")
text <- "model {
  for (i in 1:N) {
    z[i] <- pow(10, b[s[i], c[i]]) * (x[i] - a[s[i], 1] - (c[i] - 1.5) * a[s[i], 2])
    k[i] ~ dbin(l[s[i]] + (1 - 2 * l[s[i]]) * ilogit(z[i]), n[i])
  }
  for (j in 1:5) {
    for (e in 1:2) {
      a[j, e] ~ dnorm(amu[e], pow(asd[e], -2))
      b[j, e] ~ dnorm(bmu[e], pow(bsd[e], -2))
    }
    l[j] ~ dbeta(lmu * kappa, (1 - lmu) * kappa)
  }
  for (e in 1:2) {
    amu[e] ~ dnorm(0, 1 / (72 * e * e))
    asd[e] ~ dunif(0, sqrt(72) * e)
    bmu[e] ~ dnorm(-0.107, 1 / 2.25)
    bsd[e] ~ dunif(0, 1.5)
  }
  lmu ~ dbeta(1, 10)
  kappa ~ dgamma(1, 0.002)
}"
data <- with(d, list(
  N = nrow(d), x = x, k = correct, n = correct + wrong, s = observer, c = condition))
starts <- lapply(1:4, function(chain) list(
  l = rep(0.03, 5), lmu = 0.03, kappa = 10, .RNG.name = "base::Mersenne-Twister",
  .RNG.seed = 4 * as.integer(commandArgs(TRUE)) + chain))
model <- jags.model(textConnection(text), data, starts, n.chains = 4, n.adapt = 1000, quiet = TRUE)
update(model, 1000, progress.bar = "none")
kept <- c("amu", "asd", "bmu", "bsd", "lmu", "kappa")
draws <- coda.samples(model, kept, 5000, progress.bar = "none")
write.table(as.matrix(draws), "draws.txt", row.names = FALSE, col.names = FALSE)
"""


def samplers():
    """The program, the script and the number of chains of each sampler that is installed."""
    found = {"thurstone_glm": (sys.executable, OURS, 4)}
    if importlib.util.find_spec("pypalamedes") and shutil.which("jags"):
        found["pypalamedes"] = sys.executable, PALAMEDES, 3
    check = ["Rscript", "-e", "library(rjags)"]
    if shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode:
        found["JAGS"] = "Rscript", JAGS, 4
    return found


def measure(program, script, chains, seed):
    quiet = {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg", "QT_QPA_PLATFORM": "offscreen"}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(DATA, Path(folder, "d.csv"))
        Path(folder, "script").write_text(script)
        start, before = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(
            [program, "script", str(seed)],
            cwd=folder,
            env=os.environ | quiet,
            capture_output=True,
            text=True,
        )
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - before
        if done.returncode:
            raise RuntimeError(done.stderr[-500:])
        draws = np.loadtxt(Path(folder, "draws.txt"))
    ess = mixing(draws.reshape(chains, -1, draws.shape[1]))[0].min()
    return {"seconds": seconds, "ESS": ess, "ESS/s": ess / seconds, "ESS/CPU s": ess / cpu}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the table has the medians of these")
    seeds = range(parser.parse_args().runs)
    medians = {
        name: pd.DataFrame([measure(*sampler, seed) for seed in seeds]).median()
        for name, sampler in samplers().items()
    }
    table = pd.DataFrame(medians).T
    table["ratio"] = table["ESS/s"].iloc[0] / table["ESS/s"]
    print(table.round(1).to_string())
    return int((table["ratio"].iloc[1:] < TARGET).any())


if __name__ == "__main__":
    raise SystemExit(main())
