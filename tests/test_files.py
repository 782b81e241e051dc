import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thurstone_glm as tg
from thurstone_glm.files import grid
from thurstone_glm.files.write import table_files

ROWS = [
    ["product", "dose", "correct", "wrong"],
    ["Crème", "0.5", "20", "10"],
    ["Mint leaf", "1.25", "9", "21"],
    ["NA", "2.125", "15", "15"],
]
CLEAN = pd.DataFrame(
    {
        "product": ["Crème", "Mint leaf", "NA"],
        "dose": [0.5, 1.25, 2.125],
        "correct": [20, 9, 15],
        "wrong": [10, 21, 15],
    }
)
TEXT = "".join(",".join(row) + "\n" for row in ROWS)
HEADER, BODY = TEXT.split("\n", 1)
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "study.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tg.read_table(path, **options)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


SAME = {
    "plain": TEXT,
    "bom": TEXT.encode("utf-8-sig"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "old mac": TEXT.replace("\n", "\r").rstrip(),
    "decomposed": TEXT.replace("è", "e\u0300"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "separator hint": f"sep=;\n{EUROPEAN}",
    "code fences": f"```csv\n{TEXT}```\n",
    "title": f"Triangle test\n\n{TEXT}",
    "padded title": f"Triangle test,,,\n,,,\n{TEXT}",
    "title with commas": f"Triangle test, salt, spring, lab B\n{TEXT}",
    "longer title": f"Triangle test, salt, spring, lab B, room C\n\n{TEXT}",
    "titles with commas above semicolons": f"Salt, spring\nLab B, Lyon\n{EUROPEAN}",
    "title with a semicolon": f"Salt; spring\n{TEXT}",
    "details": f"Date:,2026-03-01\nLeader:,Kim\n{TEXT}",
    "group names": f"Details,,Counts,\n{TEXT}",
    "blank rows": TEXT.replace("\n", "\n\n , ,\n"),
    "empty columns": "".join(f",{line},,\n" for line in TEXT.splitlines()),
    "spaces": TEXT.replace(",", " ,\xa0").replace("Mint ", "Mint  "),
    "totals": f"{TEXT}Total,,44,46\n",
    "totals with no label": f"{TEXT},,44,46\n",
    "totals at the top": f"{HEADER}\nOverall,,44,46\n{BODY}",
    "subtotals": TEXT.replace("NA,", "Subtotal,,29,31\nNA,") + "NA Total,,15,15\nSum,,44,46\n",
    "repeated header": TEXT.replace("NA,", f"{HEADER}\nNA,"),
    "whole numbers with points": TEXT.replace("20,10", "20.0,1e1"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_reads_as_the_clean_one(read, content):
    pd.testing.assert_frame_equal(read(content), CLEAN)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("醤油", "cp932"), ("Crème", "mac_roman"), ("Ťuk", "windows-1250"), ("A", "utf-16-le")],
)
def test_other_encodings_are_named_and_not_guessed(read, label, encoding):
    content = f"a,b\n{label},1".encode(encoding)
    with pytest.raises(ValueError, match="Save it as CSV UTF-8"):
        read(content)
    assert read(content, encoding=encoding)["a"].tolist() == [label]


@pytest.mark.parametrize("encoding", ["ascii", "no such"])
def test_a_named_encoding_must_fit(read, encoding):
    with pytest.raises(ValueError, match=f"not in the encoding '{encoding}'"):
        read(TEXT, encoding=encoding)
    pd.testing.assert_frame_equal(read(TEXT.encode("latin-1"), encoding="latin-1"), CLEAN)


@pytest.mark.parametrize("label", ["é", "Mañana", "Rød", "5 °C ±", "“Ø” – €", "ÉÉ ½"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_the_shortest_files_decode(read, label, encoding):
    assert read(f"a,b\n{label},1".encode(encoding))["a"].tolist() == [label]


@pytest.mark.parametrize(
    "codes", [["007", "7", "NA"], ["1.10", "1.1", "2"], ["101", "NA", "205"], ["Y", "N", "1"]]
)
def test_product_codes_stay_labels(read, codes):
    table = read("Product,n\n" + "".join(f"{code},3\n" for code in codes))
    assert table["Product"].tolist() == codes


def test_numbered_products_are_a_factor_that_keeps_its_numbers(read):
    table = read("product,correct,wrong\n1,15,15\n2,22,8\n3,15,15\n")
    assert len(tg.glm("correct + wrong ~ product", table, "triangle").fit().params) == 3
    fit = tg.glm("correct + wrong ~ C(product, Treatment(2))", table, "triangle").fit()
    assert fit.params["Intercept"] == pytest.approx(2.696217, abs=1e-5)


def test_codes_under_any_name_stay_labels_if_numbers_would_lose_them(read):
    table = read("a,b,c,d\n007,1.10,10,1.50\n12,1.1,100,2.00\n", labels="C")
    assert table.to_dict("list") == {
        "a": ["007", "12"],
        "b": ["1.10", "1.1"],
        "c": ["10", "100"],
        "d": [1.5, 2.0],
    }


def test_na_is_missing_among_numbers_and_answers(read):
    table = read("product,dose,response\nNA,NA,Correct\nA,2,NA\n,#DIV/0!,WRONG\n")
    assert table.isna().to_numpy().tolist() == [[0, 1, 0], [0, 0, 1], [1, 1, 0]]
    assert table["response"].dropna().tolist() == ["correct", "wrong"]


def test_ambiguous_numbers_need_the_decimal_mark(read):
    with pytest.raises(ValueError, match=r"'1,250' in line 2, which may be 1250 or 1\.25"):
        read("a;b\nx;1,250\n")
    assert read("a;b\nx;1,250\n", decimal=",")["b"][0] == 1.25
    assert read("a;b\nx;1,250\n", decimal=".")["b"][0] == 1250
    assert read("a;b\n0,5;1.250\n")["b"][0] == 1250
    assert read("a;b\nx;1.250,5\ny;−1 000\n")["b"].tolist() == [1250.5, -1000]


def test_labels_may_hold_another_separator(read):
    assert read("product,n\na; b,1\nc; d,2\ne; f,3\n")["n"].tolist() == [1, 2, 3]
    assert read("Salt, 2026\nproduct;dose, mg\na;1,5\nb;2,5\n")["dose, mg"].tolist() == [1.5, 2.5]


def test_a_quoted_value_may_follow_a_space(read):
    assert read('n, product\n1, "a, b"\n2, c\n')["product"].tolist() == ["a, b", "c"]


def test_rows_can_be_labelled_by_their_lines(read):
    table = read('Title\n\na,b\n"two\nlines",1\n\nx,2\nTotal,3\n', line_numbers=True)
    assert table["b"].to_dict() == {4: 1, 7: 2}
    assert table.attrs["dropped"] == {8: "totals"}


def test_a_product_may_be_called_total(read):
    assert len(read(f"{TEXT}Total,1,12,18\n")) == 4
    assert len(read("product,correct\nTotal,1\nMint,0\nTotal,1\n")) == 3
    assert len(read("product,correct,total\nA,4,20\nB,6,20\nTotal care,10,20\nC,9,20\n")) == 4
    assert len(read("product,dose,correct\nA,0,4\nB,0,6\nTotal,0,9\n")) == 3


def test_totals_above_a_note_are_left_out(read):
    table = read("judge,correct,total\n1,4,10\n2,6,10\nTotal,10,20\n\nSigned: Kim\n")
    assert table["correct"].sum() == 10
    assert table.attrs["dropped"] == {4: "totals"}


def test_means_at_the_foot_are_left_out(read):
    counts = "judge,correct,total\n1,4,6\n2,2,6\n3,5,6\n"
    for foot in "Mean,4,6\n", "Total,11,18\nAverage,3.67,6\n", "Avg.,3.7,\nSum,11,18\n":
        assert read(counts + foot)["correct"].tolist() == [4, 2, 5]
    assert len(read(f"{counts}Average,1,6\n")) == 4
    assert len(read("salt,correct,total\nLow,2,6\nAverage,3,6\nHigh,4,6\n")) == 3


def test_labels_with_a_unit_are_in_the_order_of_their_values(read):
    table = read("dose,n\n0.5%,1\nnone,1\n10%,1\n0.25%,1\n-20%,1\n0,1\n", labels="dose")
    assert list(table["dose"].cat.categories) == ["0", "-20%", "0.25%", "0.5%", "10%", "none"]


def test_a_dash_beside_a_plus_is_an_answer(read):
    assert read("product,J1,J2\nA,+,-\nB,-,+\n", wide="judge")["response"].tolist() == [*"+--+"]
    # Also for a judge who was never right.
    assert read("product,J1,J2\nA,+,-\nB,-,-\n", wide="judge")["response"].tolist() == [*"+---"]


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"])
def test_many_measurements_are_read_exactly(read, separator, decimal):
    numbers = np.random.default_rng(3).normal(size=1200) * 10.0 ** np.tile([-9, 0, 3], 400)
    numbers[[700, 1100]] = np.nan
    codes = [*map(str, range(1, 1200)), "007"]
    study = pd.DataFrame({"x": numbers, "id": range(1200), "lot": codes})
    table = read(study.to_csv(sep=separator, decimal=decimal, index=False, na_rep="NA"))
    assert table["lot"].tolist() == codes
    pd.testing.assert_frame_equal(table[["x", "id"]], study[["x", "id"]], check_exact=True)


@pytest.mark.parametrize("text", ["1_0", "inf", "1e", "1-2", "1.2.3", "٣"])
def test_what_only_resembles_a_number_is_text(read, text):
    assert read(f"a,b\n{text},1\n2,1\n")["a"].tolist() == [text, "2"]


def test_unusual_headers_are_found(read):
    assert list(read('"","a","b"\n"1",5,6\n"2",7,8\n')) == ["column 1", "a", "b"]
    assert list(read("Study\nproduct,1,2,3\nA,1,0,\nB,,1,1\n")) == ["product", "1", "2", "3"]
    assert read("Study\nresponse\nyes\nno\n")["response"].tolist() == ["yes", "no"]
    assert list(read("a,b\nc,d\ne,f\n", header=2)) == ["c", "d"]


def test_an_odd_first_row_is_not_taken_for_the_header(read):
    assert len(read("judge,response\n\nAnn,correct\nBob,wrong\nCy,wrong\n")) == 3
    assert len(read("judge,response\nAnn,absent\nBob,wrong\nCy,wrong\n")) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n , \n", "empty"),
        (HEADER, "no rows"),
        ("1\n0\n1\n1\n", "Line 1 looks like data"),
        ("J1,A,correct\nJ2,A,wrong\nJ3,B,correct\n", "Line 1 looks like data"),
        (f'{TEXT}"A,1,2,3\nB,1,2,3\n', "line 5 is never closed"),
        (f'{TEXT}",1,2,3\n",4,5,6\n', "line 5 is never closed"),
        (f"{TEXT}A,1,5,2,3\n", "Line 5 has more values"),
        (f"{HEADER}\n{BODY.replace('.', ',')}", "Line 2 has more values"),
        ("a,a\n1,2\n", "Several columns are named 'a'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "not a table"),
        (b"PK\x03\x04 cut short", "Cannot open the file as a workbook"),
    ],
)
def test_bad_files_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_large_files_are_refused_unread(tmp_path, monkeypatch):
    path = tmp_path / "large.csv"
    with path.open("wb") as file:
        file.truncate(101 * 10**6)
    with pytest.raises(ValueError, match="limit of 100 MB"):
        tg.read_table(path)
    monkeypatch.setattr(grid, "MOST_MEGABYTES", 1)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 6 * 10**6)
    with pytest.raises(ValueError, match="unpacks to over the limit"):
        tg.read_table(path)


def test_workbooks(tmp_path):
    path, rows = tmp_path / "study.XLSX", [list(CLEAN), *CLEAN.to_numpy().tolist()]
    moved = [["Salt study"], [], *([None, *row] for row in rows)]
    workbook(path, Notes=[["Read me"], ["Made in March"]], Data=moved)
    pd.testing.assert_frame_equal(tg.read_table(path), CLEAN)
    assert tg.read_table(path, line_numbers=True).index.tolist() == [4, 5, 6]
    workbook(path, March=rows, April=rows[:2])
    with pytest.raises(ValueError, match="several sheets: 'March', 'April'"):
        tg.read_table(path)
    assert len(tg.read_table(path, sheet="april")) == 1
    with pytest.raises(ValueError, match="Did you mean 'March'"):
        tg.read_table(path, sheet="Marsh")


def test_a_merged_label_belongs_to_each_row(tmp_path):
    path = tmp_path / "study.xlsx"
    book = workbook(path, Data=[["product", "correct"], ["A", True], [None, False], ["007", True]])
    book["Data"].merge_cells("A2:A3")
    book.save(path)
    table = tg.read_table(path)
    assert table.to_dict("list") == {
        "product": ["A", "A", "007"],
        "correct": ["true", "false", "true"],
    }


def test_a_number_that_is_shown_as_007_is_that_code(tmp_path):
    path = tmp_path / "study.xlsx"
    rows = [[], [None, "lot", "correct"], [None, 7, 20], [None, 42, 9], [None, 315, 15]]
    book = workbook(path, Data=rows, Empty=[])
    for cell in book["Data"]["B"]:
        cell.number_format = "000"
    book.save(path)
    expected = {"lot": ["007", "042", "315"], "correct": [20, 9, 15]}
    assert tg.read_table(path).to_dict("list") == expected


def test_a_column_a_judge(read):
    table = read("product,day,J1,J2,J3,Total\nA,2,1,,0,1\nB,3,NA,1,1,2\n", wide="judge")
    assert table[["product", "judge", "response"]].to_numpy().tolist() == [
        ["A", "J1", 1],
        ["A", "J3", 0],
        ["B", "J2", 1],
        ["B", "J3", 1],
    ]
    named = read("product,Ann,Bob\nA,Yes,no\nB,,YES\n", wide="judge")
    assert named["response"].tolist() == ["yes", "no", "yes"]
    with pytest.raises(ValueError, match="'smoker' may hold responses"):
        read("smoker,r1,r2\nyes,1,0\nno,0,0\n", wide="replicate")
    listed = read("smoker,r1,r2\nyes,1,0\nno,0,0\n", wide="replicate", wide_columns=["R1", "R2"])
    assert listed["response"].tolist() == [1, 0, 0, 0]


def test_the_chosen_sample_beside_the_odd_one(read):
    table = read("pick,key\n042,42\n517,342\n,342\na,A\nNA,342\n", chosen="pick", odd="key")
    np.testing.assert_array_equal(table["correct"], [1, 0, np.nan, 1, np.nan])
    for picks in "AB", "12":
        with pytest.raises(ValueError, match="name the samples differently"):
            read("pick,key\n{},342\n{},517\n".format(*picks), chosen="pick", odd="key")


def test_a_file_goes_straight_into_a_formula(read):
    table = read("Größe des Glases;CORRECT;Wrong\nklein;20;10\ngroß;15;15\n")
    fit = tg.glm("correct + wrong ~ 0 + Q('Größe des Glases')", table, "triangle").fit()
    np.testing.assert_allclose(fit.params, [1.466263, 2.321377], atol=1e-5)


@given(
    st.lists(st.text('ab;,"|\té', min_size=1).filter(str.strip), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_whatever_pandas_writes_is_read_back(tmp_path_factory, labels, separator):
    path = tmp_path_factory.mktemp("table") / "study.csv"
    pd.DataFrame({"product": labels, "correct": 3, "wrong": 4}).to_csv(
        path, sep=separator, index=False
    )
    assert tg.read_table(path)["product"].tolist() == [" ".join(text.split()) for text in labels]


def test_written_text_stays_text(tmp_path):
    labels = ["=1+1", "-A + B", "007", "é"]
    table = pd.DataFrame({"dprime": [np.inf, -np.inf, np.nan, -1.5]}, pd.Index(labels, name="@p"))
    tables = {"dprimes": table, "judges": table}
    for name in "out.csv", "out.xlsx", "out.json":
        for path, content in table_files(tables, tmp_path / name).items():
            path.write_bytes(content)
    lines = (tmp_path / "out-judges.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["'@p,dprime", "'=1+1,inf", "'-A + B,-inf", "007,", "é,-1.5"]
    column = openpyxl.load_workbook(tmp_path / "out.xlsx")["dprimes"]["A"][1:]
    assert [(cell.value, cell.data_type) for cell in column] == [(text, "s") for text in labels]
    records = json.loads((tmp_path / "out.json").read_text())["dprimes"]
    assert [record["dprime"] for record in records] == ["inf", "-inf", None, -1.5]
