"""The options that `score`, `compare` and `submission` share."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource


class PathArgument(str):
    """A path that `score_words` cannot take for text. Unlike Path, it keeps its spelling."""

    def __fspath__(self) -> str:
        return str(self)


def _combine_options[F: Callable[..., Any]](*options: Callable[[F], F]) -> Callable[[F], F]:
    def add_options(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _create_flag(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, is_flag=True, help=help)


def create_collar_option(help: str) -> Callable[[Any], Any]:
    """Return `--collar`, whose meaning and default depend on the metric."""
    return click.option("--collar", type=float, metavar="SECONDS", help=help)


add_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, unrounded.")
add_turn_options = _combine_options(
    click.option("--uem", metavar="FILE", help="Score only these regions."),
    _create_flag("--skip-overlap", "Exclude time with two or more reference speakers."),
    _create_flag("--identity", "Map speakers by name or role, not by maximum overlap."),
)
add_word_options = _combine_options(
    click.option(
        "--format",
        metavar="NAME",
        help="Of both sides: trn, kaldi, lines, stm or ctm.  [default: detected]",
    ),
    _create_flag("--normalize", "Remove punctuation from both sides."),
    _create_flag("--case-sensitive", "Do not fold case."),
    _create_flag("--optional-words", "A (word) in parentheses may be skipped."),
    _create_flag("--fragments", "A frag- matches any word with that prefix."),
    _create_flag("--characters", "Score characters, not words."),
    _create_flag("--keep-ascii", "With --characters, do not split ASCII runs."),
    _create_flag("--drop-hyphens", "With --characters, delete hyphens first."),
    _create_flag("--split-hyphens", "Split words at inner hyphens."),
    click.option("--glm", metavar="FILE", help="Rewrite both sides by NIST's mapping rules."),
    _create_flag("--whole-recordings", "Align a CTM by recording, not by segment."),
)


def select_given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options given on the command line; the others keep the API's defaults."""
    get_source = click.get_current_context().get_parameter_source
    return {
        k: value for k, value in options.items() if get_source(k) is not ParameterSource.DEFAULT
    }
