"""The usual names of a study's columns, as `name_key` spells them."""

import re
from collections.abc import Iterable

from thurstone_glm.files.cells import name_key

_COUNT = r"(n|no\.?|num|number|#)?(of)?"
_CODE = r"(code|id|name|no\.?|nr\.?|number)?"
_PATTERNS = {
    "product": rf"(product|prod|sample){_CODE}|code",
    "assessor": rf"(judge|assessor|panell?ist|subject|respondent|taster|observer|consumer){_CODE}",
    "correct": rf"{_COUNT}(correct|right|successes)(answers|responses)?",
    "wrong": rf"{_COUNT}(wrong|incorrect|failures|errors)(answers|responses)?",
    "total": rf"{_COUNT}(total)?(total|trials|tests|judge?ments|attempts)|n|outof"
    r"|(n|no\.?|num|number|#|total)(of)?(judges|assessors|panell?ists|tasters|replicates|reps)",
    "count": r"counts?|freq(uency)?",
    "response": r"response|answer|result|outcome|(is)?correct\??",
    "chosen": r"(sample)?(chosen|choice|selected|picked)(sample)?",
    "odd": r"odd(sample|one)?|correctsample",
}
_ROLES = {role: re.compile(pattern) for role, pattern in _PATTERNS.items()}
_ANY_ROLE = re.compile("|".join(_PATTERNS.values()))


def named_as(role: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that are usual for a column with this role."""
    return [name for name in names if _ROLES[role].fullmatch(name_key(name))]


def is_usual_name(name: str) -> bool:
    """Whether a name is usual for a column with any role."""
    return bool(_ANY_ROLE.fullmatch(name_key(name)))
