"""Reading a study from a file. The peers read only clean files, and are told their format."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import thurstone_glm as tg
from benchmarks.timing import Floor, Job, Python, R


def trials(count, rng):
    return pd.DataFrame(
        {
            "judge": rng.integers(1, 61, count),
            "product": rng.choice(["control", "less salt", "less sugar", "new supplier"], count),
            "dose": rng.choice([0.5, 1, 2, 4], count),
            "response": rng.choice(["correct", "wrong"], count, p=[0.65, 0.35]),
        }
    )


def job(path, size, peers):
    ours, kind = partial(tg.read_table, path), path.suffix[1:]
    floor = parsing(path) if kind == "csv" else None
    return Job(f"read_table, {kind}", "arrays", size, ours, peers, floor=floor)


def parsing(path):
    return Floor("pandas.read_csv", partial(pd.read_csv, path))


def pandas_peer(read, path):
    return {"pandas": Python("pandas", lambda: partial(read, path))}


def jobs():
    rng = np.random.default_rng(0)
    studies = {f"{count} rows": trials(count, rng) for count in (60, 6_000, 60_000)}
    studies["60000 rows, all distinct"] = trials(60_000, rng).assign(
        trial=np.arange(60_000), seconds=rng.gamma(4, size=60_000)
    )
    with tempfile.TemporaryDirectory() as folder:
        text, book = Path(folder, "study.csv"), Path(folder, "study.xlsx")
        for size, study in studies.items():
            study.to_csv(text, index=False)
            r_peer = {"R read.csv": R("utils", 'read.csv("d.csv")', study)}
            yield job(text, size, pandas_peer(pd.read_csv, text) | r_peer)
            if len(study) <= 6_000:
                study.to_excel(book, index=False)
                yield job(book, size, pandas_peer(pd.read_excel, book))
        answers = rng.choice(["correct", "wrong"], (100, 60))
        sheet = pd.DataFrame(answers).add_prefix("J").assign(product=np.repeat(list("ABCD"), 25))
        sheet.to_csv(text, index=False)
        ours = partial(tg.read_table, text, wide="judge")
        melt = Python("pandas", lambda: lambda: pd.read_csv(text).melt("product"))
        size = "100 rows × 60 judges"
        yield Job("read_table, wide", "arrays", size, ours, {"pandas": melt}, floor=parsing(text))
