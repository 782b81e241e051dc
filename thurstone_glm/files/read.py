"""The public way to read a study from a file."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from thurstone_glm.files import layouts
from thurstone_glm.files.sheet import open_sheet


def read_table(
    path: str | PathLike[str],
    *,
    labels: str | Sequence[str] = (),
    wide: str | None = None,
    wide_columns: Sequence[str] | None = None,
    chosen: str | None = None,
    odd: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    line_numbers: bool = False,
) -> pd.DataFrame:
    """Read a study from a CSV, TSV or xlsx file, as people save them.

    Titles, blank rows, empty columns and stray spaces are passed over. Codes such as ``007``
    stay labels. ``NA`` is missing among numbers or answers, and is a label elsewhere.

    Parameters
    ----------
    path : str or path
        A file of at most 100 MB.
    labels : str or list of str, optional
        Columns to keep as written, as categories, even if they look like numbers.
    wide : str, optional
        For a file with a column of responses for each judge or replicate: what those columns
        stand for, such as ``"judge"``. They become one column of that name and one named
        ``response``, with a row for each cell that is not blank.
    wide_columns : list of str, optional
        The columns of responses. By default, those numbered alike (J1, J2, …), or else those
        that hold answers.
    chosen, odd : str, optional
        The columns of the chosen sample and the odd one. A column ``correct`` is added. If the
        odd sample is always the same, `odd` may be its code.
    sheet : str, optional
        The worksheet, if several hold tables.
    header : int, optional
        The line that holds the columns' names, counting from 1. By default it is found.
    separator : str, optional
        The character between values. By default it is found.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as 1,234 where the file does not show which it is.
    encoding : str, optional
        The encoding of text that is not UTF-8, UTF-16 with a byte-order mark or Windows-1252,
        such as ``"cp932"`` (Shift-JIS), ``"mac_roman"`` or ``"windows-1250"``.
    line_numbers : bool
        Index the rows by their line in the file, so that a model's messages and dropped rows
        name those lines.

    Returns
    -------
    DataFrame
        ``attrs["dropped"]`` gives the lines left out as totals, means or repeated headers.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "study.csv")
    ...     _ = path.write_text("Salt study\\n\\nproduct;salt;correct\\n007;0,5;Yes\\nNA;1,5;NO\\n")
    ...     tg.read_table(path)
      product  salt correct
    0     007   0.5     yes
    1      NA   1.5      no
    """
    if (chosen is None) != (odd is None):
        raise ValueError("Give both chosen= and odd=, or neither.")
    if wide is None and wide_columns is not None:
        raise ValueError("With wide_columns=, say what they stand for, as in wide='judge'.")
    source = open_sheet(
        path, sheet=sheet, header=header, separator=separator, decimal=decimal, encoding=encoding
    )
    kept = [source.require(name) for name in ([labels] if isinstance(labels, str) else labels)]
    stacked = [source.require(name) for name in wide_columns or ()]
    if wide is not None and not stacked:
        stacked = layouts.wide_columns(source, kept)
    columns = {
        name: source[name].labels() if name in kept else source[name].read()
        for name in source.names
        if name not in stacked
    }
    table = pd.DataFrame(columns, index=pd.Index(source.lines, name="line"), copy=False)
    if chosen is not None and odd is not None:
        layouts.refuse_clash(table, ["correct"])
        table["correct"] = layouts.score_choices(source, chosen, str(odd))
    if wide is not None:
        table = layouts.stack(source, table, stacked, wide, "response")
    if not line_numbers:
        table.index = pd.RangeIndex(len(table))
    table.attrs["dropped"] = source.dropped
    return table
