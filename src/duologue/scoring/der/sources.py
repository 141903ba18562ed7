"""Loading the turns to score from files, directories or objects in memory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from duologue import transcripts
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath, find_files, is_directory
from duologue.core.intervals import Interval
from duologue.core.types import Speaker, Turn
from duologue.formats.kaldi_directory import find_kaldi_directories, read_kaldi_directory
from duologue.formats.rttm import ChannelKey, read_rttm_channels
from duologue.formats.stm import StmSegment, is_ignored, read_stm
from duologue.formats.text_file import MAX_TIME_SECONDS, escape_field
from duologue.scoring.messages import format_id_list
from duologue.scoring.system_output import (
    SYSTEM_OUTPUT_SUFFIXES,
    SystemOutput,
    convert_result,
    is_result_file,
    read_system_outputs,
)

UNNAMED = ""  # The channel of a result, and the recording ID of a list of turns.


class DiarizedRecording(Protocol):
    """The attributes of a `Call` that turn scoring reads."""

    @property
    def recording(self) -> str: ...
    @property
    def turns(self) -> Sequence[Turn]: ...
    @property
    def speakers(self) -> Sequence[Speaker]: ...


type TurnSource = (
    StrPath
    | DiarizedRecording
    | Mapping[str, Iterable[Turn]]
    | Iterable[Turn]
    | Iterable[DiarizedRecording | StrPath]
)


class Annotation(NamedTuple):
    """The turns of one channel of one recording, its speakers' roles and its NOSCORE time.

    `has_id` is False if the source does not state the recording's ID.
    """

    turns: Sequence[Turn] = ()
    roles: Mapping[str, str] = {}
    unscored: Sequence[Interval] = ()
    has_id: bool = True


type Annotations = dict[ChannelKey, Annotation]


def load_annotations(source: Any) -> Annotations:
    """Return the annotations of a `TurnSource` by recording and channel.

    Raises:
        InputError: A file is unreadable or malformed, or a recording occurs twice.
    """
    if isinstance(source, str | os.PathLike):
        return (
            _load_directory(source)
            if is_directory(source)
            else _load_file(source, Path(source).stem)
        )
    if hasattr(source, "turns"):
        return _convert_outputs([convert_result(source)])
    if isinstance(source, Mapping):
        return {
            (escape_field(recording), UNNAMED): Annotation(_convert_turns(turns))
            for recording, turns in source.items()
        }
    items = list(source)
    if all(isinstance(item, tuple | list) and not hasattr(item, "turns") for item in items):
        return {(UNNAMED, UNNAMED): Annotation(_convert_turns(items), has_id=False)}
    return _merge_sources((getattr(i, "recording", i), load_annotations(i)) for i in items)


def _convert_turns(rows: Iterable[Sequence[Any]]) -> list[Turn]:
    """Return validated turns from sequences that begin with start, end and speaker."""
    turns = [Turn(start, end, escape_field(str(speaker))) for start, end, speaker, *_ in rows]
    for turn in turns:
        if not 0 <= turn.start <= turn.end <= MAX_TIME_SECONDS:
            cause = f"a turn has start {turn.start} and end {turn.end}"
            raise InputError(cause, hint="give 0 <= start <= end")
    return turns


def _convert_outputs(outputs: Iterable[SystemOutput]) -> Annotations:
    annotations = {}
    for output in outputs:
        if output.transcript is None:
            turns = output.result.turns
            roles = {escape_field(s.id): s.role for s in output.result.speakers if s.role}
        else:
            turns, roles = transcripts.list_labeled_turns(output.transcript), {}
        annotation = Annotation(_convert_turns(turns), roles, has_id=output.has_id)
        annotations[output.recording, UNNAMED] = annotation
    return annotations


def _convert_segments(segments: Iterable[StmSegment], path: StrPath) -> Annotations:
    """An ignored STM segment is unscored time, and NIST's gap markers are not speakers."""
    turns, unscored = defaultdict(list), defaultdict(list)
    for segment in segments:
        if not segment.speaker:
            raise InputError("has no speakers", path=path, hint="add utt2spk")
        if is_ignored(segment):
            unscored[segment.recording].append((segment.start, segment.end))
        elif segment.speaker.lower() != "inter_segment_gap":
            turns[segment.recording].append(Turn(segment.start, segment.end, segment.speaker))
    return {
        (recording, UNNAMED): Annotation(turns[recording], unscored=unscored[recording])
        for recording in [*turns, *unscored]
    }


def _load_file(path: StrPath, default_id: str) -> Annotations:
    suffix = Path(path).suffix.lower()
    if suffix in (*SYSTEM_OUTPUT_SUFFIXES, ".ctm"):
        return _convert_outputs(read_system_outputs(path, default_id))
    if suffix == ".stm":
        return _convert_segments(read_stm(path).segments, path)
    rttm = read_rttm_channels(path)
    if rttm.non_lexical_lines:
        lines = format_id_list(rttm.non_lexical_lines)
        cause = f"NON-LEX time is scored, though md-eval excludes it (lines {lines})"
        warn(cause, code="non_lexical_rows", path=path)
    return {
        key: Annotation(rttm.turns.get(key, ()), unscored=rttm.unscored.get(key, ()))
        for key in [*rttm.turns, *rttm.unscored]
    }


def _load_directory(directory: StrPath) -> Annotations:
    """Load RTTM files and results, or else transcripts, or else Kaldi data directories."""
    if not (paths := find_files(directory, (".rttm", *SYSTEM_OUTPUT_SUFFIXES))):
        annotations = _merge_sources(
            (path, _convert_segments(read_kaldi_directory(path).segments, path))
            for path in find_kaldi_directories(directory)
        )
        if not annotations:
            cause = "contains no RTTM, result, transcript or Kaldi `segments` file"
            raise InputError(cause, path=directory, hint="check the path")
        return annotations
    rttm_paths = [path for path in paths if path.suffix.lower() == ".rttm"]
    json_paths = [path for path in paths if path.suffix.lower() == ".json"]
    if rttm_paths:
        return _load_rttm_directory(rttm_paths, json_paths)
    return _merge_sources(
        (path, _load_file(path, path.relative_to(directory).with_suffix("").as_posix()))
        for path in json_paths or paths
    )


def _load_rttm_directory(rttm_paths: list[Path], json_paths: list[Path]) -> Annotations:
    """Take turns from RTTM files, which may be corrected, and roles from results."""
    from_rttm = _merge_sources((path, _load_file(path, "")) for path in rttm_paths)
    results = []
    for path in json_paths:
        try:
            if not is_result_file(path):
                raise InputError("not a duologue result", path=path)
            results.append((path, _load_file(path, "")))
        except InputError as error:
            warn(error.cause, code="skipped_file", path=path, hint="skipped")
    from_json = _merge_sources(results)
    annotations = {
        (recording, channel): annotation._replace(
            roles=from_json.get((recording, UNNAMED), annotation).roles
        )
        for (recording, channel), annotation in from_rttm.items()
    }
    recordings = {recording for recording, _ in annotations}
    return annotations | {
        key: value for key, value in from_json.items() if key[0] not in recordings
    }


def _merge_sources(sources: Iterable[tuple[object, Annotations]]) -> Annotations:
    merged: Annotations = {}
    source_names: dict[ChannelKey, object] = {}
    for source_name, annotations in sources:
        for key in annotations:
            if key in source_names:
                recording, _ = key
                cause = f"recording {recording} is also in {source_names[key]}"
                raise InputError(cause, path=str(source_name), hint="give each recording once")
            source_names[key] = source_name
        merged |= annotations
    return merged
