"""Saying at the command line what the library says in Python."""

import re
import sys
from typing import TextIO

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_KEYWORDS = (
    "total|success|sheet|header|separator|decimal|wide_columns|wide|chosen|odd|reference|by"
    "|encoding|dprime|pd|pc"
)
_LIBRARY_TERMS = re.compile(
    rf"(?P<quoted>{_QUOTED})"
    rf"|\b(?P<keyword>{_KEYWORDS})=(?P<value>(?=['\"\w]))?"
    r"|\b(?P<name>conf_int|dprime0|pd0|pc0)\b"
    r"|\b(?P<row>[Rr]ow)(?= \d)"
)
_PLAIN = str.maketrans({"′": "'", "−": "-", "–": "-", "×": "x", "γ": "gamma", "χ": "chi"})


def in_command_terms(message: str) -> str:
    """A message with options for keywords, and lines for rows. Quoted text is left alone."""

    def translate(match: re.Match[str]) -> str:
        if keyword := match["keyword"] or match["name"]:
            return f"--{keyword.replace('_', '-')}{' ' * (match['value'] is not None)}"
        return match["quoted"] or {"row": "line", "Row": "Line"}[match["row"]]

    message = message.replace(
        "pass a list of the successes to count all else as wrong",
        "if they are the samples chosen, give that column as --chosen and the right one as --odd",
    )
    return _LIBRARY_TERMS.sub(translate, message)


def complain(kind: str, message: str) -> int:
    """Print one line on the error stream, and return the exit status of bad input."""
    show(f"thurstone-glm: {kind}: {' '.join(message.split())}", sys.stderr)
    return 2


def show(text: str, stream: TextIO) -> None:
    """Print text, even to a stream whose encoding lacks d′ or a product's name."""
    encoding = stream.encoding or "utf-8"
    if not encoding.casefold().startswith("utf"):
        text = text.translate(_PLAIN)
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
