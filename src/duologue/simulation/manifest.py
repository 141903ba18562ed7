"""Single-speaker speech, listed in a table or a Kaldi data directory."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duologue.audio import open_audio
from duologue.audio.mixing import downmix
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.progress import Progress, skip_progress
from duologue.core.types import Seconds
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.formats.delimited import normalize_heading, parse_table
from duologue.formats.text_file import read_text


class Utterance(NamedTuple):
    """A row of a manifest. An infinite `end` means the end of the file."""

    file: Path
    start: Seconds
    end: Seconds
    speaker: str
    session: str = ""
    language: str = ""
    text: str = ""


class Session(NamedTuple):
    """One speaker's utterances from one file, concatenated at 8 kHz, with the range of each."""

    speaker: str
    corpus: str
    language: str
    samples: Floats
    sample_ranges: list[tuple[int, int]]


class _KaldiEntry(NamedTuple):
    value: str
    path: Path
    line: int


def _parse_interval(start: str, end: str, path: Path, line: int) -> tuple[Seconds, Seconds]:
    try:
        start_time, end_time = float(start or 0), math.inf if end in ("", "-1") else float(end)
    except ValueError:
        start_time = end_time = math.nan
    if not 0 <= start_time < end_time:
        cause = f"{start!r} to {end!r} is not an interval"
        raise InputError(cause, path=path, line=line, hint="give seconds, as in 0.5 2.75")
    return start_time, end_time


def _read_table(path: Path) -> Iterator[Utterance]:
    table = parse_table(read_text(path), path, {"file", "speaker"}.issubset, plain_tsv=True)
    if table is None:
        cause = "no `file` and `speaker` columns"
        raise InputError(cause, path=path, hint="name them in the first row")
    columns = [normalize_heading(heading) for heading in table.header]
    for line, cells in table.rows:
        row = defaultdict(str, zip(columns, cells, strict=False))
        if not (row["file"] and row["speaker"]):
            raise InputError("no file or no speaker", path=path, line=line, hint="fill in both")
        yield Utterance(
            path.parent / row["file"],
            *_parse_interval(row["start"], row["end"], path, line),
            speaker=row["speaker"],
            session=row["session"],
            language=row["language"],
            text=row["text"],
        )


def _read_kaldi_table(path: Path) -> dict[str, _KaldiEntry]:
    entries = {}
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            key, *value = line.split(None, 1)
            entries[key] = _KaldiEntry("".join(value).strip(), path, line_number)
    return entries


def _read_kaldi_directory(directory: Path) -> Iterator[Utterance]:
    files = _read_kaldi_table(directory / "wav.scp")
    speakers = {key: entry.value for key, entry in _read_kaldi_table(directory / "utt2spk").items()}
    if (directory / "segments").exists():
        segments = _read_kaldi_table(directory / "segments")
    else:
        segments = {key: entry._replace(value=f"{key} 0 -1") for key, entry in files.items()}
    for utterance_id, segment in segments.items():
        fields = segment.value.split()
        if len(fields) < 3 or fields[0] not in files or not speakers.get(utterance_id):
            cause = f"{utterance_id} lacks its times, or its row in wav.scp or utt2spk"
            raise InputError(cause, path=segment.path, line=segment.line, hint="add them")
        recording_id, start, end, *_ = fields
        file = files[recording_id]
        if file.value.endswith("|"):
            hint = "give the audio file's path"
            raise InputError("commands are never run", path=file.path, line=file.line, hint=hint)
        # Kaldi resolves relative paths against the working directory of the recipe.
        audio_path = Path(file.value) if Path(file.value).exists() else directory / file.value
        interval = _parse_interval(start, end, segment.path, segment.line)
        yield Utterance(audio_path, *interval, speaker=speakers[utterance_id], session=recording_id)


def read_manifest(path: StrPath) -> list[Utterance]:
    """Read a table or a Kaldi data directory; raise `InputError` if it is malformed or empty."""
    path = Path(path)
    utterances = list(_read_kaldi_directory(path) if path.is_dir() else _read_table(path))
    if not utterances:
        raise InputError("lists no utterances", path=path, hint="add a row for each")
    return utterances


def read_sessions(manifest: StrPath, progress: Progress = skip_progress) -> Iterable[Session]:
    """Read `manifest` and return its sessions, which are decoded on iteration."""
    utterances = read_manifest(manifest)
    session_count = len({(utterance.file, utterance.speaker) for utterance in utterances})
    return progress(load_sessions(utterances), "Reading speech", session_count)


def load_sessions(utterances: Iterable[Utterance]) -> Iterator[Session]:
    """Yield a session per file and speaker; its corpus is the name of the file's directory.

    Raises:
        InputError: A file cannot be decoded, or ends before one of its utterances starts.
    """
    by_file: dict[Path, dict[str, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        by_file[utterance.file][utterance.speaker].append(utterance)
    for file, by_speaker in by_file.items():
        samples = downmix(open_audio(file).read(SAMPLE_RATE))
        duration = len(samples) / SAMPLE_RATE
        for speaker, rows in by_speaker.items():
            if (max_start := max(row.start for row in rows)) >= duration:
                cause = f"ends at {duration:.2f} s, before an utterance listed at {max_start} s"
                raise InputError(cause, path=file, hint="correct the manifest")
            clips = [
                samples[round(u.start * SAMPLE_RATE) : round(min(u.end, duration) * SAMPLE_RATE)]
                for u in rows
            ]
            ends = np.cumsum([len(clip) for clip in clips]).tolist()
            ranges = list(zip([0, *ends], ends, strict=False))
            yield Session(
                speaker, file.parent.name, rows[0].language, np.concatenate(clips), ranges
            )
