"""The Thurstonian GLM: a statsmodels GLM with a fitter that is right at chance and at 100%."""

from thurstone_glm.models.glm.model import ThurstoneGLM, glm
from thurstone_glm.models.glm.results import ThurstoneGLMResults

__all__ = ["ThurstoneGLM", "ThurstoneGLMResults", "glm"]
