"""Reading a Kaldi data directory: `text`, `segments` and `utt2spk`."""

from pathlib import Path
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath, find_files
from duologue.formats.stm import StmSegment
from duologue.formats.text_file import parse_interval, read_text
from duologue.formats.trn import UtteranceLine, parse_kaldi_text


class KaldiDirectory(NamedTuple):
    """The lines of `text`, and those of `segments` with their speakers and text.

    Either is empty if its file is absent. Without `utt2spk`, speakers are empty.
    """

    utterances: list[UtteranceLine]
    segments: list[StmSegment]


def find_kaldi_directories(directory: StrPath) -> list[Path]:
    """Return `directory` if it is a Kaldi data directory, or else those below it."""
    names = ("text", "segments")
    if any(Path(directory, name).is_file() for name in names):
        return [Path(directory)]
    return sorted({path.parent for path in find_files(directory, names) if path.name in names})


def _read_table(path: Path) -> dict[str, UtteranceLine]:
    table: dict[str, UtteranceLine] = {}
    for row in parse_kaldi_text(read_text(path)) if path.exists() else ():
        utterance_id, _, line_number = row
        if table.setdefault(utterance_id, row) is not row:
            raise InputError(
                f"the id {utterance_id} is repeated",
                path=path,
                line=line_number,
                hint="give each utterance once",
            )
    return table


def read_kaldi_directory(directory: StrPath) -> KaldiDirectory:
    """Read a Kaldi data directory. A speaker ID loses the prefix `RECORDING-`.

    Raises:
        InputError: A line is malformed, or the files do not list the same utterances.
    """
    tables = {name: _read_table(Path(directory, name)) for name in ("text", "utt2spk", "segments")}
    for name in ("text", "utt2spk"):
        if (
            tables["segments"]
            and tables[name]
            and (ids := tables[name].keys() ^ tables["segments"])
        ):
            raise InputError(
                f"the utterance {min(ids)} is in only one of {name} and segments",
                path=directory,
                hint="list each utterance in both",
            )
    path, segments = Path(directory, "segments"), []
    for utterance_id, value, line_number in tables["segments"].values():
        fields = value.split()
        if len(fields) not in (3, 4):  # Kaldi allows a channel in the last field.
            raise InputError(
                "not a Kaldi segments line",
                path=path,
                line=line_number,
                hint="write utterance recording start end",
            )
        recording = fields[0]
        start, end = parse_interval(fields[1], fields[2], path, line_number)
        _, text, text_line = tables["text"].get(utterance_id, ("", "", 0))
        _, speaker, _ = tables["utt2spk"].get(utterance_id, ("", "", 0))
        speaker = speaker.removeprefix(f"{recording}-")
        segments.append(StmSegment(recording, "", speaker, start, end, text, line=text_line))
    return KaldiDirectory(list(tables["text"].values()), segments)
