"""A panel's rows, gathered by cluster into arrays of one shape."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.panel import Panel


class Block(NamedTuple):
    """Clusters padded to one shape: (clusters, innermost levels, rows)."""

    rows: Array
    correct: Array  # 0 in the padding
    wrong: Array
    copies: Array  # how many clusters have the same data as each


def _ranks(sorted_codes: Array) -> Array:
    return np.arange(sorted_codes.size) - np.searchsorted(sorted_codes, sorted_codes)


def padded(panel: Panel, inner: Array, outer: Array) -> Iterator[Block]:
    """The clusters, in blocks of like shape."""
    order = np.lexsort((panel.wrong, panel.correct, *panel.effects.T, panel.cell, inner, outer))
    cluster = outer[order]
    level = np.cumsum(np.diff(inner[order], prepend=inner[order[0]]) != 0)
    place = _ranks(level)
    level -= level[np.searchsorted(cluster, cluster)]
    extent = np.zeros((cluster[-1] + 1, 2), dtype=int)
    np.maximum.at(extent, cluster, np.column_stack([level, place]) + 1)
    kind = np.zeros(len(extent), dtype=int)
    if len(extent) * extent.max(axis=0).prod() > 1.5 * order.size:
        kind = np.ceil(2 * np.log2(extent)).astype(int) @ [64, 1]
    for members in (kind == value for value in np.unique(kind)):
        rows = np.full((members.sum(), *extent[members].max(axis=0)), -1)
        chosen = members[cluster]
        line = np.cumsum(members)[cluster] - 1
        rows[line[chosen], level[chosen], place[chosen]] = order[chosen]
        correct, wrong = (np.where(rows < 0, 0, n[rows]) for n in (panel.correct, panel.wrong))
        yield Block(np.where(rows < 0, rows[:, :1, :1], rows), correct, wrong, np.ones(len(rows)))


def distinct(panel: Panel, block: Block) -> Block:
    """The block with clusters that have the same data counted together."""
    counts = np.stack([panel.cell[block.rows], block.correct, block.wrong], axis=3)
    data = np.concatenate([counts, panel.effects[block.rows]], axis=3).reshape(len(counts), -1)
    _, first, copies = np.unique(
        data.view(f"V{data[0].nbytes}"), return_index=True, return_counts=True
    )
    return Block(block.rows[first], block.correct[first], block.wrong[first], copies)


def in_parts(blocks: Iterable[Block], most_rows: int) -> Iterator[Block]:
    for block in blocks:
        step = max(1, most_rows // block.rows[0].size)
        for start in range(0, len(block.rows), step):
            yield Block(*(values[start : start + step] for values in block))
