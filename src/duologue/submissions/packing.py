"""From trn files to a submission, and from a submission to one file per speaker."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, UsageError
from duologue.core.files import StrPath, write_text
from duologue.core.output_paths import validate_output_path
from duologue.formats.submission import (
    Hypothesis,
    format_submission,
    read_section,
    read_submission,
)
from duologue.formats.trn import format_trn
from duologue.scoring.messages import format_id_list


def pack_submission(
    tests: Sequence[tuple[str, StrPath]], output: StrPath, remarks: Iterable[str] = ()
) -> None:
    """Write a submission to `output` from `tests`, which are (title, trn path) in test order."""
    if any(Path(output).resolve() == Path(path).resolve() for _, path in tests):
        raise UsageError("is also an input", path=output, hint="choose another output path")
    sections = [read_section(title, path) for title, path in tests]
    _write_files({output: format_submission(sections, remarks)}, [path for _, path in tests])


def split_submission(path: StrPath, output_directory: StrPath) -> list[Path]:
    """Write `testN/SPEAKER.hyp`, replacing those of an earlier run. Return their paths."""
    files = {}
    for number, section in read_submission(path).items():
        speakers: dict[str, list[Hypothesis]] = {}
        for hypothesis in section.hypotheses.values():
            speakers.setdefault(hypothesis.speaker.lower(), []).append(hypothesis)
        for hypotheses in speakers.values():
            file = Path(output_directory, f"test{number}", f"{hypotheses[0].speaker}.hyp")
            if file.resolve() == Path(path).resolve():
                raise InputError(
                    "splitting would replace it", path=path, hint="choose another directory"
                )
            files[file] = format_trn((h.sentence, h.text) for h in hypotheses)
    _write_files(files, [path])
    if stale_paths := sorted(set(Path(output_directory).glob("test*/*.hyp")) - files.keys()):
        cause = f"{format_id_list(stale_paths)}: not from this submission"
        warn(cause, code="stale_output", hint="delete them before scoring the directory")
    return list(files)


def _write_files[P: StrPath](texts: Mapping[P, str], inputs: Sequence[StrPath]) -> None:
    """Write every text, or none if a path must not be replaced."""
    for path in texts:
        try:
            validate_output_path(path, inputs=inputs)
        except InputError as error:
            raise InputError(error.cause, path=path, hint="choose another output path") from None
    for path, text in texts.items():
        write_text(path, text)
