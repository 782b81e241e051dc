"""Links between d′ and the probability of a correct answer, one for each protocol.

The names in ``__init__.pyi`` load on first use, since the tasks need no statsmodels.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
