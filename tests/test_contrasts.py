import pickle
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import thurstone_glm as tg
from thurstone_glm.contrasts import categorical

ABC, ABCD, ABCDE = list("ABC"), list("ABCD"), list("ABCDE")
VALUES = pd.Series([0.3, 1.1, 0.7, 2.0, 1.6], ABCDE)
SIZES = pd.Series([2, 5, 3, 8, 4], ABCDE)
DOSES = dict(zip(ABCDE, [0, 1, 2, 8, 20], strict=True))
FULL = [
    tg.Helmert(),
    tg.Baseline("C"),
    tg.GrandMean("B"),
    tg.Polynomial(DOSES),
    tg.Polynomial(DOSES, degree=1).complete(),
    tg.Tree((("E", "B"), ("C", ("D", "A")))),
    tg.Tree(("C", tg.Factorial(2, 2))),
    tg.Helmert().centered(SIZES),
    tg.ModelMatrix(
        [
            [0.2] * 5,
            {"A": 1, "B": -1},
            [0.33, 0.33, -0.66, 0, 0],
            {"A": 2, "D": -2},
            {"E": 1, "B": -1},
        ]
    ),
]


@pytest.fixture
def data():
    """Unbalanced rows whose cell means are VALUES."""
    x = np.repeat(ABCDE, SIZES)
    noise = pd.Series(np.random.default_rng(1).normal(size=len(x)))
    return pd.DataFrame(
        {"x": x, "y": VALUES[x].to_numpy() + noise - noise.groupby(x).transform("mean")}
    )


def integers(contrast, levels):
    return contrast.matrix(levels, integer=True).to_numpy().tolist()


def coding(contrast, levels, intercept):
    return np.asarray(patsy.dmatrix(f"{intercept} + C(x, contrast)", {"x": levels}))


@pytest.mark.parametrize("start", ["1", "0"])
@pytest.mark.parametrize("contrast", FULL, ids=lambda c: type(c).__name__)
def test_each_coefficient_is_its_row_times_the_values(data, contrast, start):
    fit = smf.ols(f"y ~ {start} + C(x, contrast)", data).fit()
    M = contrast.matrix(ABCDE)
    assert_allclose(fit.params, M @ VALUES, atol=1e-12)
    assert list(fit.params.index[1:]) == [f"C(x, contrast)[{label}]" for label in M.index[1:]]
    assert_allclose(fit.predict(pd.DataFrame({"x": ["D", "A"]})), VALUES[["D", "A"]])
    pd.testing.assert_frame_equal(contrast.effects(ABCDE), M.iloc[1:])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(contrast)).matrix(ABCDE), M)


@pytest.mark.parametrize("contrast", FULL, ids=lambda c: type(c).__name__)
def test_integer_rows_are_the_same_rows_in_lowest_terms(contrast):
    whole, plain = contrast.matrix(ABCDE, True).to_numpy(), contrast.matrix(ABCDE).to_numpy()
    assert (np.gcd.reduce(whole, axis=1) == 1).all()
    scale = np.abs(plain).sum(axis=1) / np.abs(whole).sum(axis=1)
    assert_allclose(whole * scale[:, None], plain, atol=1e-12)


def test_classes_work_in_a_stock_glm_and_survive_pickling():
    study = pd.DataFrame({"x": [*ABC, "C"], "correct": [22, 15, 20, 16], "wrong": [8, 15, 10, 14]})
    family = sm.families.Binomial(tg.Triangle())
    fit = smf.glm("correct + wrong ~ C(x, tg.Helmert)", study, family=family).fit()
    pc = np.array([22, 15, 18]) / 30
    assert_allclose(fit.params, tg.Helmert().matrix(ABC) @ tg.Triangle()(pc), atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(study[:3]), pc, atol=1e-6)


def test_interactions_are_products_of_rows():
    cells = pd.DataFrame(product(ABC, [1, 2, 8]), columns=["a", "dose"])
    values = np.random.default_rng(2).normal(size=(3, 3))
    study = cells.assign(y=values.ravel()).loc[[*range(9), 0, 0, 4]]
    params = smf.ols("y ~ C(a, tg.Baseline) * C(dose, tg.Polynomial)", study).fit().params
    expected = tg.Baseline().matrix(ABC) @ values @ tg.Polynomial().matrix([1, 2, 8]).T.to_numpy()
    assert params["C(a, tg.Baseline)[B - A]"] == pytest.approx(expected.iloc[1, 0])
    both = "C(a, tg.Baseline)[C - A]:C(dose, tg.Polynomial)[linear]"
    assert params[both] == pytest.approx(expected.iloc[2, 1])
    assert_allclose(np.sort(params), np.sort(expected.to_numpy().ravel()))


def test_published_integer_matrices():
    assert integers(tg.Helmert(), ABC) == [[1, 1, 1], [2, -1, -1], [0, 1, -1]]
    trends = [[1, 1, 1, 1], [-3, -1, 1, 3], [1, -1, -1, 1], [-1, 3, -3, 1]]
    assert integers(tg.Polynomial(), [1, 2, 3, 4]) == trends
    assert integers(tg.Polynomial(), [0.1, 0.2, 0.3, 0.4]) == trends
    assert integers(tg.Polynomial(), range(10))[9] == [-1, 9, -36, 84, -126, 126, -84, 36, -9, 1]
    assert_allclose(tg.Polynomial().effects([1, 2, 3, 4]).iloc[0], [-0.75, -0.25, 0.25, 0.75])


def test_two_by_two():
    rows = [[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]
    assert integers(tg.Factorial(2, 2), ABCD) == rows
    assert_allclose(tg.Factorial(2, 2).matrix(ABCD), rows / np.array([[4], [2], [2], [2]]))


def test_two_by_three():
    assert integers(tg.Factorial(2, 3), range(6))[1:] == [
        [1, 1, 1, -1, -1, -1],
        [2, -1, -1, 2, -1, -1],
        [0, 1, -1, 0, 1, -1],
        [2, -1, -1, -2, 1, 1],
        [0, 1, -1, 0, -1, 1],
    ]


def test_two_by_four_with_trends():
    contrast = tg.Factorial(sex=2, dose=(4, tg.Polynomial))
    assert integers(contrast, range(8))[1:] == [
        [1, 1, 1, 1, -1, -1, -1, -1],
        [-3, -1, 1, 3, -3, -1, 1, 3],
        [1, -1, -1, 1, 1, -1, -1, 1],
        [-1, 3, -3, 1, -1, 3, -3, 1],
        [-3, -1, 1, 3, 3, 1, -1, -3],
        [1, -1, -1, 1, -1, 1, 1, -1],
        [-1, 3, -3, 1, 1, -3, 3, -1],
    ]
    assert contrast.matrix(range(8)).index[5] == "sex(1 - 2):dose(linear)"


def test_three_by_two_by_two_by_two():
    contrast = tg.Factorial(3, 2, 2, 2)
    three, two = [[1, 1, 1], [2, -1, -1], [0, 1, -1]], [[1, 1], [1, -1]]
    rows = integers(contrast, range(24))
    assert sorted(rows) == sorted(reduce(np.kron, [three, two, two, two]).tolist())
    assert rows[3] == [1, 1, 1, 1, -1, -1, -1, -1] * 3
    assert_allclose(contrast.matrix(range(24)).clip(lower=0).sum(axis=1), 1)


def test_control_against_a_two_by_two():
    contrast = tg.Tree(("E", tg.Factorial(2, 2, cells=["B", "A", "C", "D"])))
    assert integers(contrast, ABCDE) == [
        [1, 1, 1, 1, 1],
        [-1, -1, -1, -1, 4],
        [1, 1, -1, -1, 0],
        [-1, 1, 1, -1, 0],
        [-1, 1, -1, 1, 0],
    ]


@pytest.mark.parametrize("join", [tuple, "_".join, "".join])
def test_cells_are_matched_by_their_names(join):
    sugar, fat = ["low", "high"], ["whole", "skim"]
    cells = [join(cell) for cell in product(sugar, fat)]
    found = tg.Factorial(sugar=sugar, fat=fat).matrix(sorted(cells), integer=True)
    assert_array_equal(found[cells], integers(tg.Factorial(2, 2), ABCD))


@pytest.mark.parametrize("scores", [10.0 ** np.arange(-3, 4), 1e9 + np.arange(7), np.arange(30)])
def test_trends_are_accurate_for_awkward_scores(scores):
    contrast = tg.Polynomial()
    assert contrast.nonorthogonal_pairs(scores) == []
    assert np.corrcoef(contrast.effects(scores).iloc[0], scores)[0, 1] == pytest.approx(1)


def test_dates_are_their_own_scores():
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-08"])
    assert integers(tg.Polynomial(), days) == integers(tg.Polynomial(), [1, 2, 8])


def test_a_stated_order_is_honoured_and_sorted_text_refused():
    order = ["low", "mid", "high"]
    for code, x in [("", pd.Categorical(order, order, ordered=True)), (", levels=order", order)]:
        linear = patsy.dmatrix(f"C(x, tg.Polynomial{code})", {"x": x})[:, 1]
        assert_allclose(linear, [-0.5, 0, 0.5])
    for x in (order, pd.Categorical(order)):
        with pytest.raises(ValueError, match=r"'high', 'low', 'mid'.*scores="):
            patsy.dmatrix("C(x, tg.Polynomial)", {"x": x})


def test_our_own_c_knows_a_stated_alphabetical_order():
    trend, ordered = tg.Polynomial(), pd.Categorical(ABC, ordered=True)
    names = patsy.EvalEnvironment([{"C": categorical, "trend": trend, "ABC": ABC}])
    for formula, x in [("C(x, trend)", ordered), ("C(x, trend, levels=ABC)", ABC)]:
        assert_allclose(patsy.dmatrix(formula, {"x": x}, names)[:, 1], [-0.5, 0, 0.5])
    assert integers(trend, ordered)[1] == [-1, 0, 1]
    with pytest.raises(ValueError, match="alphabetical"):
        patsy.dmatrix("C(x, trend)", {"x": pd.Categorical(ABC)}, names)


@pytest.mark.parametrize("start", ["1", "0"])
@pytest.mark.parametrize(
    "contrast", [tg.Polynomial(DOSES, degree=1), tg.Polynomial(DOSES, degree=1).centered(SIZES)]
)
def test_a_linear_trend_alone_is_a_straight_line(data, contrast, start):
    fit = smf.ols(f"y ~ {start} + C(x, contrast)", data).fit()
    line = smf.ols("y ~ dose", data.assign(dose=data.x.map(DOSES))).fit()
    assert_allclose(fit.fittedvalues, line.fittedvalues)
    values = fit.predict(pd.DataFrame({"x": ABCDE})).to_numpy()
    assert_allclose(fit.params, contrast.matrix(ABCDE) @ values)


@pytest.mark.parametrize(
    "M",
    [
        [[1, 1, 1, 1], [-3, -1, 1, 3]],
        [[1, 1, 0, 0], [0, 0, 1, 1]],
        [[1, -1, 0, 0], [1, 0, -1, 0]],
        [[1, 2, 0, -1], [1e-3, 0, 0, 0], [0, 0, 1e3, 0]],
    ],
)
def test_without_an_intercept_any_rows_are_the_coefficients(M):
    assert_allclose(coding(tg.ModelMatrix(M), ABCD, 0), np.linalg.pinv(M), atol=1e-8)


@pytest.mark.parametrize(
    ("M", "meaning"),
    [
        ([[1, -1, 0]], [[1 / 3] * 3, [1, -1, 0]]),
        ([[1, -1, 0], [1, 1, 1]], [[1 / 3] * 3, [1, -1, 0]]),
        ([[1, 1, 1]], [[1 / 3] * 3]),
        ([[2, 3, 5], [1, -1, 0]], [[0.2, 0.3, 0.5], [1, -1, 0]]),
        ([[1, 0, 0], [-1, 1, 0], [-1, 0, 1]], [[1, 0, 0], [-1, 1, 0], [-1, 0, 1]]),
    ],
)
def test_the_intercept_stands_for_the_mean_row(M, meaning):
    assert_allclose(meaning @ coding(tg.ModelMatrix(M), ABC, 1), np.eye(len(meaning)), atol=1e-14)


@pytest.mark.parametrize(
    "M",
    [
        [[1, 1, 0], [0, 0, 1]],
        [[1, 1, 0]],
        [[0.33, 0.33, -0.67]],
        [[1, 1, 1], [1, 1, -1]],
        [[1, -1, 0], [0, 1, -1], [1, 1, -1]],
    ],
)
def test_rows_that_an_intercept_would_distort_are_refused(M):
    with pytest.raises(ValueError, match=r"sums to .*'0 \+ C"):
        coding(tg.ModelMatrix(M), ABC, 1)


def test_every_way_to_type_a_matrix():
    expected = [[0, 1, -1]]
    named = pd.DataFrame([{"C": -1, "B": 1}], ["mine"])
    for M in (
        expected,
        expected[0],
        np.array(expected),
        pd.DataFrame(expected),
        {"C": -1, "B": 1},
        {"mine": {"C": -1, "B": 1}},
        named,
        named.iloc[0],
    ):
        assert_array_equal(tg.ModelMatrix(M).matrix(ABC), expected)
    assert list(tg.ModelMatrix(named).matrix(ABC).index) == ["mine"]


def test_labels_say_what_is_compared():
    rows = [[1, 1, 1, 1], [2, -1, -1, 0], [0, -1, 0, 0]]
    assert list(tg.ModelMatrix(rows).matrix(ABCD).index) == ["sum", "2*A - B - C", "-B"]
    scaled = tg.ModelMatrix(rows, normalize=True).matrix(ABCD)
    assert list(scaled.index) == ["mean", "A - mean(B, C)", "-B"]
    assert tg.Helmert().effects(range(20)).index[0] == "0 - mean(1, ..., 19)"
    assert len(tg.ModelMatrix([[1, 1, 0, 0], [0, 0, 1, 1]]).effects(ABCD)) == 2


def test_centring_makes_the_columns_sum_to_zero_over_the_data(data):
    design = patsy.dmatrix("C(x, tg.Helmert().centered(x.value_counts()))", data)
    assert_allclose(design.sum(axis=0), [len(data), 0, 0, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    "M", [[[1, 1, -1, -1]], [[1, 1, 0, 0], [0, 0, 1, 1]], [[0.33, 0.33, -0.66, 0]]]
)
def test_completion_keeps_the_rows_and_is_orthogonal(M):
    contrast = tg.ModelMatrix(M).complete()
    rows = contrast.matrix(ABCD).to_numpy().tolist()
    assert len(rows) == 4
    assert all(row in rows for row in M)
    assert contrast.nonorthogonal_pairs(ABCD) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: tg.ModelMatrix([[1, -1, 0, 0], [0, 0, 1, -1], [2, -2, 0, 0]]),
            "3.*from 'A - B'\\.",
        ),
        (lambda: tg.ModelMatrix([[1, -1, 0, 0], [1, -1]]), "Row 2 .* wrong width: 2 .* 4 levels"),
        (lambda: tg.ModelMatrix([[0, 0, 0, 0]]), "all zeros"),
        (lambda: tg.ModelMatrix([[1, np.nan, 0, 0]]), "finite numbers"),
        (lambda: tg.ModelMatrix([]), "needs rows"),
        (lambda: tg.ModelMatrix({"a": 1, "B": -1}), "Unknown level 'a'. Did you mean 'A'"),
        (lambda: tg.ModelMatrix(pd.DataFrame([[1, -1]], columns=["A", "A"])), "'A' is repeated"),
        (lambda: tg.Tree((("A", "B"), ("C", "A"))), "'A' is repeated"),
        (lambda: tg.Tree((("A", "B"), ("C", "Z"))), "Unknown level 'Z'"),
        (lambda: tg.Tree((("A", "B"), "C")), "'D' is missing"),
        (lambda: tg.Tree(("A", ("B", "C", "D"))), "two sides"),
        (lambda: tg.Tree((tg.Helmert, tg.Helmert)), "Only one contrast"),
        (lambda: tg.Baseline("Z"), "Unknown level 'Z'"),
        (lambda: tg.Polynomial([1, 2, 3]), "wrong width"),
        (lambda: tg.Polynomial([1, 2, 2, 3]), "score 2.0 is repeated"),
        (lambda: tg.Polynomial({"A": 1, "B": 2, "C": 3}), "'D' is missing"),
        (lambda: tg.Polynomial([1, 2, 3, 4], degree=4), "needs 5 levels"),
        (lambda: tg.Polynomial(degree=0), "degree must be"),
        (lambda: tg.Factorial(2, 3), "has 6 cells, not 4"),
        (lambda: tg.Factorial(4), "two or more"),
        (lambda: tg.Factorial(a=["x", "y"], b=["u", "v"]), "cells="),
        (lambda: tg.Baseline().complete(), r"not orthogonal: \('B - A', 'C - A'\)"),
        (lambda: tg.Helmert().centered([1, 0, 2, 3]), "above 0"),
    ],
)
def test_errors_say_what_is_wrong(make, message):
    with pytest.raises(ValueError, match=message):
        make().matrix(ABCD)


def test_cells_scrambled_by_sorting_are_not_taken_by_position():
    with pytest.raises(ValueError, match="cells="):
        tg.Factorial(3, 4).matrix(sorted(f"S{i}" for i in range(1, 13)))


def test_irrational_scores_have_no_integer_form():
    with pytest.raises(ValueError, match="no integer form"):
        tg.Polynomial().matrix(np.log([2, 3, 7, 11]), integer=True)


def test_periods_are_their_own_scores():
    months = pd.PeriodIndex(["2020-01", "2020-02", "2020-08"], freq="M")
    assert tg.Polynomial().matrix(months, integer=True).loc["linear"].tolist() == [-8, -5, 13]


def test_a_degree_typed_for_the_scores_is_explained():
    with pytest.raises(ValueError, match="write degree=2"):
        tg.Polynomial(2)


def test_text_that_reads_as_uneven_amounts_is_not_spaced_evenly():
    for levels in ["1", "2", "10"], ["0,5 mg", "2 mg", "10 mg"]:
        with pytest.raises(ValueError, match="would space them evenly"):
            tg.Polynomial().matrix(pd.Categorical(levels, levels))
    ranks = pd.Categorical(["1", "2", "10"], ["1", "2", "10"], ordered=True)
    for levels in ["5%", "10%", "15%"], ranks:
        assert tg.Polynomial().matrix(levels, integer=True).loc["linear"].tolist() == [-1, 0, 1]


def test_log_doses_have_integer_trends():
    matrix = tg.Polynomial().matrix(np.log([1, 2, 4, 8]), integer=True)
    assert matrix.loc["linear"].tolist() == [-3, -1, 1, 3]


def test_sizes_may_list_unused_levels():
    sizes = pd.Series(pd.Categorical(list("AAAC"), list("ABC"))).value_counts()
    assert tg.Helmert().centered(sizes).matrix(["A", "C"]).iloc[0].tolist() == [0.75, 0.25]
