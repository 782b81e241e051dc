"""What is kept between fits to save time must never show in their results."""

import numpy as np
import pandas as pd
import pytest

import thurstone_glm as tg
from thurstone_glm._tables import new_table, text_index
from thurstone_glm.design.groups import FEW_ROWS, group_matrix

CORRECT = [20, 15, 26]


def names(formula, levels, **variables):
    table = {"g": levels, "correct": CORRECT}
    model = tg.ThurstoneGLM.from_formula(formula, table, "triangle", total=30, names=variables)
    return model.exog_names


def test_equal_levels_of_other_types_keep_their_own_names():
    assert names("correct ~ 0 + C(g)", [0, 1, 1]) == ["C(g)[0]", "C(g)[1]"]
    assert names("correct ~ 0 + C(g)", [0.0, 1.0, 1.0]) == ["C(g)[0.0]", "C(g)[1.0]"]
    assert names("correct ~ 0 + C(g)", [False, True, True]) == ["C(g)[False]", "C(g)[True]"]


def test_a_column_may_change_its_kind_or_its_order_between_fits():
    assert names("correct ~ g", [1, 2, 3]) == ["Intercept", "g"]
    assert names("correct ~ g", list("abb")) == ["Intercept", "g[T.b]"]
    assert names("correct ~ g", pd.Categorical(list("abb"), list("ba"))) == ["Intercept", "g[T.a]"]
    assert names("correct ~ g", [True, False, True]) == ["Intercept", "g[T.True]"]


def test_an_order_stated_for_one_fit_is_not_assumed_for_the_next():
    formula = "correct ~ C(g, tg.Polynomial)"
    assert len(names(formula, pd.Categorical(list("abc"), ordered=True))) == 3
    with pytest.raises(ValueError, match="needs ordered levels"):
        names(formula, list("abc"))


def test_a_coding_follows_the_callers_variables_and_the_data():
    for base, other in ("ab", "ba"):
        expected = f"[T.{other}]"
        assert names("correct ~ C(g, Treatment(b))", list("abb"), b=base)[1].endswith(expected)
        levels = [base, other, other]
        assert names("correct ~ C(g, Treatment(g.iloc[0]))", levels)[1].endswith(expected)


def test_a_transform_is_fitted_to_each_table():
    for values in ([1.0, 2.0, 6.0], [2.0, 4.0, 9.0]):
        model = tg.glm("correct ~ center(x)", {"x": values, "correct": CORRECT}, "2afc", total=30)
        np.testing.assert_allclose(model.exog[:, 1], values - np.mean(values))


def test_editing_a_result_changes_no_later_one():
    fit = tg.glm("correct ~ g", {"g": list("abc"), "correct": CORRECT}, "2afc", total=30).fit()
    first = tg.pairwise(fit, "g")
    expected = first.copy(deep=True).rename_axis(None).rename_axis(columns=None)
    first.index.name = first.columns.name = "mine"
    first.loc["a - b", ["estimate", "method"]] = 9.0, "edited"
    pd.testing.assert_frame_equal(tg.pairwise(fit, "g"), expected)


def test_a_model_keeps_its_table_when_the_caller_changes_the_arrays():
    x = np.array([1.0, 2.0, 6.0])
    table = pd.DataFrame({"x": x, "correct": CORRECT}, copy=False)
    model = tg.glm("correct ~ x", table, "2afc", total=30)
    x[:] = 0
    assert model.design.table["x"].tolist() == [1, 2, 6]


def test_a_new_table_is_the_one_that_pandas_would_build():
    times = pd.date_range("2020", periods=3)
    columns = {
        "whole": np.arange(3),
        "listed": [0.5, 1, 2],
        "flags": np.ones(3, dtype=bool),
        "text": np.array(list("xyz")),
        "objects": np.array(list("xyz"), dtype=object),
        "gaps": np.array(["x", None, "z"], dtype=object),
        "mixed": [1, "a", 2],
        "levels": pd.Categorical(list("aba")),
        "nullable": pd.array([1, None, 2]),
        "times": times.to_numpy(),
        "zoned": times.tz_localize("UTC").array,
        "durations": (times - times[0]).array,
    }
    index = text_index("abc")
    pd.testing.assert_frame_equal(new_table(columns, index), pd.DataFrame(columns, list("abc")))


@pytest.mark.parametrize("count", [FEW_ROWS, FEW_ROWS + 1])
def test_few_rows_and_many_are_grouped_alike(count):
    matrix = np.random.default_rng(0).choice([-0.0, 0.0, 1.0], (count, 5))
    groups = group_matrix(matrix)
    assert groups.first.tolist() == sorted(np.unique(matrix + 0, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(matrix[groups.first][groups.codes], matrix)
