"""Same-different, degree of difference, 2-AC and A-not-A, from counts or from a formula."""

from thurstone_glm.inference.criterion.areas import auc, roc
from thurstone_glm.inference.criterion.protocols import anota, dod, samediff, twoac
from thurstone_glm.inference.criterion.result import CriterionResult

__all__ = ["CriterionResult", "anota", "auc", "dod", "roc", "samediff", "twoac"]
