"""sclite's command line. A flag takes every argument up to the next flag, which Click cannot do."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from duologue.cli.score_output import print_text
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, UsageError
from duologue.core.files import write_text
from duologue.core.output_paths import validate_output_path
from duologue.core.text import escape_control_characters
from duologue.formats.text_file import RAW_BYTES_ENCODING, read_text
from duologue.scoring.sclite.encodings import ENCODINGS, LANGUAGES, Encoding, convert_to_unicode
from duologue.scoring.sclite.reports import REPORT_NAMES, generate_reports
from duologue.scoring.sclite.sgml import format_sgml, parse_sgml
from duologue.scoring.sclite.system import (
    ID_TYPES,
    InputFile,
    ScliteConfig,
    ScoredSystem,
    score_system,
)
from duologue.scoring.sclite.tables import TableRenderer

type Flags = dict[str, list[list[str]]]  # The arguments of each occurrence of each flag.

_HELP_HINT = "see duologue sclite --help"

# The minimum and maximum number of arguments of each flag.
_ARGUMENT_COUNTS = {"r": (1, 2), "h": (1, 3), "e": (1, 2), "c": (0, 2), "m": (0, 2), "o": (1, 99)}
_ARGUMENT_COUNTS |= {"C": (0, 9)} | dict.fromkeys("iOnfl", (1, 1)) | dict.fromkeys("sDFTPp", (0, 0))
_UNSUPPORTED_FLAGS = {
    "d": "alignment by diff",
    "L": "language model weights",
    "S": "inferred word segmentation",
    "w": "word weights",
}
_ALIASES = {"all": ("sum", "rsum", "pra"), "pralign": ("pra",)}


def run_sclite(arguments: Sequence[str]) -> None:
    """Score and write the reports that `arguments` select."""
    flags = _parse_flags(arguments)
    config = _build_config(flags)
    outputs = _get_choices(flags, "o", [*REPORT_NAMES, *_ALIASES, "stdout", "none"])
    outputs = outputs or ([] if "p" in flags else ["sum", "stdout"])
    report_names = {name for value in outputs for name in _ALIASES.get(value, [value])}
    width, feedback = _get_integer(flags, "l", 1000), _get_integer(flags, "f", 1)
    if set(_get_choices(flags, "C", ["det", "bhist", "sbhist", "hist", "none"])) - {"none"}:
        warn("-C plots are not drawn; the other reports are complete", code="unsupported_plot")

    systems = _load_systems(flags, config)
    input_paths = {
        os.path.realpath(values[0]) for letter in "rh" for values in flags.get(letter, [])
    }
    renderer, sequence, files = TableRenderer(), 0, {}
    for name, system in systems:
        prefix = _get_path_prefix(name, flags, has_several_systems=len(systems) > 1)
        for suffix, text in generate_reports(
            system, report_names, renderer, width=width, first_sequence=sequence
        ):
            path = f"{prefix}.{convert_to_unicode(suffix).replace('/', '_')}"
            if "stdout" in report_names or prefix == "-":
                print_text(text, end="")
            elif path in files or os.path.realpath(path) in input_paths:
                raise InputError(
                    "a report would replace an input or another report", path=path, hint="give -n"
                )
            else:
                files[path] = text
        if "p" in flags:
            print_text(format_sgml(system, first_sequence=sequence), end="")
        sequence += len(system.alignments)
    for path in files:
        try:
            validate_output_path(path, inputs=input_paths, is_own_output=_is_summary_report)
        except InputError as error:
            hint = "give another name with -n, or another directory with -O"
            raise InputError(error.cause, path=path, hint=hint) from None
    for path, text in files.items():
        write_text(path, text, force=True)
        if feedback and "p" not in flags:
            print(f"    Writing {escape_control_characters(path)}", file=sys.stderr)


def _is_summary_report(path: Path) -> bool:
    """The rsum report has the suffix `.raw`, as headerless audio does."""
    with path.open("rb") as file:
        return b"SYSTEM SUMMARY" in file.read(200)


def _parse_flags(arguments: Sequence[str]) -> Flags:
    flags: Flags = {}
    values: list[str] | None = None
    for argument in arguments:
        if argument.startswith("-") and argument != "-":
            if (letter := argument[1:]) in _UNSUPPORTED_FLAGS:
                raise UsageError(
                    f"{argument} ({_UNSUPPORTED_FLAGS[letter]}) is not supported", hint="omit it"
                )
            if letter not in _ARGUMENT_COUNTS:
                raise UsageError(f"{argument} is not a flag", hint=_HELP_HINT)
            flags.setdefault(letter, []).append(values := [])
        elif values is None:
            raise UsageError(f"{argument} follows no flag", hint=_HELP_HINT)
        else:
            values.append(argument)
    for letter, occurrences in flags.items():
        min_count, max_count = _ARGUMENT_COUNTS[letter]
        for values in occurrences:
            if not min_count <= len(values) <= max_count:
                raise UsageError(
                    f"-{letter} has too {'few' if len(values) < min_count else 'many'} arguments",
                    hint=_HELP_HINT,
                )
    return flags


def _parse_choice(value: str, letter: str, choices: list[str]) -> str:
    if value.lower() not in choices:
        raise UsageError(f"-{letter} {value} is not supported", hint=f"use {', '.join(choices)}")
    return value.lower()


def _get_choices(flags: Flags, letter: str, choices: list[str]) -> list[str]:
    return [
        _parse_choice(value, letter, choices)
        for values in flags.get(letter, [])
        for value in values
    ]


def _get_integer(flags: Flags, letter: str, default: int) -> int:
    value = flags[letter][-1][0] if letter in flags else str(default)
    if not value.isdecimal() or len(value) > 9:
        raise UsageError(f"-{letter} {value} is not an integer", hint="give 0 or more")
    return int(value)


def _build_config(flags: Flags) -> ScliteConfig:
    name, language, *_ = [*flags.get("e", [["ascii"]])[-1], "generic"]
    character_options = _get_choices(flags, "c", ["noascii", "dh"])
    trims = _get_choices(flags, "m", ["ref", "hyp"]) or ["ref"] * ("m" in flags)
    return ScliteConfig(
        id_type="".join(_get_choices(flags, "i", [*ID_TYPES])[-1:]),
        encoding=Encoding(
            _parse_choice(name, "e", [*ENCODINGS]), _parse_choice(language, "e", [*LANGUAGES])
        ),
        case_sensitive="s" in flags,
        optional_words="D" in flags,
        fragments="F" in flags,
        characters="c" in flags,
        keep_ascii="noascii" in character_options,
        drop_hyphens="dh" in character_options,
        by_time="T" in flags,
        trim_reference="ref" in trims,
        trim_hypothesis="hyp" in trims,
    )


def _load_systems(flags: Flags, config: ScliteConfig) -> list[tuple[str, ScoredSystem]]:
    """Return each system with the path that its reports are named after."""
    systems = []
    if "P" in flags:
        piped_systems = parse_sgml(read_text("-", RAW_BYTES_ENCODING), "standard input", config)
        systems = [
            (Path(convert_to_unicode(system.title)).name, system) for system in piped_systems
        ]
    if ("h" in flags or not systems) and not ("h" in flags and len(flags.get("r", [])) == 1):
        raise UsageError("give one -r REFERENCE and -h HYPOTHESIS", hint=_HELP_HINT)
    for values in flags.get("h", []):
        systems.append(
            (values[0], score_system(InputFile(*flags["r"][0]), InputFile(*values), config))
        )
    return systems


def _get_path_prefix(hypothesis: str, flags: Flags, *, has_several_systems: bool) -> str:
    name = Path(hypothesis).name
    if "n" in flags:
        name = flags["n"][-1][0] + f".{name}" * has_several_systems
    directory = flags["O"][-1][0] if "O" in flags else Path(hypothesis).parent
    return name if name == "-" else str(Path(directory, name))
