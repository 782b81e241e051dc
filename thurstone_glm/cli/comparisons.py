"""The contrasts that the options ask for."""

import re
from argparse import Namespace
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

import thurstone_glm as tg
from thurstone_glm._checks import listing, unknown
from thurstone_glm.design import margins
from thurstone_glm.files import cells
from thurstone_glm.inference.multiplicity import canonical_adjustment
from thurstone_glm.inference.weights import read_weights

_WEIGHT = re.compile(r"\s*(.+?)\s*[=:]\s*([-+]?[0-9]*\.?[0-9]+)(?:/([1-9][0-9]*))?\s*(?:,|$)")


def find_level(typed: str, levels: list[Any], factor: str) -> Any:
    """The level that the user typed, in any letter case or as any numeral if there is no doubt."""
    spellings: list[Callable[[str], Any]] = [str, str.casefold, cells.value_of]
    for spell in spellings:
        found = [level for level in levels if spell(str(level)) == spell(cells.clean(typed))]
        if len(found) == 1:
            return found[0]
    raise unknown(f"level of {factor!r}:", typed, levels)


def levels_of(design: Any, factor: str) -> list[Any]:
    """A factor's levels, or the values at which a covariate was tested."""
    return margins.grid(design, [factor])[factor].tolist()


def compare(fit: Any, factor: str | None, options: Namespace) -> pd.DataFrame | None:
    """One table of the contrasts among the levels of `factor`."""
    if not options.contrast and options.control is None:
        if options.adjust is not None:
            raise ValueError("--adjust applies to contrasts; give --contrast or --control too.")
        return None
    if factor is None:
        raise ValueError("Contrasts compare the levels of a factor; name it with --by.")
    levels = levels_of(fit.model.design, factor)
    if len(levels) < 2:
        raise ValueError(f"There is nothing to compare: {factor!r} is always {listing(levels)}.")
    written = [text for text in options.contrast if text.casefold() != "pairwise"]
    tables = []

    def add(function: Any, adjust: str, *arguments: Any, **settings: Any) -> None:
        adjust = canonical_adjustment(options.adjust or adjust) or "none"
        table = function(fit, *arguments, adjust=adjust, conf_int=options.conf_int, **settings)
        tables.append(
            table[["estimate", "se", "lower", "upper", "pvalue"]].assign(adjustment=adjust)
        )

    if written:
        weights = pd.concat([_weights(text, levels, factor) for text in written])
        add(tg.estimable, "none", weights, factor=factor)
    if len(written) < len(options.contrast):
        add(tg.pairwise, "holm", factor)
    if options.control is not None:
        add(tg.pairwise, "holm", factor, control=find_level(options.control, levels, factor))
    return pd.concat(tables).rename_axis("contrast")


def _weights(text: str, levels: list[Any], factor: str) -> pd.DataFrame:
    """The labelled rows of weights that one --contrast stands for."""
    if text.casefold() == "helmert":
        return tg.Helmert().effects(levels)
    if text.casefold() == "polynomial":
        return tg.Polynomial(_scores(levels, factor)).effects(levels)
    written: Any = text.translate({ord("−"): "-", ord("–"): "-"})
    pairs = _WEIGHT.findall(written)
    if len(pairs) > 1 and not _WEIGHT.sub("", written):
        named = [find_level(name, levels, factor) for name, *_ in pairs]
        written = pd.Series([float(top) / float(bottom or 1) for _, top, bottom in pairs], named)
    labels, rows, nulls = read_weights(written, levels, f"level of {factor!r}")
    if nulls.any() or (np.abs(rows.sum(axis=1)) > 0.02 * np.abs(rows).max(axis=1)).any():
        raise ValueError(
            f"The contrast {text!r} must weigh only the levels {listing(levels)}, with weights "
            "that sum to 0. Write it as 'A - (B + C)/2', or by weights as 'A=2,B=-1,C=-1'."
        )
    return pd.DataFrame(rows, labels, levels)


def _scores(levels: list[Any], factor: str) -> list[float]:
    scores, units = zip(*(cells.measure(str(level)) for level in levels), strict=True)
    if not np.isfinite(scores).all() or len(set(compress(units, scores))) > 1:  # 0 needs no unit
        raise ValueError(
            f"A polynomial needs levels that are numbers, in one unit, but {factor!r} has "
            f"{listing(levels)}."
        )
    return list(scores)
