"""Settings shared by the tests and the examples in docstrings and the manual."""

import importlib.util
import os
import sys

# Test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_collection_modifyitems(items):
    """Skip the examples that sample where the sampler is not installed."""
    if importlib.util.find_spec("nutpie"):
        return
    for item in items:
        examples = item.dtest.examples if isinstance(item, pytest.DoctestItem) else []
        if any(".sample(" in example.source for example in examples):
            item.add_marker(pytest.mark.skip(reason="needs the bayes extra"))
