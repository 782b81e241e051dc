import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import thurstone_glm as tg

TEN_OF_FIFTEEN = 2.321377
COUNTS = pd.DataFrame({"product": list("ABC"), "correct": [20, 9, 15], "wrong": [10, 21, 15]})


def dprime(formula, data, **options):
    return tg.glm(formula, data, "triangle", **options).fit().params.iloc[0]


@pytest.mark.parametrize("dtype", [None, object, "category"])
@pytest.mark.parametrize(
    "answers",
    [
        (1, 0),
        (1.0, 0.0),
        (True, False),
        ("yes", "no"),
        (" Correct", "INCORRECT "),
        ("right", "Wrong"),
        ("TRUE", "false"),
        ("1", "0"),
    ],
)
def test_true_and_yes_are_the_success(answers, dtype):
    column = pd.Series([answers[1]] * 5 + [answers[0]] * 10, dtype=dtype)
    assert dprime("y ~ 1", {"y": column}) == pytest.approx(TEN_OF_FIFTEEN, abs=1e-5)
    fit = tg.ThurstoneGLM(column.tolist(), np.ones(15), "triangle").fit()
    assert fit.params[0] == pytest.approx(TEN_OF_FIFTEEN, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("k ~ 1", {"k": [10], "n": [15]}, {"total": "n"}),
        ("k ~ 1", {"k": [10]}, {"total": 15}),
        ("k + I(n - k) ~ 1", {"k": [10], "n": [15]}, {}),
        ("Q('n right') + Q('n wrong') ~ 1", {"n right": [10], "n wrong": [5]}, {}),
        ("correct + wrong ~ 1", {"Correct": [10], "WRONG": [5]}, {}),
        ("y ~ 1", {"y": ["hit", "miss", "Hit"]}, {"success": "hit"}),
        ("y ~ 1", {"y": [2, 1, 2]}, {"success": 2}),
        ("y ~ 1", {"y": ["a", "b", "a", "c", "d", "d"]}, {"success": ["a", "d"]}),
        ("I(chosen == odd) ~ 1", {"chosen": ["a", "b", "c"], "odd": ["a", "b", "b"]}, {}),
        ("y ~ 1", {"y": [1, 0], "w": [10, 5]}, {"freq_weights": "w"}),
        ("share ~ 1", {"share": [2 / 3], "n": [15]}, {"var_weights": "n"}),
    ],
)
def test_response_forms(formula, data, options):
    assert dprime(formula, data, **options) == pytest.approx(TEN_OF_FIFTEEN, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (
            "correct + wrong ~ product",
            {"wrong": [10, -1, 15]},
            {},
            "'wrong' has a negative .* row 1",
        ),
        (
            "correct + wrong ~ product",
            {"correct": [20, 9, 1.5]},
            {},
            "'correct' has a fractional .* row 2",
        ),
        (
            "correct + wrong ~ product",
            {"correct": ["20", "x", "3"]},
            {},
            "'correct' must hold counts",
        ),
        ("correct ~ product", {"n": [30, 8, 30]}, {"total": "n"}, "Row 1 has more correct"),
        ("correct + total ~ product", {"total": [30, 31, 32]}, {}, "total='total'"),
        ("correct + panel ~ product", {"panel": 30}, {}, "total='panel'"),
        ("correct + wrong ~ product", {}, {"total": 30}, "not both"),
        ("correct ~ product", {}, {}, "20 in row 0.*total="),
        ("y ~ product", {"y": ["yes", "maybe", "no"]}, {}, "'maybe' in row 1.*success="),
        ("y ~ product", {"y": ["hit", "hti", "miss"]}, {"success": "hit"}, "'hit', 'hti', 'miss'"),
        ("y ~ product", {"y": ["hit", "hit", "hit"]}, {"success": "hti"}, "'hti'.*'hit'"),
        ("correct + wrong ~ prodcut", {}, {}, "Did you mean 'product'"),
        ("correct + wrong ~ product +", {}, {}, "Cannot read the formula"),
        ("correct + wrong ~ (1 | product)", {}, {}, "tg.glmm"),
        ("correct + wrong ~ np.log(dose)", {"dose": [1, 0, 2]}, {}, "-inf in row 1"),
        ("correct + wrong ~ center(product)", {}, {}, "Cannot build the formula"),
        ("correct + wrong ~ product", {"wrong": 1e30}, {}, "far too large"),
        ("correct + wrong ~ 0", {}, {}, "no terms"),
        ("product", {}, {}, "no response"),
        ("correct + wrong ~ product", {"product": None}, {}, "No rows .* missing product"),
        (
            "correct + wrong ~ product",
            {},
            {"freq_weights": [1, -1, 1]},
            "freq_weights is -1 in row 1",
        ),
        ("correct + wrong ~ product", {}, {"offset": [1, 2]}, "offset has shape"),
    ],
)
def test_bad_input_names_its_cause(formula, change, options, message):
    with pytest.raises(ValueError, match=message):
        tg.glm(formula, COUNTS.assign(**change), "triangle", **options)


def test_no_rows_and_unknown_protocols_are_refused():
    with pytest.raises(ValueError, match="no rows"):
        tg.glm("correct + wrong ~ product", COUNTS[:0], "triangle")
    with pytest.raises(ValueError, match="Did you mean 'triangle'"):
        tg.glm("correct + wrong ~ product", COUNTS, "traingle")


def test_untidy_tables_just_work_and_are_left_unchanged():
    table = pd.DataFrame(
        {
            "product": pd.Categorical([*"ABC", None, "D", "E"], [*"ZCBADE"]),
            "correct": pd.array([20, 9, 15, 3, None, 0], "Int64"),
            "wrong": pd.array([10, 21, 15, 3, 4, 0], "Float64"),
            "unused": np.nan,
        },
        index=[7, 7, 8, 9, 10, 11],
    )
    before = table.copy()
    fit = tg.glm("correct + wrong ~ product", table, "triangle", offset=np.zeros(6)).fit()
    pd.testing.assert_frame_equal(table, before)
    assert fit.dropped.to_dict() == {9: "missing product", 10: "missing correct", 11: "no trials"}
    assert "Dropped 3 rows" in str(fit.summary())
    found = tg.dprimes(fit)["dprime"]
    assert found.index.tolist() == ["C", "B", "A"]
    assert_allclose(found, [1.466263, 0, TEN_OF_FIFTEEN], atol=1e-5)


def test_nullable_booleans_and_blank_text_are_missing():
    answers = pd.array([True, True, False, None, True], "boolean")
    fit = tg.glm("y ~ site", {"y": answers, "site": ["a", "a", "a", "a", " "]}, "triangle").fit()
    assert fit.dropped.tolist() == ["missing y", "missing site"]
    assert fit.params.iloc[0] == pytest.approx(TEN_OF_FIFTEEN, abs=1e-5)


def test_arrays_drop_and_report_rows_too():
    endog = [[10, 5], [np.nan, 1], [0, 0], [3, 3]]
    fit = tg.ThurstoneGLM(endog, [1, 1, 1, np.nan], "triangle").fit()
    assert fit.dropped.to_dict() == {1: "missing correct", 2: "no trials", 3: "missing exog"}
    assert fit.params[0] == pytest.approx(TEN_OF_FIFTEEN, abs=1e-5)


def test_later_changes_to_the_data_do_not_reach_the_model():
    table = COUNTS.assign(dose=[1.0, 2, 4], correct=[15.0, 20, 25])
    model = tg.glm("correct + wrong ~ dose", table, "triangle")
    before = tg.dprimes(model.fit())
    table.loc[0, ["dose", "correct"]] = 9.0
    pd.testing.assert_frame_equal(tg.dprimes(model.fit()), before)


def test_predictions_keep_new_rows_in_place():
    fit = tg.glm("correct + wrong ~ C(product)", COUNTS, "triangle").fit()
    assert_allclose(fit.predict(pd.DataFrame({"product": ["C", None, "A"]})), [0.5, np.nan, 2 / 3])
    with pytest.raises(ValueError, match=r"Unknown level of 'product'.*'Z'"):
        fit.predict({"product": ["Z"]})
    with pytest.raises(ValueError, match="no column 'product'"):
        fit.predict({"other": [1]})


def test_terms_that_look_at_all_rows_see_all_rows():
    table = pd.DataFrame({"x": [0, 0, 0, 4], "correct": [15, 16, 17, 25], "wrong": [15, 14, 13, 5]})
    fit = tg.glm("correct + wrong ~ center(x)", table, "triangle").fit()
    assert_allclose(fit.model.exog[:, 1], [-1, -1, -1, 3])
    assert fit.predict({"x": [4]}).item() == pytest.approx(25 / 30)
    with pytest.raises(ValueError, match="depends on all the rows"):
        tg.glm("correct + wrong ~ I(x - x.mean())", table, "triangle").fit().predict({"x": [4]})


def test_a_stated_order_that_is_alphabetical_allows_a_trend():
    table = COUNTS.assign(product=pd.Categorical(list("ABC"), ordered=True))
    fit = tg.glm("correct + wrong ~ C(product, tg.Polynomial)", table, "triangle").fit()
    trend = tg.estimable(fit, tg.Polynomial, factor="product")["estimate"]
    assert_allclose(trend, fit.params.iloc[1:])
    assert trend.iloc[0] == pytest.approx(1.466263 - TEN_OF_FIFTEEN, abs=1e-5)


DOSED = pd.DataFrame({"k": [7, 8, 9], "m": [12, 13, 14], "x": [1.0, 2, 4], "shift": [0, 0.3, 0.5]})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *((f"k {operator} m ~ 1", "only list columns with") for operator in "/:*-"),
        ("k + tasters ~ 1", "looks like the total"),
        ("Wrong + correct ~ 1", "write 'correct \\+ Wrong"),
        ("cbind(k, m) ~ 1", "no function cbind; use 'correct \\+ wrong"),
        ("k + m ~ log(x)", "use np.log"),
        ("k + m ~ factor(x)", "use C"),
    ],
)
def test_mistaken_formulas_are_refused_with_the_remedy(formula, message):
    table = DOSED.assign(tasters=DOSED["m"], wrong=DOSED["m"], correct=DOSED["k"])
    with pytest.raises(ValueError, match=message):
        tg.glm(formula, table, "triangle")


def test_an_offset_given_as_values_is_never_silently_left_out():
    fit = tg.glm("k ~ x", DOSED, "triangle", total="m", offset=[0, 0.3, 0.5]).fit()
    with pytest.raises(ValueError, match="pass offset="):
        fit.predict(DOSED)
    assert_allclose(fit.predict(DOSED, offset="shift"), fit.fittedvalues)
    level = tg.glm("k ~ x", DOSED, "triangle", total="m", offset=0.5).fit()
    assert_allclose(level.predict(DOSED), level.fittedvalues)


def test_a_model_matrix_is_matched_by_its_columns_names():
    exog = DOSED.assign(one=1.0)
    fit = tg.ThurstoneGLM(DOSED["k"], exog[["one", "x"]], "triangle", total=DOSED["m"]).fit()
    for new in (exog[["x", "one"]], exog, exog[["one", "x"]].to_numpy()):
        assert_allclose(fit.predict(new), fit.fittedvalues)
    with pytest.raises(ValueError, match="needs the columns of the fit"):
        fit.predict(exog[["x", "shift"]])


@pytest.mark.parametrize(
    "levels",
    [
        pd.interval_range(0, 3),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.date_range("2020-01-01", periods=3, tz="UTC"),
        pd.date_range("2020-01-01", periods=3),
    ],
)
@pytest.mark.parametrize("term", ["batch", "C(batch)"])
def test_intervals_and_dates_are_levels(levels, term):
    fit = tg.glm(f"k ~ {term}", DOSED.assign(batch=levels), "triangle", total="m").fit()
    table = tg.dprimes(fit, "batch")
    assert table.index.tolist() == levels.tolist()
    assert_allclose(table["pc"], DOSED["k"] / DOSED["m"])


@pytest.mark.parametrize(
    ("dtype", "unit"), [("uint8", 1), ("Int8", 1), ("int16", 100), ("uint64", 1), ("int64", 10**9)]
)
def test_integers_do_not_overflow_in_an_expression(dtype, unit):
    table = pd.DataFrame({"x": unit * np.array([10, 20, 30, 40]), "correct": [15, 19, 26, 33]})
    whole, real = (
        tg.glm(
            "correct ~ I(x - 25) + I(x * x)", table.astype({"x": kind}), "triangle", total=40
        ).fit()
        for kind in (dtype, float)
    )
    assert whole.llf == pytest.approx(real.llf)
    assert_allclose(whole.predict(table.astype(dtype)), real.fittedvalues)


def test_a_duration_needs_a_unit():
    table = pd.DataFrame({"age": pd.to_timedelta([1, 2, 4], "D"), "correct": [15, 19, 26]})
    with pytest.raises(ValueError, match=r"add the column data\['age'\]\.dt\.days"):
        tg.glm("correct ~ age", table, "triangle", total=40)
    model = tg.glm("correct ~ age.dt.days", table, "triangle", total=40)
    assert model.exog[:, 1].tolist() == [1, 2, 4]


def test_names_and_settings_may_come_as_pandas_objects():
    table = pd.DataFrame({"g": list("aabb"), "x": [1, 2, 1, 3], "correct": [15, 19, 26, 33]})
    fit = tg.glm("correct ~ g + x", table, "triangle", total=40).fit()
    for call in (tg.dprimes, tg.pairwise):
        given = call(fit, table.columns[:1], at=pd.Series({"X": 2.5}))
        pd.testing.assert_frame_equal(given, call(fit, ["g"], at={"x": 2.5}))


def test_covariates_are_averaged_over_trials_however_those_are_given():
    table = pd.DataFrame({"g": list("aabb"), "x": [1, 2, 1, 3], "n": [20, 80, 40, 50]})
    table["share"] = [0.5, 0.6, 0.65, 0.8]
    counts = tg.glm("I(share * n) ~ g + x", table, "triangle", total="n").fit()
    family = sm.families.Binomial(tg.Triangle())
    for fit in (
        tg.glm("share ~ g + x", table, "triangle", var_weights="n").fit(),
        smf.glm("share ~ g + x", table, family=family, var_weights=table["n"]).fit(),
    ):
        pd.testing.assert_frame_equal(tg.dprimes(fit, "g"), tg.dprimes(counts, "g"))
