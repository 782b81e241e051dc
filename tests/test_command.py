import gc
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from support import data_path

import thurstone_glm as tg
from thurstone_glm.cli import main
from thurstone_glm.cli.parser import EXAMPLES, build_parser
from thurstone_glm.inference.multiplicity import ADJUSTMENTS

EXAMPLE = Path(__file__).parents[1] / "examples" / "simulated_triangle.csv"
COUNTS = "product,correct,wrong\nA,22,8\nB,8,22\nC,15,15\n"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run a command on study.csv. It returns the output, or the one line of a refusal."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, content=None, status=0):
        if content is not None:
            text = content.read_text() if isinstance(content, Path) else content
            Path("study.csv").write_text(text, encoding="utf-8")
            protocol = "" if "--protocol" in arguments else "--protocol triangle"
            arguments = f"fit study.csv {protocol} {arguments}"
        found = main(shlex.split(arguments))
        out, err = capsys.readouterr()
        assert found == status, err
        assert (out, err.count("\n")) == ("", 1) if status else err == ""
        return " ".join((out or err).split())

    return run


@pytest.fixture
def tables(run):
    def tables(arguments, content):
        run(f"{arguments} --output out.json", content)
        found = json.loads(Path("out.json").read_text())
        frames = {name: pd.DataFrame(rows) for name, rows in found.items()}
        return {name: frame.set_index(frame.columns[0]) for name, frame in frames.items()}

    return tables


def test_the_common_case_needs_no_formula(run, tables):
    assert "Trials were treated as independent" in run("--by product", COUNTS)
    table = tables("--by product", COUNTS)["dprimes"]
    expected = [[2.696217, 1.774828, 3.687533], [0, 0, 1.216002], [1.466263, 0, 2.357227]]
    np.testing.assert_allclose(table[["dprime", "lower", "upper"]], expected, atol=1e-5)
    np.testing.assert_allclose(table["p_difference"], binom.sf([21, 7, 14], 30, 1 / 3))


def test_a_saved_sheet_gives_the_clean_output(run):
    saved = "\ufeffSalt study\n\n PRODUCT ;Correct;WRONG;;\n" + COUNTS[22:].replace(",", " ; ")
    for options in "", "--by product", "--formula 'correct + wrong ~ product'":
        assert run(options, saved) == run(options, COUNTS)


def test_an_encoding_can_be_named(run):
    clean = run("", COUNTS.replace("A", "醤油"))
    Path("study.csv").write_text(COUNTS.replace("A", "醤油"), encoding="cp932")
    assert "--encoding 'cp932' for Shift-JIS" in run("fit study.csv --protocol triangle", status=2)
    assert run("fit study.csv --protocol triangle --encoding cp932") == clean


ANSWERS = {"A": [1, 1, 1, 0], "B": [1, 0, 0]}
TRIALS = [(product, answer) for product, answers in ANSWERS.items() for answer in answers]


def trials(header, wrong, correct):
    return "\n".join([header, *(f"{product},{[wrong, correct][k]}" for product, k in TRIALS)])


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("", trials("product,response", "Wrong", "RIGHT")),
        ("", trials("product,correct", "FALSE", "TRUE")),
        ("", trials("product,day,Treffer", "2,0", "1,1")),
        ("--success juste", trials("product,response", "faux", "Juste")),
        ("--response hit --success 2", trials("product,hit", "1", "2")),
        ("", trials("product,chosen,odd", "342,517", "517,517")),
        ("", trials("product,answer,odd sample", "A,B", "c,C")),
        ("--chosen x --odd y", trials("product,x,y", "1,2", "3,3")),
        ("--chosen x --odd y --formula 'hit ~ product'", trials("product,x,y", "1,2", "3,3")),
        ("", "product,N correct,Total\nA,3,4\nB,1,3"),
        ("", "product,No. of tests,No. correct\nA,4,3\nB,3,1"),
        ("", "product,correct,wrong,total\nA,3,1,4\nB,1,2,3"),
        ("--success +", trials("product,result", "-", "+")),
        ("--count n", "product,answer,n\nA,yes,3\nA,no,1\nB,yes,1\nB,no,2\nC,no,0"),
        ("--correct k --total m", "product,k,m\nA,3,4\nB,1,3"),
        ("--correct k --wrong m", "product,k,m\nA,3,1\nB,1,2"),
        ("--formula 'k ~ product' --total m", "product,k,m\nA,3,4\nB,1,3"),
        ("", "product,J1,J2,J3,J4\nA,1,1,1,0\nB,,1,0,0"),
        ("", "product,Ann,Bob,Cy,Di\nA,y,y,y,n\nB,y,NA,n,n"),
        ("", "judge,product,rep 1,rep 2\n1,A,1,1\n2,A,1,0\n1,B,1,\n2,B,0,0"),
        ("--formula 'correct ~ product'", trials("product,chosen,odd", "1,2", "3,3")),
        ("", "A,B\n1,1\n1,0\n1,0\n0,"),
        ("--wide product", "judge,A,B\n1,1,1\n2,1,0\n3,1,0\n4,0,"),
        ("--wide day --wide-columns x y --total n", "product,n,x,y\nA,2,2,1\nB,3,1,"),
    ],
)
def test_every_layout_gives_the_same_counts(tables, options, content):
    table = tables(f"--by product {options}", content)["dprimes"]
    assert table[["correct", "total"]].T.to_dict("list") == {"A": [3, 4], "B": [1, 3]}


def test_codes_are_labels_in_natural_order(tables):
    codes = ["1.1", "1.10", "007", "10", "NA", "P2", "P10"]
    content = "lot,correct,wrong\n" + "".join(f"{code},20,10\n" for code in codes[::-1])
    for options in "--by lot", "--formula 'correct + wrong ~ C(lot)'":
        assert tables(options, content)["dprimes"].index.tolist() == codes
    numbered = COUNTS.replace("A", "1").replace("B", "2").replace("C", "3")
    assert len(tables("--formula 'correct + wrong ~ product'", numbered)["coefficients"]) == 3


@pytest.mark.parametrize(
    "formula",
    [
        "n correct + n.wrong ~ Größe (µl)",
        "`N correct` + `n.wrong` ~ `größe (µl)`",
        'Q("n correct") + n.wrong ~ Q("Größe (µl)")',
        "n_correct + n.wrong ~ I(Größe (µl) * 1)",
    ],
)
def test_awkward_names_work_in_formulas(tables, formula):
    content = "Größe (µl);n correct;n.wrong\n0,5;15;15\n1,5;22;8\n"
    estimates = tables(f"--formula '{formula}'", content)["coefficients"]["estimate"]
    assert estimates.iloc[1] == pytest.approx(1.229955, abs=1e-5)


@pytest.mark.parametrize("name", ["C", "class", "it's", "a ~ b", "dprime", "total", "verdict"])
def test_any_column_can_be_the_factor(tables, name):
    table = tables(f'--by "{name}"', COUNTS.replace("product", name))["dprimes"]
    assert table["dprime"]["A"] == pytest.approx(2.696217, abs=1e-5)


def test_numbers_stay_numbers_inside_an_expression(tables):
    content = "product,correct,wrong\n1,15,15\n2,22,8\n3,15,15\n"
    found = tables("--formula 'correct + wrong ~ C(product, Treatment(2))'", content)
    assert found["coefficients"]["estimate"]["Intercept"] == pytest.approx(2.696217, abs=1e-5)
    doses = content.replace("product", "dose")
    assert (
        len(tables("--formula 'correct + wrong ~ np.log(dose)' --by dose", doses)["dprimes"]) == 3
    )


def test_columns_can_be_the_products(tables):
    content = "judge,A,B\n" + "".join(f"{n % 4},{n % 2},{int(n % 3 > 0)}\n" for n in range(12))
    table = tables("--protocol 2afc --by product --assessor judge", content)["dprimes"]
    assert table["correct"].to_dict() == {"A": 6, "B": 8}


def test_several_factors_with_an_empty_cell(tables):
    content = "product,day,correct,wrong\nA,1,22,8\nA,2,15,15\nB,1,8,22\n"
    table = tables("--by product,day", content)["dprimes"]
    assert table["day"].tolist() == ["1", "2", "1"]
    np.testing.assert_allclose(table["dprime"], [2.696217, 1.466263, 0], atol=1e-5)


def test_dropped_rows_have_the_files_line_numbers(run, tables):
    content = f"Title\n\n{COUNTS}\nD,NA,3\n,1,2\nE,0,0\nTotal,46,50\n"
    assert "See lines 8, 9, 10, 11." in run("", content)
    assert tables("", content)["dropped"]["reason"].to_dict() == {
        8: "missing correct",
        9: "missing product",
        10: "no trials",
        11: "totals",
    }


def test_blanks_that_may_mean_wrong_are_pointed_out(run):
    assert "If a blank means wrong" in run("", "judge,correct\n1,1\n2,\n3,1\n")


def test_an_assessor_switches_to_a_mixed_model(run, tables):
    assert "--assessor 'judge'" in run("--by product", EXAMPLE)
    fit = tg.glmm("response ~ product + (1 | judge)", pd.read_csv(EXAMPLE), "triangle").fit()
    found = tables("--by product --assessor judge", EXAMPLE)
    np.testing.assert_allclose(found["dprimes"]["upper"], tg.dprimes(fit)["upper"], atol=1e-4)
    assert found["judges"]["total"].tolist() == [12] * 24
    assert found["analysis"]["value"]["model"] == "mixed"
    assert "not treated as independent" in run("--formula 'response ~ 1 + (1|Judge)'", EXAMPLE)


@pytest.mark.parametrize(
    ("options", "group"),
    [
        ("--formula 'k ~ 1 + (1 | site/judge)'", "'site:judge'"),
        ("--formula 'k ~ 1 + (1 | judge:site)' --assessor judge", "'judge:site'"),
    ],
)
def test_judges_may_be_nested(run, options, group):
    content = "site,judge,k\n" + "".join(f"{n // 4},{n % 4},{n * 5 % 9 + 1}\n" for n in range(12))
    assert f"the 12 levels of {group}" in run(f"{options} --total 10 --protocol 2afc", content)


@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_every_adjustment_is_described(run, adjust):
    assert "Contrasts of d′ had" in run(f"--contrast pairwise --adjust {adjust}", COUNTS)


def test_the_beta_binomial_model(tables):
    study = pd.read_csv(EXAMPLE)
    fit = tg.betabin("response ~ product", study, "triangle", groups="judge").fit()
    found = tables("--assessor judge --model beta-binomial", EXAMPLE)
    assert found["variation"]["gamma"]["judge"] == pytest.approx(fit.gamma, abs=1e-6)


def test_columns_can_be_the_assessors(tables):
    content = "product,J1,J2,J3,J4\n" + "A,1,1,0,1\nA,1,,0,0\nB,0,1,0,1\n"
    judges = tables("--protocol 2afc --assessor judge", content)["judges"]
    assert judges["total"].to_dict() == {"J1": 3, "J2": 2, "J3": 3, "J4": 3}


def test_judges_with_one_trial_each_are_independent(run):
    output = run("--assessor judge", "judge,response\n1,yes\n2,no\n3,yes\n")
    assert "Trials were treated as independent" in output
    assert "nothing is replicated" in output


def test_contrasts(tables):
    options = "--contrast 'A - B' --contrast 'a=1, C=-1' --contrast helmert --control c"
    table = tables(options, COUNTS)["contrasts"]
    assert table.index.tolist() == ["A - B", "A - C", "A - mean(B, C)", "B - C", "A - C", "B - C"]
    expected = [0.000317, 0.061482, 0.090044, 2 * 0.061482]
    np.testing.assert_allclose(table["pvalue"].iloc[[0, 1, 3, 4]], expected, atol=1e-5)
    doses = "dose,correct,wrong\n1,15,15\n2,15,15\n8,22,8\n"
    trend = tables("--by dose --contrast polynomial --contrast '8 - 1'", doses)["contrasts"]
    np.testing.assert_allclose(trend["estimate"][["linear", "8 - 1"]], 1.229955, atol=1e-5)


def test_labels_that_differ_in_case_need_a_decision(run, tables):
    content = f"{COUNTS}A,1,1\na,1,1\n"
    assert "'a' in line 6" in run("", content, status=2)
    assert tables("--label-case ignore", content)["dprimes"]["total"].tolist() == [34, 30, 30]
    assert len(tables("--label-case keep", content)["dprimes"]) == 4


def test_a_number_is_one_level_however_it_is_typed(run, tables):
    content = "dose,correct,wrong\n0.5,15,15\n1.0,22,8\n"
    assert tables("--by dose --control 1", content)["contrasts"].index.tolist() == ["0.5 - 1.0"]
    assert "'1' in line 4" in run("--by dose", f"{content}1,3,4\n1.0,3,4\n", status=2)


def test_the_odour_study(run, tables):
    path = data_path("odour_triangles.csv")
    output = run("--formula 'response ~ overlap'", path)
    assert "Intercept 2.513762" in output
    assert "overlap -0.016523" in output
    table = tables("--formula 'response ~ C(test)'", path)["dprimes"]
    assert (len(table), (table["dprime"] == 0).sum()) == (264, 33)


def test_a_not_a_is_measured_from_a_reference(run, tables):
    content = "sample,correct,wrong\nA,43,57\nnot A,58,42\n"
    assert "reference, 'A', which is the first level" in run("--protocol anota", content)
    table = tables("--protocol anota --reference 'NOT A'", content)["dprimes"]
    np.testing.assert_allclose(
        table.loc["A", ["dprime", "se"]].tolist(), [-0.378268, 0.178407], 1e-5
    )


def test_the_reference_may_share_its_number_with_another_factors_level(tables):
    content = "sample,day,correct,wrong\n1,1,10,30\n2,1,20,20\n1,2,12,28\n2,2,30,10\n"
    found = tables("--protocol anota --by sample --by day --reference 1", content)["dprimes"]
    assert found["dprime"].tolist() == pytest.approx([0.674490, 1.198890], abs=1e-6)


def test_a_column_of_mistakes_is_read_once_the_correct_code_is_given(tables):
    found = tables("--success 0", "product,wrong\nA,1\nA,0\nA,0")["dprimes"]
    assert found["correct"].tolist() == [2]


def test_judges_of_a_not_a_differ_in_bias(run, tables):
    rows = [f"{j},{s},{j + more}" for j in range(1, 7) for s, more in (("A", 0), ("B", 3))]
    content = "\n".join(["judge,sample,correct", *rows])
    options = "--protocol anota --assessor judge --total 10 --report out.html"
    said = run(options, content)
    assert "the response bias, but not d′," in said
    assert "d′ from 'A', with" in said
    bias = tables(options, content)["judges"]["bias"]
    assert bias.is_monotonic_increasing
    assert bias.iloc[0] < 0 < bias.iloc[-1]


def test_pooled_products_are_pointed_out(run):
    content = COUNTS.replace("product", "Recipe")
    assert "pools all the rows, whatever their 'Recipe'" in run("", content)
    assert "pools" not in run("--by recipe", content)


def test_pooled_tables_are_pointed_out(run):
    content = "A\njudge,correct,wrong\n1,9,3\nB\njudge,correct,wrong\n2,4,8"
    assert "pools the tables" in run("", content)


def test_columns_of_products_are_not_pooled(tables):
    found = tables("--wide product", "judge,Mint,Lime\n1,1,0\n2,1,1\n3,1,0")
    assert found["dprimes"]["correct"].to_dict() == {"Mint": 3, "Lime": 1}


@pytest.mark.parametrize(
    ("options", "content"),
    [("", "judge,correct,total\n1,3,4\n2,1,4"), ("--wide judge", "rep,Al,Bo\n7,1,0\n8,1,1")],
)
def test_replicates_are_pointed_out_in_any_layout(run, options, content):
    assert "allow for it with --assessor 'judge'" in run(options, content)


def test_a_blank_count_that_may_mean_zero_is_pointed_out(run):
    assert "If a blank means 0" in run("", f"{COUNTS}D,,30")
    assert "If a blank means 0" not in run("", f"{COUNTS}A note,,")


def test_a_count_far_below_chance_is_doubted(run):
    said = run("--limit 1", "product,correct,wrong\nA,2,58\nB,14,46")
    assert "A: similar. Any difference is smaller than the limit, d′ = 1. But guessing" in said
    assert said.count("But guessing") == 1


def test_the_odd_sample_may_be_one_code(run, tables):
    content = "name,pick\nAl,317\nBo,852\nCy,604\nDi,317\nEd,"
    assert "as --chosen" in run("--response pick --success 317", content, status=2)
    assert "Unknown column '371'" in run("--chosen pick --odd 371", content, status=2)
    found = tables("--chosen pick --odd 317", content)["dprimes"]
    assert found[["correct", "total"]].to_numpy().tolist() == [[2, 4]]


def test_the_answer_counted_as_correct_is_stated(run):
    said = run("--protocol 2afc --response sweeter --success new", "sweeter\nnew\nold\nnew")
    assert "counting 'new' as correct" in said


def test_a_verdict_that_its_interval_seems_to_deny_is_explained(run):
    assert "an interval can reach 0" in run("", "correct,wrong\n15,15")
    assert "an interval can reach 0" not in run("", "correct,wrong\n25,5")


def test_a_trend_over_levels_with_a_unit(tables):
    content = "product,correct,wrong\n0,12,18\n0.5{0},15,15\n2{0},22,8"
    plain, marked = (tables("--contrast polynomial", content.format(unit)) for unit in ("", " %"))
    pd.testing.assert_frame_equal(marked["contrasts"], plain["contrasts"])


def test_wide_characters_keep_the_columns_aligned(run, capsys):
    run("", COUNTS.replace("A", "醤油"))
    main(["fit", "study.csv", "--protocol", "triangle"])
    lines = capsys.readouterr().out.replace("醤油", "soya").splitlines()
    assert len({line.index(" 30 ") for line in lines if " 30 " in line}) == 1


def test_the_soup_study(tables):
    found = tables("--protocol anota --formula 'different ~ C(PRODID)'", data_path("soup.csv"))
    expected = [0.57076625, 0.965317571, 0.540615991, 0.783450647, 1.038876993]
    np.testing.assert_allclose(found["dprimes"]["dprime"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        ("", f"Title\n{COUNTS}D,-1,3", "'correct' has a negative count, -1 in line 6"),
        ("", f"{COUNTS}D,1,2.5", "'wrong' has a fractional count, 2.5 in line 5"),
        ("", f"{COUNTS}D,1O,2", "'1O' in line 5"),
        ("", "correct,total\n3,4\n5,4", "Line 3 has more correct answers"),
        ("", "correct,total\n1,4\n0,4", "give --total 1"),
        ("", "correct\n3\n5", "Give the trials in each row with --total"),
        ("", "correct,wrong,total\n3,1,4\n5,14,9", "In line 3, 'correct' and 'wrong' do not add"),
        ("", "response,Freq\nyes,10\nno,5", "give --count 'freq'"),
        ("--count n", "response,n\nyes,1.5\nno,5", "fractional count, 1.5 in line 2"),
        ("--count n", "correct,wrong,n\n3,4,2", "one answer a row"),
        ("", "response\nyes\nmaybe", "'maybe' in line 3"),
        ("", "response\nyes\nmaybe", "with --success."),
        ("", "product,J1,J2\nA,1,0\nB,1,x\nC,0,1", "'x' in line 3 (column 'J2')"),
        ("", "product,smoker,hit\nA,yes,0\nB,no,1", "Cannot tell which"),
        ("", "product,correct,wrong\n", "no rows"),
        ("", "product,A,B\ncorrect,20,9\ntotal,30,30", "on its side: 'correct', 'total' are rows"),
        ("", ",A,B\ncorrect,20,9\nwrong,10,21", "on its side"),
        ("", "response,A,B\nyes,20,9\nno,10,21", "on its side"),
        ("--formula 'correct + wrong ~ product'", "product,A\nright,2\nwrong,1", "on its side"),
        ("", "product,correct\nA,20/30\nB,9/30", "two counts in a cell, as '20/30' in line 2"),
        ("", "product,score\nA,20 of 30\nB,9 of 30", "two counts in a cell"),
        ("--wide judge", "product,J1,J2\nA,2/3,3/3\nB,1/3,0/3", "'J1' has two counts"),
        ("", "product,wrong\nA,1\nA,0\nA,0", "seems to mark the wrong answers"),
        ("", "product,Error\nA,yes\nA,no\nA,no", "seems to mark the wrong answers"),
        ("--protocol triangel", COUNTS, "Did you mean 'triangle'?"),
        ("--by prodct", COUNTS, "Did you mean 'product'?"),
        ("--by prodct", "product,J1,J2\nA,1,0\nB,0,1", "Did you mean 'product'?"),
        ("--assessor ''", COUNTS, "Unknown column ''"),
        ("--assessor judge", COUNTS, "Unknown column 'judge'"),
        ("--formula 'correct + wrong ~ prodct'", COUNTS, "Did you mean 'product'?"),
        ("--formula 'corect + wrong ~ product'", COUNTS, "Did you mean 'correct'?"),
        ("--formula 'correct + wrong ~ (1 | jdge)'", COUNTS, "Unknown column 'jdge'"),
        ("--formula 'correct + wrong ~ product +'", COUNTS, "Cannot read the formula"),
        ("--formula 'correct + wrong ~ C(product'", COUNTS, "closing"),
        ("--formula 'correct + wrong ~ f(product)'", COUNTS, "'f' is not defined"),
        ("--formula product", COUNTS, "no response"),
        ("--formula 'correct + total ~ 1'", "correct,total\n3,4", "--total 'total'"),
        ("--formula 'k ~ x' --total 9", "k,x\n1,1\n2,2\n3,3mg", "'3mg' in line 4"),
        ("--formula 'correct + wrong ~ 1' --by product", COUNTS, "fixed effects"),
        ("--contrast 'A - D'", COUNTS, "Cannot read the contrast"),
        ("--contrast 'A - 7'", COUNTS, "sum to 0"),
        ("--contrast polynomial", COUNTS, "levels that are numbers"),
        ("--contrast polynomial", "product,correct,wrong\n1 g,3,4\n5 mg,4,3", "in one unit"),
        ("", "product,response\nA,1\n,0\nB,1\n,1", "blank below its labels, as in line 3"),
        ("--contrast pairwise", "correct,wrong\n3,4", "name it with --by"),
        ("--contrast helmert", "product,correct,wrong\nA,3,4", "is always 'A'"),
        ("--control D", COUNTS, "Unknown level"),
        ("--reference A", COUNTS, "--control"),
        ("--protocol anota", "correct,wrong\n3,4", "compares two samples"),
        ("--model beta-binomial", COUNTS, "needs --assessor"),
        ("--limit 0", COUNTS, "limit above chance"),
        ("--pd0 30", COUNTS, "not a percentage"),
        ("--alpha 0.95", COUNTS, "--alpha must be below 0.5"),
        ("--conf-int 95", COUNTS, "--conf-int must be"),
        ("--output out.txt", COUNTS, ".csv, .xlsx or .json"),
        ("--output nowhere/out.csv", COUNTS, "no folder"),
        ("--report out.pdf", COUNTS, ".html"),
        ("--colour red", COUNTS, "unrecognized arguments"),
        ("fit absent.csv --protocol triangle", None, "No such file or directory: 'absent.csv'"),
        ("fit study.csv", None, "--protocol"),
        ("", None, "Give a command"),
        ("discrim 16 15 --protocol triangle", None, "more than total"),
        ("discrim 10 --protocol triangle", None, "Give TOTAL once"),
        ("discrim 10 15 --protocol anota", None, "thurstone-glm fit"),
        ("sample-size --protocol triangle --test similarity --pd0 0.3", None, "be --dprime 0"),
        ("power 0 --protocol triangle --dprime 1", None, "at least 1"),
        ("sample-size --protocol triangle --dprime 1 --power 0.04", None, "above alpha"),
        ("sample-size --protocol triangle --dprime 1 --dprime0 2", None, "No sample size"),
        ("sample-size --protocol triangle --dprime 0.001", None, "10,000,000"),
    ],
)
def test_bad_input_gets_one_line(run, options, content, message):
    assert message in run(options, content, status=2)


def test_the_input_is_never_overwritten(run):
    run("", COUNTS)
    os.link("study.csv", "link.html")
    for options in "-o study.csv", "-o ./study.csv", "--report link.html":
        assert "overwrite the input" in run(options, COUNTS, status=2)
    Path("study.csv").rename("out-contrasts.csv")
    beside = "fit out-contrasts.csv --protocol triangle --control A -o out.csv"
    assert "overwrite the input" in run(beside, status=2)
    assert Path("out-contrasts.csv").read_text() == COUNTS
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("discrim 10 15", ["2.321", "p = 0.008504", "critical count is 9"]),
        ("discrim --correct 190 --total 200", ["8.887e-77"]),
        ("power 300 --dprime 0.9", ["300 trials: 0.7738"]),
        ("power --n 5 --pd 0 --pd0 0.1 --test similarity", ["0.0000", "No result"]),
        ("sample-size --dprime 0.9", ["0.8: 318", "is 297"]),
        ("sample-size --dprime 0 --limit 1 --test similarity", ["is 206", "at most"]),
    ],
)
def test_single_tests_and_plans(run, arguments, expected):
    output = run(f"{arguments} --protocol triangle")
    assert all(text in output for text in expected), output


def test_the_examples_in_the_help_parse(capsys):
    for command, examples in EXAMPLES.items():
        for example in examples:
            assert build_parser().parse_args([command, *shlex.split(example)]).command == command
        with pytest.raises(SystemExit, match="0"):
            main([command, "--help"])
        text = capsys.readouterr().out
        assert text.isascii()
        assert examples[0] in text


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", ["numpy"]),
        ("discrim 10 15 --protocol triangle", ["pandas", "statsmodels", "scipy.stats"]),
        ("sample-size --protocol 3afc --pd 0.3", ["pandas", "statsmodels", "scipy.stats"]),
    ],
)
def test_a_command_loads_only_what_it_needs(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "thurstone_glm", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert loaded.isdisjoint(unwanted)


def test_a_plain_console_can_show_the_output(tmp_path):
    (tmp_path / "study.csv").write_text(COUNTS.replace("A", "茶"), encoding="utf-8")
    command = [sys.executable, "-m", "thurstone_glm", "fit", "study.csv", "--protocol", "triangle"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, cwd=tmp_path, env=environment, check=True)
    assert b"d', with 95%" in done.stdout
    assert done.stderr == b""


def test_a_level_at_chance_does_not_make_an_average_similar(run, tables):
    study = "product,site,correct,wrong\nA,x,15,25\nA,y,40,0\nB,x,10,30\nB,y,25,15\nC,x,20,20\n"
    options = "--by product --formula 'correct + wrong ~ product + site' --limit 1"
    table = tables(options, study)["dprimes"]
    assert table["verdict"].tolist() == ["different"] * 3
    np.testing.assert_allclose(table["p_difference"], binom.sf([54, 34, 19], [80, 80, 40], 1 / 3))
    output = run(options, study)
    assert "averaged over 'site'" in output
    assert "can take that average to 0" in output
    assert "all alike" not in output


def test_an_interval_that_is_bolder_than_the_exact_test_is_explained(run):
    output = run("--protocol 2afc", "correct,wrong\n4,0\n")
    assert "Verdict: inconclusive" in output
    assert "The verdicts follow the tests" in output
    assert "The verdicts follow the tests" not in run("", COUNTS)


def test_judges_are_pointed_out_beside_another_random_term(run):
    rows = [f"{judge},{day},{3 + judge + day},10" for judge in range(4) for day in range(3)]
    study = "\n".join(["judge,day,correct,total", *rows])
    assert "--assessor 'judge'" in run("--total total --formula 'correct ~ (1 | day)'", study)
    assert "--assessor" not in run("--total total --formula 'correct ~ (1 | judge)'", study)


@pytest.mark.parametrize("command", ["discrim 20 60", "power 60 --pd 0.3", "sample-size --pd 0.3"])
def test_a_confidence_level_given_as_alpha_is_refused(run, command):
    assert "as 0.05 is" in run(f"{command} --protocol triangle --alpha 0.95", status=2)


def test_a_signed_plan_for_similarity_gives_the_power_of_the_verdict(run):
    said = [tg.discrim(k, 26, "2afc", test="similarity", dprime0=1).verdict for k in range(27)]
    power = binom.pmf(range(27), 26, 0.5) @ ["are similar" in verdict for verdict in said]
    output = run("power 26 --protocol 2afc --test similarity --dprime 0 --limit 1")
    assert f"do both is {power:.4f}" in output


def test_the_tested_values_of_a_covariate_are_compared(tables):
    content = "dose,correct,wrong\n1,14,16\n2,19,11\n4,25,5\n"
    found = tables("--formula 'correct + wrong ~ np.log2(dose)' --by dose --control 1", content)
    slope = found["coefficients"]["estimate"].iloc[1]
    np.testing.assert_allclose(found["contrasts"]["estimate"], [slope, 2 * slope])


def test_a_command_run_inside_a_program_leaves_its_garbage_collector_alone(run):
    frozen = gc.get_freeze_count()
    run("discrim 10 15 --protocol triangle")
    assert gc.isenabled()
    assert gc.get_freeze_count() == frozen
