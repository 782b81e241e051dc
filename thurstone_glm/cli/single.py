"""The commands that analyse or plan one test."""

from argparse import Namespace
from typing import Any

import thurstone_glm as tg
from thurstone_glm.cli.parser import UsageError
from thurstone_glm.inference.binomial import check_hypothesis
from thurstone_glm.links import Task, task
from thurstone_glm.links.scales import effect_pc

_EFFECT = ("dprime", "pd", "pc")
_LIMIT = ("dprime0", "pd0", "pc0")
_HYPOTHESIS = (*_LIMIT, "test", "alpha")


def discrim(options: Namespace) -> str:
    correct, total = _count(options, "correct"), _count(options, "total")
    settings = _pick(options, *_HYPOTHESIS, "statistic", "conf_int")
    return tg.discrim(correct, total, _protocol(options), **settings).summary()


def power(options: Namespace) -> str:
    outcome = _outcome(options, _count(options, "n"))
    return f"Power with {outcome}\n\n{_plan(options)}"


def sample_size(options: Namespace) -> str:
    settings = _pick(options, *_EFFECT, *_HYPOTHESIS, "power")
    first, stable = (
        tg.sample_size(_protocol(options), stable=stable, **settings) for stable in (False, True)
    )
    lines = [f"Sample size for power {options.power:g}: {stable}"]
    lines.append(f"Power with {_outcome(options, stable)}")
    if first < stable:
        lines.append(
            f"The first size to reach {options.power:g} is {first}, but exact power rises in a "
            f"sawtooth and stays there only from {stable}."
        )
    return "\n".join([*lines, "", _plan(options)])


def _pick(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _count(options: Namespace, name: str) -> int:
    given = {getattr(options, name), getattr(options, f"{name}_by_place")} - {None}
    if len(given) != 1:
        raise UsageError(f"Give {name.upper()} once. See 'thurstone-glm {options.command} --help'.")
    return given.pop()


def _protocol(options: Namespace) -> Task:
    link = task(options.protocol)
    if link.needs_reference:
        raise ValueError(
            "A-not-A has no single count of correct answers: its d′ compares two samples. Put "
            "both in a file, and analyse it with 'thurstone-glm fit'."
        )
    return link


def _outcome(options: Namespace, n: int) -> str:
    """The power of `n` trials, and the count at which they are significant."""
    link, hypothesis = _protocol(options), _pick(options, *_HYPOTHESIS)
    chance = tg.power(link, n, **_pick(options, *_EFFECT), **hypothesis)
    critical = tg.critical_count(link, n, **hypothesis)
    test, null = check_hypothesis(link, options.test, **_pick(options, *_LIMIT))
    rule = f"Critical count: at {'most' if test == 'similarity' else 'least'} {critical} correct"
    if not 0 <= critical <= n:
        rule = "No result of so few trials could be significant."
    elif test == "similarity" and link.signed:
        mirrored = {"dprime0": -link(null), "alpha": options.alpha}
        both = max(chance + tg.power(link, n, **_pick(options, *_EFFECT), **mirrored) - 1, 0)
        rule += (
            "\nHere d′ has a sign, so 'similar' must also rule out a d′ as far below 0. The power "
            f"to do both is {both:.4f}."
        )
    return f"{n} trials: {chance:.4f}\n{rule}"


def _plan(options: Namespace) -> str:
    link = _protocol(options)
    test, null = check_hypothesis(link, options.test, **_pick(options, *_LIMIT))
    lines = [
        f"Exact one-sided {test} test at alpha = {options.alpha:g}, {link.name} protocol, "
        "independent trials"
    ]
    for name, pc in ("True effect", effect_pc(link, **_pick(options, *_EFFECT))), ("Limit", null):
        pd = (pc - link.chance) / (1 - link.chance)
        lines.append(f"{name}: d′ = {link(pc):.4g}, pd = {pd:.4g}, pc = {pc:.4g}")
    return "\n".join(lines)
