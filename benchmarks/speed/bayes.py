"""Posteriors, against the time that JAGS needs for the same least effective sample size.

Both run two chains, warm-up included, on the same models and priors; JAGS has no triangle link, so
the protocol is 2-AFC. Its time after warm-up is scaled by the ratio of the effective sample sizes.
"""

import subprocess
import tempfile
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, ndtr

import thurstone_glm as tg
from benchmarks.timing import AbsentError, Floor, Job, Python, rscript
from thurstone_glm.fitting.sample import library, mixing

CHAINS = 2
SCRIPT = """
if (!suppressMessages(require(rjags))) quit(status = 3)
load.module("mix", quiet = TRUE)
d <- read.csv("d.csv")
starts <- lapply(1:{chains}, function(c) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = c))
seconds <- function(since) as.numeric(Sys.time() - since, units = "secs")
began <- Sys.time()
model <- jags.model("model", c(as.list(d), N = nrow(d), n = {total}), starts, {chains},
                    n.adapt = 200, quiet = TRUE)
warm <- seconds(began)
began <- Sys.time()
draws <- coda.samples(model, strsplit("{kept}", " ")[[1]], {length}, progress.bar = "none")
cat(warm, seconds(began))
write.table(as.matrix(draws), "draws.txt", row.names = FALSE, col.names = FALSE)
"""
PRODUCTS = """
  for (i in 1:N) { k[i] ~ dbin(phi(b[product[i]] / sqrt(2)), n) }
  for (p in 1:max(product)) { b[p] ~ dnorm(0, 1 / 9) }"""
# Each judge's effect is centred on the shared mean, with which JAGS mixes far better.
JUDGES = """
  for (i in 1:N) { k[i] ~ dbin(phi((u[judge[i]] + e[product[i]] - mean(e)) / sqrt(2)), n) }
  for (p in 1:max(product)) { e[p] ~ dnorm(0, 1 / 9); b[p] <- mu + e[p] - mean(e) }
  for (j in 1:max(judge)) { u[j] ~ dnorm(mu, pow(sd, -2)) }
  mu ~ dnorm(0, 1 / (9 + 9 / max(product)))
  sd ~ dnorm(0, 1 / 4) T(0, )"""
REPLICATES = """
  for (i in 1:N) { k[i] ~ dbetabin(pc * (1 / gamma - 1), (1 - pc) * (1 / gamma - 1), n) }
  pc <- phi(b / sqrt(2))
  b ~ dnorm(0, 1 / 9)
  gamma ~ dunif(0, 1)"""
OBSERVERS = """
  for (i in 1:N) {
    k[i] ~ dbin(lapse + (1 - 2 * lapse) * ilogit(slope * (x[i] - a[judge[i]])), n)
  }
  for (j in 1:max(judge)) { a[j] ~ dnorm(b, pow(sd, -2)) }
  b ~ dnorm(0, 1 / 81)
  sd ~ dnorm(0, 4 / 81) T(0, )
  steepness ~ dnorm(0.166, 1 / 0.5625); slope <- pow(10, steepness)
  rate ~ dnorm(-3.5, 0.64); lapse <- ilogit(rate)"""


@dataclass
class Jags:
    """A peer: the `model` text, monitoring `kept` for `length` iterations."""

    ours: Callable
    model: str
    kept: str
    data: pd.DataFrame
    total: int
    length: int = 2000

    def stopwatch(self):
        return nullcontext(partial(self._turn, cache(lambda: self.ours().summary()["ess"].min())))

    def _turn(self, our_ess):
        with tempfile.TemporaryDirectory() as folder:
            self.data.to_csv(Path(folder, "d.csv"), index=False)
            Path(folder, "model").write_text(f"model {{ {self.model} }}")
            Path(folder, "peer.R").write_text(SCRIPT.format(chains=CHAINS, **vars(self)))
            done = subprocess.run([rscript(), "peer.R"], cwd=folder, capture_output=True, text=True)
            if done.returncode == 3:
                raise AbsentError
            draws = np.loadtxt(Path(folder, "draws.txt"), ndmin=2)
        warm_up, sampling = map(float, done.stdout.split()[-2:])
        theirs = mixing(draws.reshape(CHAINS, self.length, -1))[0].min()
        return warm_up + sampling * our_ess() / theirs


def bare_sampler(size, rows):
    """NUTS on its easiest posterior, a standard normal, with one special function of the rows."""
    nutpie, eta = library("nutpie"), np.zeros(rows)

    def density(point):
        log_ndtr(eta)
        return -point @ point / 2, -point

    model = nutpie.compiled_pyfunc.from_pyfunc(
        size, lambda: density, lambda *_: lambda x: {"x": x}, [np.dtype(float)], [(size,)], ["x"]
    )
    options = {"tune": 100, "target_accept": 0.62, "progress_bar": False, "return_raw_trace": True}
    nutpie.sample(model, draws=1000, chains=CHAINS, cores=1, seed=1, **options)


def sampling(name, size, model, parameters, *peer):
    ours = partial(model.sample, chains=CHAINS, rng=1, progress=False)
    jags = Jags(ours, *peer)
    floor = Floor("nutpie on a standard normal", partial(bare_sampler, parameters, len(jags.data)))
    return Job(f"sample, {name}", "formula", size, ours, {"JAGS": jags}, floor=floor)


def crossed(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def panel(judges, rng):
    data = crossed(judge=range(1, judges + 1), product=range(1, 5))
    eta = 0.3 * data["product"] + rng.normal(0, 0.5, judges)[data["judge"] - 1]
    return data.assign(k=rng.binomial(10, ndtr(eta / np.sqrt(2))))


def arviz_loo(posterior):
    converted = posterior().to_arviz()
    return lambda: library("arviz").loo(converted)


def loo_by_rows(posterior):
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", UserWarning
        )  # a few rows are influential, as ArviZ says too
        return posterior().loo(unit="row")


def jobs():
    if not find_spec("nutpie"):
        return
    rng = np.random.default_rng(0)
    for count in (4, 40):
        data = pd.DataFrame({"product": range(1, count + 1), "k": rng.binomial(30, 0.75, count)})
        model = tg.glm("k ~ 0 + C(product)", data, "2afc", total=30)
        yield sampling("glm", f"{count} products", model, count, PRODUCTS, "b", data, 30)
    data = pd.DataFrame({"k": rng.binomial(10, 0.5 + rng.beta(2, 2, 30) / 2)})
    model = tg.betabin("k ~ 1", data, "2afc", corrected=False, total=10)
    yield sampling("betabin, plain", "30 judges", model, 2, REPLICATES, "b gamma", data, 10)
    for count in (6, 20, 200):
        data = panel(count, rng)
        model = tg.glmm("k ~ 0 + C(product) + (1 | judge)", data, "2afc", total=10)
        length = 2000 if count < 200 else 500
        yield sampling(
            "glmm", f"{count} judges", model, count + 5, JUDGES, "b sd", data, 10, length
        )
    posterior = cache(partial(model.sample, chains=CHAINS, rng=1, progress=False))
    size = "200 judges × 4, 2,000 draws"
    peers = {"ArviZ": Python("arviz", partial(arviz_loo, posterior))}
    yield Job("posterior loo", "formula", size, partial(loo_by_rows, posterior), peers)
    for name in ("predictive_check", "individual_dprimes", "predict", "to_arviz"):
        call = partial(lambda name: getattr(posterior(), name)(), name)
        yield Job(f"posterior {name}", "formula", size, call)
    for count in (5, 50):
        data = crossed(judge=range(1, count + 1), x=np.linspace(-4.5, 4.5, 7))
        rise = expit(1.5 * (data["x"] - rng.normal(0, 1, count)[data["judge"] - 1]))
        data["k"] = rng.binomial(40, 0.03 + 0.94 * rise)
        model = tg.psychometric(
            "k ~ x", data, location="1 + (1 | judge)", lapse="1", symmetric=True, total=40
        )
        peer = OBSERVERS, "b sd slope lapse", data, 40, 2000 if count < 50 else 1000
        yield sampling("psychometric", f"{count} observers", model, count + 4, *peer)
