"""The posterior of a mixed model, whose judges each have a d′."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from thurstone_glm._checks import check_probability
from thurstone_glm.design.groups import parents
from thurstone_glm.design.random_design import number_levels
from thurstone_glm.models.bayes import checks
from thurstone_glm.models.bayes.criticism import By
from thurstone_glm.models.bayes.prediction import Targets
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.table import limits
from thurstone_glm.models.glmm.individuals import require_reference, with_reference
from thurstone_glm.models.glmm.prediction import new_rows


class PosteriorPanel(PosteriorResults):
    """The posterior of `tg.glmm`."""

    def predict(
        self,
        exog: Any = None,
        *,
        effects: str = "known",
        which: str = "mean",
        offset: Any = None,
        groups: Any = None,
        exog_re: Any = None,
        conf_int: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """The posterior mean probability of a correct answer.

        Parameters
        ----------
        exog, which, offset, groups, exog_re
            As for the results of ``fit``.
        effects : {"known", "population", "median"}
            "known" uses each judge's own effects, and a new judge's where a row names none.
            "population" always takes a new judge. "median" sets the effects to 0.
        conf_int : float, optional
            Return a DataFrame of ``mean``, ``lower`` and ``upper``, with this probability.
        """
        rows = new_rows(self.model, exog, offset, groups, exog_re, effects)
        terms: list[Any] = rows.terms or [None] * len(self.model.terms)
        targets = Targets([rows.fixed], terms, rows.offset + np.zeros(len(rows.labels)))
        return self._predict(targets, rows.labels, which, conf_int)

    def individual_dprimes(
        self,
        by: By = None,
        *,
        group: str | None = None,
        reference: Any = None,
        conf_int: float = 0.95,
    ) -> pd.DataFrame:
        """Each judge's d′, shrunk towards the panel's, for screening assessors.

        The arguments and columns are those of the results of ``fit``. ``dprime`` is the posterior
        median, and the intervals are equal-tailed.
        """
        level, link = check_probability("conf_int", conf_int), self.model.protocol
        require_reference(link, reference)
        hierarchy, judge = self._hierarchy, self._terms(None, group)[1][0].random.term
        judges = judge.levels[judge.codes].to_frame()
        columns = self._columns(by) if isinstance(by, pd.Series) or by else {}
        labels, codes = number_levels({name: judges[name] for name in judges} | columns)
        trials, cells = hierarchy.observations.trials, hierarchy.observations.cells.codes
        means = sparse.csr_array((trials / np.bincount(codes, trials)[codes], (codes, cells)))
        if reference is not None:
            kept, base = with_reference(labels, judge.levels.nlevels, reference)
            labels, means = labels[kept], means[kept] - means[base]

        # A judge keeps the effects of the groups that he or she is nested in, and no others.
        own = np.ones(hierarchy.matrix.shape[1])
        for term in hierarchy.terms:
            nested = parents(judge.codes, term.random.term.codes) is not None
            own[hierarchy.mean.size :][term.effects] = nested
        matrix, offset = means @ hierarchy.matrix @ sparse.diags(own), means @ hierarchy.offset
        parts = []
        for rows in checks.batches(np.arange(len(labels)), len(self.draws)):
            draws = self._draws.times(sparse.csr_array(matrix[rows])) + offset[rows]
            if not link.signed and reference is None:
                draws = np.maximum(draws, 0)
            figures = {"dprime": np.median(draws, axis=0), "se": draws.std(axis=0, ddof=1)}
            parts.append(pd.DataFrame(figures | limits(draws, level), labels[rows]))
        table = pd.concat(parts)
        return table.assign(
            pc=link.inverse(table["dprime"]), pd=link.discriminators(table["dprime"])
        )
