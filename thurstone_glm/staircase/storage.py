"""Versioned JSON files from which an experiment resumes."""

import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from thurstone_glm._types import Seed

VERSION = 1


def own_generator(rng: Seed) -> np.random.Generator:
    """A generator that nobody else draws from, so that its saved state decides the future."""
    return np.random.Generator(np.random.PCG64(np.random.default_rng(rng).integers(2**63, size=2)))


def generator_state(generator: np.random.Generator) -> dict[str, Any]:
    # As text, since many JSON tools round 128-bit integers.
    state: dict[str, Any] = dict(generator.bit_generator.state)
    return state | {"state": {name: str(value) for name, value in state["state"].items()}}


def restore_generator(generator: np.random.Generator, state: dict[str, Any]) -> None:
    numbers = {name: int(value) for name, value in state["state"].items()}
    if not all(0 <= number < 2**128 for number in numbers.values()):
        raise ValueError("the random state is out of range")
    generator.bit_generator.state = state | {"state": numbers}


def write(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Replace the file in one step, so that a crash leaves the old version or the new."""
    text = json.dumps({"format": kind, "version": VERSION, **state}, allow_nan=False)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        # Name the user's file, not the draft.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read[Restored](
    path: str | os.PathLike[str], kind: str, restore: Callable[[dict[str, Any]], Restored]
) -> Restored:
    """Check the file's kind and version, and pass its contents to `restore`."""
    try:
        state = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a saved staircase, or is damaged: {error}.") from None
    if not isinstance(state, dict) or "format" not in state:
        raise ValueError(f"{path} is not a saved staircase.")
    if state["format"] != kind:
        raise ValueError(f"{path} holds a {state['format']}, not a {kind}. Load it as that class.")
    if not isinstance(state.get("version"), int) or state["version"] < 1:
        raise ValueError(f"{path} is damaged: it states no format version.")
    if state["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {state['version']}, and this release reads up to "
            f"version {VERSION}. Upgrade thurstone_glm."
        )
    try:
        return restore(state)
    except (KeyError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {error!r}.") from error
    except ValueError as error:
        raise ValueError(f"Cannot resume from {path}. {error}") from error
