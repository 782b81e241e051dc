"""The table of a posterior, which prints with its priors and diagnostics."""

from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.models.summary import Summary


class PosteriorSummary(pd.DataFrame):
    """A DataFrame that prints inside `page`, above `priors`. Parts of it are plain ones."""

    _metadata = ["page", "priors"]  # noqa: RUF012
    page: Summary
    priors: dict[str, str]

    @property
    def _constructor(self) -> Any:
        return pd.DataFrame

    def _whole(self) -> Summary:
        table = pd.DataFrame(self)
        if "ess" in table:
            table["ess"] = table["ess"].map("{:.0f}".format)
        page = self.page
        priors = ["Priors", *(f"{name} ~ {prior}" for name, prior in self.priors.items())]
        return Summary(page.title, page.facts, {"Posterior": table}, [*page.notes, *priors])

    def as_text(self) -> str:
        """The whole summary as plain text."""
        return self._whole().as_text()

    __repr__ = as_text

    def _repr_html_(self) -> str:
        return self._whole()._repr_html_()


def limits(draws: Array, conf_int: float) -> dict[str, Array]:
    """The equal-tailed interval of each column; draws may be infinite."""
    tail = (1 - conf_int) / 2
    method: Any = "linear" if np.isfinite(draws).all() else "nearest"
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0, method=method)
    return {"lower": lower, "upper": upper}
