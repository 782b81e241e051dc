"""Tasks by name, and the double of any task."""

import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.links import tasks
from thurstone_glm.links.base import Task

type Protocol = str | Task | type[Task]

PROTOCOLS: dict[str, Callable[..., Task]] = {
    "triangle": tasks.Triangle,
    "duotrio": tasks.DuoTrio,
    "tetrad": tasks.Tetrad,
    "specified-tetrad": tasks.SpecifiedTetrad,
    "2afc": tasks.TwoAFC,
    "3afc": tasks.ThreeAFC,
    "4afc": partial(tasks.MAFC, 4),
    "hexad": tasks.Hexad,
    "twofive": tasks.TwoOutOfFive,
    "twofivef": partial(tasks.TwoOutOfFive, True),
    "anota": tasks.ANotA,
}
_OTHER_SPELLINGS: dict[str, Callable[..., Task]] = {
    "twoafc": tasks.TwoAFC,
    "threeafc": tasks.ThreeAFC,
    "fourafc": PROTOCOLS["4afc"],
    "mafc": tasks.MAFC,
    "unspecifiedtetrad": tasks.Tetrad,
    "twooutoffive": tasks.TwoOutOfFive,
    "2outof5": tasks.TwoOutOfFive,
}


class Double(Task):
    """A test taken twice, which counts as correct only if both answers are: pc is squared.

    Parameters
    ----------
    link : str or ThurstoneLink
        The single test.
    signed : bool, optional
        By default, as the single test.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Double(tg.DuoTrio()).chance
    0.25
    """

    def __init__(self, link: Protocol, *, signed: bool | None = None) -> None:
        self.single = task(link, signed=signed)
        if self.single.needs_reference:
            raise ValueError("A-not-A has no double form, since no single answer is correct.")
        self.name = f"double-{self.single.name}"
        self.guessing = self.single.guessing**2
        self.directional, self.reach = self.single.directional, self.single.reach
        super().__init__(signed=self.single.signed)

    def define_log_correct(self, d: Array) -> Array:
        return 2 * self.single.define_log_correct(d)

    def define_log_miss(self, d: Array) -> Array:
        log_miss = self.single.define_log_miss(d)
        return log_miss + np.log1p(-np.expm1(log_miss))

    def _options(self) -> dict[str, Any]:
        return {"link": self.single}

    def _identity(self) -> tuple[Any, ...]:
        return *super()._identity(), self.single


def task(protocol: Protocol, **options: Any) -> Task:
    """The task of a protocol, given as to `link`."""
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(protocol, type):
        if not issubclass(protocol, Task):
            raise ValueError(f"protocol must be a Thurstonian link, not {protocol.__name__}.")
        return _make(protocol, options)
    if isinstance(protocol, Task):
        return _make(type(protocol), protocol._options() | options) if options else protocol
    if not isinstance(protocol, str):
        raise ValueError(
            f"protocol must be a name such as 'triangle' or a link such as tg.Triangle(), "
            f"not a {type(protocol).__name__}."
        )
    if not options and protocol in PROTOCOLS:
        return _usual(PROTOCOLS[protocol])
    key = re.sub(r"[\s_\-–]", "", protocol).casefold()
    single = key.removeprefix("double")
    known = {name.replace("-", ""): make for name, make in PROTOCOLS.items()} | _OTHER_SPELLINGS
    if single in known:
        found = _make(known[single], options)
    elif match := re.fullmatch(r"(\d+)afc", single):
        found = _make(partial(tasks.MAFC, int(match[1])), options)
    elif single in ("samediff", "samedifferent", "twoac", "2ac", "dod"):
        raise ValueError(
            f"The protocol {protocol!r} has a criterion, so it is not a link. Analyse it in "
            "Python with tg.samediff, tg.twoac or tg.dod, and plan it with tg.criterion_power."
        )
    else:
        prefix = "" if single == key else "double-"
        names = [name for name in PROTOCOLS if not prefix or name != "anota"]
        raise unknown("protocol", protocol, [prefix + name for name in names])
    return found if single == key else Double(found)


@cache
def _usual(make: Callable[..., Task]) -> Task:
    """One instance serves every call, and so looks up its table once."""
    return make()


def _make(make: Callable[..., Task], options: dict[str, Any]) -> Task:
    try:
        return make(**options)
    except TypeError as error:
        accepted = ", ".join(inspect.signature(make).parameters)
        raise ValueError(f"This protocol's options are {accepted}: {error}.") from None
