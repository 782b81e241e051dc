"""The Thurstonian mixed model, for judges who repeat their tests.

The modules, from the data to the results:

- The data in working form: `structure` builds a `panel`, whose `rows` have a quick likelihood.
- The marginal likelihood, by each method: `integration`.
- Fitting: `maximum`, with `rivals` and `settle`; or `pql`. `solve` returns either.
- Inference: `solution`, `slices`, `small_sample`, `variances`, `pooling`.
- The groups' own effects: `posterior_effects`, `effect_limits`, `individuals`, `prediction`.
"""

from thurstone_glm.models.glmm.model import ThurstoneGLMM, glmm
from thurstone_glm.models.glmm.results import ThurstoneGLMMResults

__all__ = ["ThurstoneGLMM", "ThurstoneGLMMResults", "glmm"]
