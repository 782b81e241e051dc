"""Thurstonian models for sensory discrimination and psychophysics, built on statsmodels.

The public names are listed in ``__init__.pyi`` and load on first use, so that the command
line starts at once and plotting and sampling cost nothing until they are wanted.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
