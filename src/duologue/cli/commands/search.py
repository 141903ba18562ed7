"""`duologue search`."""

import json
import sys

import click

from duologue.cli.index_progress import IndexProgress
from duologue.cli.output import print_diagnostic
from duologue.core.diagnostics import collect_warnings
from duologue.core.text import escape_control_characters
from duologue.formats.plain_text import format_timestamp
from duologue.review.query import Hit, Query
from duologue.review.search import search_results


@click.command()
@click.argument("results")
@click.argument("query", nargs=-1, required=True, metavar="QUERY")
@click.option("--role", type=click.Choice(["agent", "customer"]), help="Search only this role.")
@click.option("--json", "as_json", is_flag=True, help="Print each hit as a line of JSON.")
def command(results: str, query: tuple[str, ...], role: str | None, as_json: bool) -> None:
    """Search what was said in RESULTS, an output directory of `duologue diarize`.

    Consecutive words are a phrase; case, accents and punctuation are ignored. `A OR B` finds
    either phrase, `A AND B` calls with both, and `refund*` any ending.
    """
    parsed_query = Query.parse(" ".join(query), role)
    with collect_warnings() as warnings:
        try:
            for hit in search_results(results, parsed_query, IndexProgress()):
                print(_format_json(hit) if as_json else _format_line(hit))
        finally:
            for warning in warnings:
                print_diagnostic(
                    "error" if warning.code == "damaged_result" else "warning", warning
                )
    if any(warning.code == "damaged_result" for warning in warnings):
        sys.exit(1)


def _format_json(hit: Hit) -> str:
    fields = {name: value for name, value in hit._asdict().items() if name != "span"}
    return json.dumps(fields, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()


def _format_line(hit: Hit) -> str:
    line = f"{hit.recording}  {format_timestamp(hit.start)}  {hit.speaker}: {hit.text}"
    return escape_control_characters(line)
