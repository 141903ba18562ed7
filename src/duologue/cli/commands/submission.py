"""`duologue submission`."""

from typing import TYPE_CHECKING

import click

from duologue.cli.output import print_diagnostic
from duologue.cli.score_output import print_json, print_text
from duologue.cli.scoring_options import add_json_option
from duologue.core.errors import UsageError
from duologue.core.text import escape_control_characters
from duologue.formats.submission import check_submission, parse_utterance_id
from duologue.submissions import packing

if TYPE_CHECKING:
    from duologue.submissions.results import ResultTable


@click.group()
def command() -> None:
    """Run NIST's October 1989 Resource Management evaluation protocol."""


@command.command("check")
@click.argument("file")
def check_file(file: str) -> None:
    """Report every error in a submission."""
    sections, errors = check_submission(file)
    for error in errors:
        print_diagnostic("error", error)
    if errors:
        raise SystemExit(1)
    for number, section in sections.items():
        speakers = {hypothesis.speaker.lower() for hypothesis in section.hypotheses.values()}
        counts = f"{len(section.hypotheses)} utterances of {len(speakers)} speakers"
        print_text(f"{number}. {escape_control_characters(section.title)}: {counts}")


@command.command("split")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="DIR")
def split_file(file: str, output: str) -> None:
    """Write DIR/testN/SPEAKER.hyp for each test and speaker."""
    for path in packing.split_submission(file, output):
        print_text(escape_control_characters(str(path)))


@command.command("pack")
@click.argument("tests", nargs=-1, required=True, metavar="TITLE=FILE...")
@click.option("-o", "--output", required=True, metavar="FILE")
@click.option("--remark", multiple=True, help="A comment for the top of the file.")
def pack_files(tests: tuple[str, ...], output: str, remark: tuple[str, ...]) -> None:
    """Make a submission from one trn file per test."""
    pairs = [test.rpartition("=")[::2] for test in tests]
    for test, (title, path) in zip(tests, pairs, strict=True):
        if not title.strip() or not path:
            raise UsageError(f"{test!r} is not a title and a file", hint="write TITLE=FILE")
    packing.pack_submission(pairs, output, remark)


@command.command("ids")
@click.argument("names", nargs=-1, required=True)
def print_ids(names: tuple[str, ...]) -> None:
    """Print the utterance id of each waveform name, old style or new."""
    for name in names:
        print_text(escape_control_characters(parse_utterance_id(name.rpartition("/")[2])))


@command.command("tabulate")
@click.argument("evaluation")
@add_json_option
def print_results(evaluation: str, as_json: bool) -> None:
    """Print the cross-site tables of an evaluation file (TOML)."""
    from duologue.submissions import results
    from duologue.submissions.evaluation import read_evaluation

    _print_tables(results.tabulate_results(read_evaluation(evaluation)), as_json)


@command.command("retest")
@click.argument("evaluation")
@add_json_option
def print_retests(evaluation: str, as_json: bool) -> None:
    """Print each site's progress since February, and its declaration."""
    from duologue.submissions import results
    from duologue.submissions.evaluation import read_evaluation

    _print_tables(results.tabulate_retests(read_evaluation(evaluation)), as_json)


def _print_tables(tables: list[ResultTable], as_json: bool) -> None:
    from duologue.submissions.report import build_document, format_result_table

    if as_json:
        print_json({"tables": [build_document(table) for table in tables]})
    else:
        print_text("\n\n".join(map(format_result_table, tables)))
