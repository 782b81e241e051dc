"""The command's arguments and its help, which is ASCII so that any console can show it."""

import argparse
from typing import Any, NoReturn

PROTOCOLS = "triangle, duotrio, tetrad, specified-tetrad, 2afc, 3afc, ..., hexad, twofive, anota"
EXAMPLES = {
    "fit": [
        "study.csv --protocol triangle --by product",
        "study.xlsx --protocol tetrad --by product --assessor judge --limit 1 --report study.html",
        'study.csv --protocol 3afc --by product --contrast "A - (B + C)/2" --output tables.xlsx',
        'study.csv --protocol triangle --formula "correct + wrong ~ dose + (1 | judge)"',
    ],
    "discrim": [
        "10 15 --protocol triangle",
        "38 100 --protocol triangle --test similarity --pd0 0.3",
    ],
    "power": ["300 --protocol triangle --dprime 0.9"],
    "sample-size": [
        "--protocol triangle --dprime 0.9",
        "--protocol tetrad --test similarity --dprime 0 --dprime0 1 --power 0.9",
    ],
}


class UsageError(Exception):
    """The arguments could not be understood."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"thurstone-glm {version('thurstone_glm')}")
        parser.exit()


def _help_text(description: str, *commands: str) -> dict[str, Any]:
    lines = [f"  thurstone-glm {name} {example}" for name in commands for example in EXAMPLES[name]]
    return {
        "description": description,
        "epilog": "\n".join(["examples:", *lines]),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def build_parser() -> argparse.ArgumentParser:
    """The parser. Each command's `run` names the module and the function that carry it out."""
    about = "Analyse and plan sensory discrimination tests on the Thurstonian d' scale."
    parser = _Parser(prog="thurstone-glm", **_help_text(about, *EXAMPLES))
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, run: tuple[str, str], summary: str) -> argparse.ArgumentParser:
        text = _help_text(f"{summary[0].upper()}{summary[1:]}.", name)
        added = commands.add_parser(name, help=summary, **text)
        added.add_argument("--protocol", required=True, help=PROTOCOLS)
        added.set_defaults(run=run)
        return added

    _add_fit(command("fit", ("fit", "fit"), "analyse a study in a CSV, TSV or xlsx file"))

    discrim = command("discrim", ("single", "discrim"), "analyse one count of correct answers")
    _add_count(discrim, "correct", "the number of correct answers")
    _add_count(discrim, "total", "the number of trials")
    discrim.add_argument("--statistic", default="exact", help="exact, likelihood, score or wald")
    _add_conf_int(discrim)
    _add_hypothesis(discrim)

    power = command("power", ("single", "power"), "find the exact power of a test")
    _add_count(power, "n", "the number of independent trials")
    _add_effect(power)
    _add_hypothesis(power)

    size = command("sample-size", ("single", "sample_size"), "find the trials that a test needs")
    _add_effect(size)
    size.add_argument("--power", type=float, default=0.8, help="the power wanted (default 0.8)")
    _add_hypothesis(size)
    return parser


def _add_count(parser: argparse.ArgumentParser, name: str, about: str) -> None:
    """A count, which may be given by its place or by its name."""
    parser.add_argument(f"{name}_by_place", nargs="?", type=int, metavar=name.upper(), help=about)
    parser.add_argument(f"--{name}", type=int, help="the same, by name")


def _add_conf_int(parser: Any) -> None:
    about = "the level of the two-sided intervals (default 0.95)"
    parser.add_argument("--conf-int", type=float, default=0.95, metavar="LEVEL", help=about)


def _add_alpha(parser: Any) -> None:
    about = "the level of each one-sided test (default 0.05)"
    parser.add_argument("--alpha", type=float, default=0.05, help=about)


def _add_effect(parser: argparse.ArgumentParser) -> None:
    scales = parser.add_mutually_exclusive_group()
    scales.add_argument("--dprime", type=float, help="the true effect, as d'")
    scales.add_argument("--pd", type=float, help="or as the proportion of discriminators")
    scales.add_argument("--pc", type=float, help="or as the proportion correct")


def _add_limit(parser: Any, about: str) -> None:
    scales = parser.add_mutually_exclusive_group()
    scales.add_argument("--limit", "--dprime0", dest="dprime0", type=float, metavar="D", help=about)
    scales.add_argument("--pd0", type=float, help="or as the proportion of discriminators")
    scales.add_argument("--pc0", type=float, help="or as the proportion correct")


def _add_hypothesis(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test", default="difference", help="difference (default) or similarity")
    _add_limit(parser, "the d' to test against; by default 0, which is chance")
    _add_alpha(parser)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the study, at most 100 MB")
    column: dict[str, Any] = {"metavar": "COLUMN"}
    several: dict[str, Any] = {"action": "append", "default": []}

    add = parser.add_argument_group("model").add_argument
    add("--by", **several, **column, help="a d' for each level of this column; may be repeated")
    add("--assessor", **column, help="who judged; switches to a model of replicated tests")
    add(
        "--model",
        choices=["mixed", "beta-binomial"],
        help="the model that --assessor switches to (default mixed)",
    )
    add("--formula", help='a model of your own, such as "correct + wrong ~ dose + (1 | judge)"')
    add("--reference", metavar="LEVEL", help="for anota, the sample that d' is measured from")

    add = parser.add_argument_group(
        "responses (found by their names if you give none)"
    ).add_argument
    add("--response", "--correct", **column, help="the answers, or the counts of correct ones")
    add("--success", **several, metavar="WORD", help="the answer that counts as correct")
    add("--wrong", **column, help="the counts of wrong answers")
    add("--total", metavar="COLUMN|N", help="the number of trials in each row")
    add("--count", **column, help="in a table of frequencies, how many gave each row's answer")
    add("--chosen", **column, help="the sample that was chosen")
    add("--odd", metavar="COLUMN|CODE", help="the sample that was odd")
    add("--wide", metavar="NAME", help="there is a column of responses for each NAME, e.g. judge")
    add("--wide-columns", nargs="+", **column, help="those columns, if they are not found")

    tests = parser.add_argument_group("tests")
    _add_limit(tests, "the similarity limit: the largest d' that does not matter")
    _add_alpha(tests)
    _add_conf_int(tests)
    add = tests.add_argument
    add(
        "--contrast",
        **several,
        help='among the levels of the first --by: "A - B", "A=2,B=-1,C=-1", pairwise, helmert or '
        "polynomial; may be repeated",
    )
    add("--control", metavar="LEVEL", help="compare every other level with this one")
    add(
        "--adjust",
        metavar="METHOD",
        help="of the contrasts for multiplicity, e.g. holm, bonferroni or none (default holm for "
        "pairwise and --control, else none)",
    )

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", **several, metavar="FILE", help="write tables: .csv, .xlsx or .json")
    add("--report", metavar="FILE", help="write one self-contained .html page")

    add = parser.add_argument_group("reading the file (found if not given)").add_argument
    add("--sheet", help="the worksheet's name")
    add("--header", type=int, metavar="LINE", help="the line that holds the columns' names")
    add("--separator", metavar="CHARACTER", help="between values; 'tab' for a tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", help="if not Unicode or Windows-1252, e.g. cp932 (Shift-JIS) or mac_roman")
    add(
        "--label-case",
        choices=["keep", "ignore"],
        help="whether labels that differ only in letter case are kept apart",
    )
