"""Reference figures and data sets for the tests."""

import json
from pathlib import Path

import pandas as pd
import pytest

HERE = Path(__file__).parent
# Public data sets under other licences are kept beside the checkout, never in it.
PUBLIC_DATA = HERE.parent.parent / "shared" / "data"


def reference(name):
    return json.loads((HERE / "reference" / f"{name}.json").read_text())


def data_path(name):
    for folder in (HERE / "data", HERE.parent / "examples", PUBLIC_DATA):
        if (folder / name).exists():
            return folder / name
    return pytest.skip(f"{name} has another licence and is not distributed with the project")


def dataset(name):
    return pd.read_csv(data_path(name))
