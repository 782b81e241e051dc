"""The Thurstonian mixed model, for judges who repeat their tests."""

from thurstone_glm.models.glmm.model import ThurstoneGLMM, glmm
from thurstone_glm.models.glmm.results import ThurstoneGLMMResults

__all__ = ["ThurstoneGLMM", "ThurstoneGLMMResults", "glmm"]
