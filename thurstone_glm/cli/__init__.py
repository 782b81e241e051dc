"""The ``thurstone-glm`` command. Nothing numerical loads until the arguments are understood."""

import gc
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module

from thurstone_glm.cli.messages import complain, in_command_terms, show
from thurstone_glm.cli.parser import UsageError, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 0, or 2 after a one-line message on bad input."""
    parser = build_parser()
    try:
        options = parser.parse_args(argv)
        if options.command is None:
            parser.error("Give a command: fit, discrim, power or sample-size")
        if not 0 < options.alpha < 0.5:
            raise UsageError(
                f"--alpha must be below 0.5 and above 0, as 0.05 is, not {options.alpha:g}."
            )
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("default", UserWarning)
            text = _load(*options.run, own_process=argv is None)(options)
        for warning in raised:
            complain("warning", in_command_terms(str(warning.message)))
        show(text, sys.stdout)
    except BrokenPipeError:
        # The reader, such as head, has had enough; Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UsageError as error:
        return complain("error", str(error))
    except ValueError as error:
        return complain("error", in_command_terms(str(error)))
    except OSError as error:
        cause = f"{error.strerror}: {error.filename!r}." if error.filename else str(error)
        return complain("error", cause)
    except MemoryError:
        return complain("error", "The model is too large for this computer's memory.")
    except KeyboardInterrupt:
        return 130
    return 0


def _load(module: str, function: str, *, own_process: bool) -> Callable[[Namespace], str]:
    """A command's function. Loading is most of a run, and makes no garbage worth collecting."""
    gc.disable()
    try:
        return getattr(import_module(f"{__name__}.{module}"), function)
    finally:
        if own_process:
            gc.freeze()  # nor on the way out
        gc.enable()
