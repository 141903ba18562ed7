"""The evaluation file, which states each test's site, set, training and grammar."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import read_text

FORMAT_VERSION = 1


class UtteranceSet(NamedTuple):
    """One of the protocol's test sets, with the trainings that it allows."""

    title: str
    speaker_count: int
    sentence_count: int
    trainings: Mapping[str, str]


_DEPENDENT = {"full": "full training", "short": "short training (40 sentences)"}
_INDEPENDENT = {"full": "full training", "adapted": "rapid adaptation (10 sentences)"}
SETS = {
    "sd": UtteranceSet("Speaker dependent", 12, 25, _DEPENDENT),
    "si": UtteranceSet("Speaker independent", 10, 30, _INDEPENDENT),
    "sd-retest": UtteranceSet("Speaker dependent retest", 6, 25, _DEPENDENT),
    "si-retest": UtteranceSet("Speaker independent retest", 5, 30, _INDEPENDENT),
}
GRAMMARS = {"none": "no grammar", "word-pair": "word-pair grammar", "class": "class grammar"}


class TestRun(NamedTuple):
    """One test that a site ran. `february` is a trn file, or with its number a submission."""

    site: str
    system: str
    submission: Path
    number: int
    set: str
    training: str
    grammar: str
    february: Path | None = None
    february_number: int | None = None
    declaration: str | None = None

    @property
    def name(self) -> str:
        return f"{self.site} {self.system}"

    @property
    def is_retest(self) -> bool:
        return self.set.endswith("-retest")

    @property
    def condition(self) -> str:
        utterance_set = SETS[self.set]
        training = utterance_set.trainings[self.training]
        return f"{utterance_set.title}, {training}, {GRAMMARS[self.grammar]}"


class Evaluation(NamedTuple):
    """`set_lists` has, for some sets, the path of a list of their utterance IDs."""

    path: StrPath
    reference: Path
    homophones: Path | None
    set_lists: Mapping[str, Path]
    runs: list[TestRun]


type _Text = Annotated[str, msgspec.Meta(pattern=r"\A(?=\s*\S)[^\x00]+\Z")]


class _TestTable(msgspec.Struct, forbid_unknown_fields=True):
    site: _Text
    system: _Text
    submission: _Text
    number: int
    set: str
    training: str
    grammar: str
    february: _Text | None = None
    february_number: int | None = None
    declaration: _Text | None = None


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    reference: _Text
    test: list[_TestTable]
    format: int = FORMAT_VERSION
    homophones: _Text | None = None
    sets: dict[Literal["sd", "si", "sd-retest", "si-retest"], _Text] = {}


def read_evaluation(path: StrPath) -> Evaluation:
    """Read an evaluation file. The paths in it are relative to its directory.

    Raises:
        InputError: The file is unreadable or invalid, or a test violates the protocol.
    """
    try:
        table = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not TOML ({error})", path=path, hint="correct that line") from None
    if isinstance(version := table.get("format"), int) and version > FORMAT_VERSION:
        cause = f"format {version} is newer than format {FORMAT_VERSION}"
        raise InputError(cause, path=path, hint="upgrade duologue")
    try:
        document = msgspec.convert(table, _Document)
    except msgspec.ValidationError as error:
        raise InputError(
            f"invalid evaluation ({error})", path=path, hint="correct that key"
        ) from None
    directory = Path(path).parent
    return Evaluation(
        path,
        reference=directory / document.reference,
        homophones=directory / document.homophones if document.homophones else None,
        set_lists={name: directory / value for name, value in document.sets.items()},
        runs=[_convert_test(test, path, number) for number, test in enumerate(document.test, 1)],
    )


def _convert_test(test: _TestTable, path: StrPath, number: int) -> TestRun:
    def build_error(cause: str, hint: str) -> InputError:
        return InputError(f"[[test]] {number}: {cause}", path=path, hint=hint)

    def parse_choice(key: str, choices: Collection[str]) -> str:
        if (value := getattr(test, key).lower()) not in choices:
            raise build_error(f"{key} is {value!r}", f"use {', '.join(choices)}")
        return value

    directory, set_name = Path(path).parent, parse_choice("set", SETS)
    run = TestRun(**msgspec.structs.asdict(test))._replace(
        submission=directory / test.submission,
        set=set_name,
        grammar=parse_choice("grammar", GRAMMARS),
        training=parse_choice("training", SETS[set_name].trainings),
        february=directory / test.february if test.february else None,
    )
    if not run.is_retest and (run.february or run.declaration):
        raise build_error("only a retest has february", f"change set to {run.set}-retest")
    if run.is_retest and run.grammar != "none":
        raise build_error("a retest is run with no grammar", "set grammar to none")
    if run.is_retest and not (run.february and run.declaration):
        cause = "a retest needs february (the earlier output) and declaration (its use since)"
        raise build_error(cause, "add them")
    return run
