"""Reading a plot back. The plots name their artists by ``gid``."""

import numpy as np
from matplotlib.figure import Figure


def new_axes(size=(5, 4)):
    return Figure(size).subplots()


def artists(ax, gid):
    return [child for child in ax.get_children() if child.get_gid() == gid]


def line(ax, gid, number=0):
    """The x and the y of a line."""
    return np.array(artists(ax, gid)[number].get_data(), dtype=float)


def band(ax, x, number=0):
    """The lower and upper edge of a band at each of these of its points."""
    corners = artists(ax, "band")[number].get_paths()[0].vertices
    return np.array([np.sort(corners[corners[:, 0] == value, 1])[[0, -1]] for value in x])


def rungs(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def at_rung(ax, gid):
    """The x of each marker, by the label of its row."""
    labels = rungs(ax)
    return {labels[round(y)]: x for one in artists(ax, gid) for x, y in one.get_xydata()}


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]
