"""Writing the tables and the report, never over the input."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from thurstone_glm.files.write import check_format, table_files
from thurstone_glm.report.findings import Findings
from thurstone_glm.report.wording import analysis_table


def check_outputs(options: Namespace) -> None:
    """Refuse, before the work of fitting, the names that cannot be written."""
    tables = [Path(name).expanduser() for name in options.output]
    pages = [] if options.report is None else [Path(options.report).expanduser()]
    _check_paths([*tables, *pages], options.file)
    for path in tables:
        check_format(path)
    if pages and pages[0].suffix.casefold() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page: end {pages[0].name!r} in .html.")


def _check_paths(paths: Iterable[Path], file: str) -> None:
    source = Path(file).expanduser()
    for path in paths:
        if path.exists() and path.samefile(source):
            raise ValueError(f"Writing {str(path)!r} would overwrite the input. Use another name.")
        if path.is_dir():
            raise ValueError(f"{str(path)!r} is a folder. Give a file's name.")
        if not path.parent.is_dir():
            raise ValueError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")


def write_outputs(findings: Findings, options: Namespace) -> list[Path]:
    """Write every file, once all are ready and none is the input."""
    files: dict[Path, bytes] = {}
    for name in options.output:
        files |= table_files(
            findings.tables() | {"analysis": analysis_table(findings)}, Path(name).expanduser()
        )
    if options.report is not None:
        # Only a report needs matplotlib, which is slow to load.
        import matplotlib

        from thurstone_glm.report.page import as_page

        matplotlib.use("agg")
        files[Path(options.report).expanduser()] = as_page(findings).encode(errors="replace")
    _check_paths(files, options.file)
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)
