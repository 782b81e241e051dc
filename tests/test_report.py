import base64
import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import thurstone_glm as tg
from thurstone_glm.cli import main

EXAMPLE = Path(__file__).parents[1] / "examples" / "simulated_triangle.csv"
NAMES = {"less salt": "<script>document.title='x'</script>", "less sugar": "$5 & 茶 \\frac{$"}
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), 0
)
PROBE = """<script>
addEventListener("load", () => {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.innerText);
  document.body.textContent = JSON.stringify({
    products: texts("#verdicts tbody th"),
    verdicts: texts("#verdicts .verdict"),
    judges: texts("#judges tbody th").length,
    dropped: texts("#dropped tbody th"),
    images: [...document.images].map((image) => image.naturalWidth > 0),
    scripts: document.scripts.length,
    loaded: performance.getEntriesByType("resource").length,
    fits: document.documentElement.scrollWidth <= innerWidth,
  });
});
</script>"""


def analyse(folder, study, *options):
    pd.DataFrame(study).to_csv(folder / "study.csv", index=False)
    assert main(["fit", str(folder / "study.csv"), "-o", str(folder / "out.csv"), *options]) == 0
    return pd.read_csv(folder / "out.csv")


def test_the_four_outcomes(tmp_path, capsys):
    study = {"product": list("ABCD"), "correct": [22, 100, 12, 400], "total": [30, 300, 30, 1000]}
    table = analyse(tmp_path, study, "--protocol", "triangle", "--pd0", "0.2")
    assert table["verdict"].tolist() == ["different", "similar", "inconclusive", "similar"]
    expected = binom.cdf(study["correct"], study["total"], 1 / 3 + 0.2 * 2 / 3)
    np.testing.assert_allclose(table["p_similarity"], expected)
    assert "D: similar. A difference was detected, but" in capsys.readouterr().out
    unlimited = analyse(tmp_path, study, "--protocol", "triangle")
    assert unlimited["verdict"].tolist() == ["different", *["inconclusive"] * 2, "different"]


def test_each_wrong_verdict_is_as_rare_as_alpha(tmp_path):
    correct = np.arange(61)
    study = {"product": correct, "correct": correct, "total": 60}
    verdicts = analyse(tmp_path, study, "--protocol", "2afc", "--limit", "0.7")["verdict"]
    for dprime, wrong in (0, "different"), (0.7, "similar"), (-0.7, "similar"), (-3, "similar"):
        assert binom.pmf(correct, 60, tg.TwoAFC().inverse(dprime)) @ (verdicts == wrong) <= 0.05
    assert verdicts[30] == "similar"


def test_a_large_negative_dprime_is_not_similar(tmp_path, capsys):
    study = {"sample": list("ABC"), "correct": [200, 60, 204], "total": 400}
    table = analyse(tmp_path, study, "--protocol", "anota", "--limit", "0.5")
    assert table["verdict"].tolist() == ["inconclusive", "similar"]
    assert "opposite way" in capsys.readouterr().out


def test_a_discriminating_minority_is_not_hidden_by_the_median_judge(tmp_path):
    study = {"judge": range(60), "correct": [2, 3, 3, 2, 8, 7] * 10, "total": 8}
    table = analyse(
        tmp_path, study, "--protocol", "triangle", "--assessor", "judge", "--limit", "1.5"
    )
    assert table["verdict"].tolist() == ["different"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    study = pd.read_csv(EXAMPLE).replace(NAMES)
    study.loc[3, "response"] = None
    options = "--protocol triangle --assessor judge --limit 1.5 --contrast pairwise --report"
    analyse(folder, study, *options.split(), str(folder / "report.html"))
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_page_is_complete_and_self_contained(page):
    sections = ["Verdicts", "Estimates", "Contrasts", "Judges", "Data", "Methods"]
    assert re.findall("<h2>(.*)</h2>", page) == sections
    assert "<script" not in page
    assert all(address.startswith("data:") for address in re.findall('(?:src|href)="(.*?)"', page))
    assert "Trials were not treated as independent" in page
    assert "1 row was left out" in page


def test_names_stay_text_in_the_plots(page):
    image = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    assert NAMES["less sugar"] in [text.strip() for text in image.itertext()]
    assert not image.findall(".//{*}script")


@pytest.mark.parametrize(
    ("options", "images"),
    [
        (["--formula", "response ~ replicate", "--protocol", "triangle"], 2),
        (["--assessor", "judge", "--model", "beta-binomial", "--protocol", "triangle"], 2),
        (["--assessor", "judge", "--protocol", "anota"], 2),
    ],
)
def test_every_model_has_a_page(tmp_path, options, images):
    assert main(["fit", str(EXAMPLE), *options, "--report", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("<img") == images
    assert not re.search(r"\bnan\b|\bNone\b", re.sub('base64,.*?"', "", page))


@pytest.mark.skipif(not BROWSER, reason="no Chromium or Chrome is on PATH")
def test_the_page_in_a_browser(page, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(page.replace("</head>", f"{PROBE}</head>"), encoding="utf-8")
    # Chromium's sandbox cannot start as root, which containers usually are.
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = [BROWSER, *flags.split(), "--window-size=500,800", f"--user-data-dir={tmp_path}"]
    done = subprocess.run(
        [*command, path.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    assert json.loads(unescape(re.search("<body>(.*)</body>", done.stdout)[1])) == {
        "products": [NAMES["less sugar"], NAMES["less salt"], "new supplier"],
        "verdicts": ["different", "different", "similar"],
        "judges": 24,
        "dropped": ["5"],
        "images": [True] * 3,
        "scripts": 1,
        "loaded": 0,
        "fits": True,
    }
