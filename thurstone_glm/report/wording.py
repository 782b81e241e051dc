"""The sentences and figures that the terminal and the page share."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import pandas as pd

from thurstone_glm._checks import listing
from thurstone_glm.report.findings import Findings

_PROTOCOLS = {
    "anota": "A-not-A",
    "duotrio": "duo-trio",
    "specified-tetrad": "specified tetrad",
    "twofive": "two-out-of-five",
    "twofivef": "two-out-of-five (with forgiveness)",
}
_ADJUSTMENTS = {
    "holm": "p-values adjusted by Holm's method and intervals by Bonferroni's",
    "bonferroni": "p-values and intervals adjusted by Bonferroni's method",
    "sidak": "p-values and intervals adjusted by Šidák's method",
    "fdr": "p-values adjusted for the false discovery rate",
    "tukey": "p-values and intervals adjusted by the Tukey–Kramer method",
    "single-step": "p-values and intervals adjusted by the single-step method",
    "none": "no adjustment for multiplicity",
}


def figure(value: float, decimals: int) -> str:
    """A number with fixed decimals; a dash where there is none."""
    return "–" if math.isnan(value) else f"{round(value, decimals) + 0:.{decimals}f}"


def pvalue(value: float) -> str:
    """A p-value to four decimals, or to two digits if it is smaller."""
    return f"{value:.1e}" if 0 < value < 1e-4 else "<1e-300" if value == 0 else figure(value, 4)


def label(level: Any) -> str:
    """A level, or a combination of several factors' levels."""
    parts = level if isinstance(level, tuple) else (level,)
    return ", ".join(f"{part:.12g}" if isinstance(part, float) else str(part) for part in parts)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def protocol(findings: Findings) -> str:
    _, double, single = findings.link.name.rpartition("double-")
    return f"{'double ' * bool(double)}{_PROTOCOLS.get(single, single.replace('afc', '-AFC'))}"


def dprime(findings: Findings) -> str:
    """What the d′ are: in A-not-A, distances from the reference."""
    return "d′" if findings.reference is None else f"d′ from {listing([findings.reference])}"


def independence(findings: Findings) -> str:
    """Whether trials were treated as independent, which every output states."""
    if findings.model == "independent":
        return "Trials were treated as independent (binomial generalised linear model)."
    groups = f"the {findings.n_judges} levels of {listing([findings.assessor])}"
    start = "Trials were not treated as independent:"
    if findings.judges_differ_in_bias:
        return f"{start} a mixed model lets the response bias, but not d′, vary between {groups}."
    if findings.model == "mixed":
        return (
            f"{start} a mixed model lets d′ vary between {groups}, and each d′ is that of the "
            "median one."
        )
    kind = "chance-corrected " * findings.fit.model.corrected
    return (
        f"{start} a {kind}beta-binomial model lets the rate of correct answers vary between "
        f"{groups}, and each d′ is that of the mean rate."
    )


def rule(findings: Findings) -> str:
    """How the verdicts were reached."""
    kind = {"exact": "exact binomial ", "model": "likelihood-ratio ", "both": ""}[findings.tests]
    pooled = ""
    if findings.tests == "both":
        pooled = (
            " The test of a difference was the exact binomial test of the pooled answers, which "
            "holds because without a difference every answer is a guess."
        )
        if findings.limit is not None:
            pooled += " Similarity had to be shown both in the model and by the pooled answers."
    many = ", without adjustment for multiplicity" * (len(findings.dprimes) > 1)
    start = f"Verdicts rest on one-sided {kind}tests at alpha = {findings.alpha:g}{many}"
    if findings.limit is None:
        return (
            f"{start}: different if d′ was shown to be above 0, and otherwise inconclusive. "
            f"Similarity was not tested, since no limit was set.{pooled}"
        )
    bound = f"{findings.limit:.4g}"
    within = f"between −{bound} and {bound}" if findings.link.signed else f"below {bound}"
    return (
        f"{start}: similar if d′ was shown to be {within} (the similarity limit), even if it was "
        "also shown to be above 0; otherwise different if it was shown to be above 0; and "
        f"otherwise inconclusive.{pooled}"
    )


def contrast_method(findings: Findings) -> str:
    """How the contrasts were tested; empty if there are none."""
    if findings.contrasts is None:
        return ""
    ways = [_ADJUSTMENTS[name] for name in findings.contrasts["adjustment"].unique()]
    small = " (with Williams's correction if they rest on few errors)"
    tests = f"two-sided likelihood-ratio tests{small * (findings.model == 'independent')}"
    return f"Contrasts of d′ had {tests}, with {' or '.join(ways)}."


def remarks(findings: Findings) -> list[str]:
    """What a reader must know about the data and the estimates."""
    found = list(findings.notes)
    if not findings.fit.converged:
        found.insert(0, "The fit did not converge, so these figures may be wrong.")
    if findings.fit.solution.coordinates.aliased.size and findings.shows_coefficients:
        found.append("Some coefficients are aliased: the design cannot tell them apart.")
    found += [*_on_estimates(findings), *_on_intervals(findings)]
    if findings.model == "mixed" and (findings.dprimes["verdict"] == "similar").any():
        found.append(
            "Similar describes the panel: single judges may still tell the products apart."
        )
    return found


def _on_estimates(findings: Findings) -> Iterator[str]:
    """What an average, a 0 or an infinity stands for."""
    dprimes = findings.dprimes["dprime"]
    floored = not findings.link.signed and (dprimes == 0).any()
    infinite = dprimes.abs().eq(math.inf).any()
    if findings.averaged_over:
        yield f"Each d′ is averaged over {listing(findings.averaged_over)}, with equal weights."
        if floored or infinite:
            yield (
                "One level at chance or at 100% can take that average to 0 or to infinity, "
                "whatever the other answers. Look at the levels apart, or if they are judges, make "
                "them a random term."
            )
        return
    if floored:
        yield "A d′ of 0 means that guessing fits best. It has no standard error."
    if infinite:
        yield "Where the answers were all alike, d′ is infinite and has one finite limit."


def _on_intervals(findings: Findings) -> Iterator[str]:
    """Why an interval may seem to contradict its verdict."""
    table = findings.dprimes
    verdict, above = table["verdict"], table["lower"] > 0
    within = table[["lower", "upper"]].abs().max(axis=1) <= (findings.limit or -math.inf)
    if ((verdict == "different") & ~above | (verdict == "similar") & ~within).any():
        yield (
            "The tests are one-sided and the intervals two-sided, so an interval can reach 0 or "
            "the limit although the test rules it out."
        )
    if ((verdict == "inconclusive") & above | (verdict != "similar") & within).any():
        yield (
            "An interval excludes 0 or the limit although the test, which is stricter here, does "
            "not rule it out. The verdicts follow the tests."
        )


def methods(findings: Findings) -> str:
    """A paragraph for a paper."""
    fit = findings.fit
    sentences = [
        f"The {findings.n_trials:,} {protocol(findings)} trials were analysed on the Thurstonian "
        f"d′ scale by maximum likelihood, with the protocol's psychometric function as the link "
        f"(model: {findings.formula}).",
        independence(findings),
    ]
    if findings.model == "mixed":
        way = "numerical quadrature" if fit.method == "quadrature" else "Laplace's approximation"
        sentences.append(
            f"The normal random effects were integrated out by {way}, and tests and intervals "
            "allow for the number of judges through Student's t."
        )
    if findings.reference is not None:
        sentences.append(f"Each d′ was measured from {listing([findings.reference])}.")
    sentences += [
        f"Intervals are two-sided {percent(findings.conf_int)} profile-likelihood intervals.",
        rule(findings),
        contrast_method(findings),
    ]
    if count := len(findings.dropped):
        sentences.append(f"{count} row{' was' if count == 1 else 's were'} left out.")
    sentences.append(f"The analysis used thurstone_glm {version('thurstone_glm')}.")
    return " ".join(filter(None, sentences))


def analysis_table(findings: Findings) -> pd.DataFrame:
    """What was done, so that tables which travel alone still say it."""
    facts = {
        "file": findings.source,
        "protocol": findings.link.name,
        "formula": findings.formula,
        "model": findings.model,
        "independence": independence(findings),
        "remarks": " ".join(remarks(findings)),
        "methods": methods(findings),
    }
    return pd.Series(facts).rename_axis("item").to_frame("value")
