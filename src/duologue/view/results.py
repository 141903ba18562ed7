"""The results that a page shows: read from files, passed as calls, or diarized on demand."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from duologue.audio import Recording
from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import DURATION_TOLERANCE_SECONDS, Seconds, Turn
from duologue.formats.rttm import read_rttm
from duologue.formats.sidecars import select_recording
from duologue.pipeline.diarizer import diarize
from duologue.pipeline.options import Options
from duologue.view.content import LabeledResult

type ResultSource = Call | StrPath


def load_results(
    recording: Recording,
    sources: Sequence[ResultSource],
    reference: ResultSource | None,
    options: Options,
) -> list[LabeledResult]:
    """Return the reference, if there is one, and then the hypotheses.

    Args:
        recording: The audio; it is diarized if `sources` is empty.
        sources: Calls, result JSON files or RTTM files.
        reference: The true turns. If None, the first of several `sources` is the reference.
        options: Applied to the first hypothesis.

    Raises:
        InputError: A file cannot be read.
        UsageError: `options` contradict `sources`.
    """
    if sources and options.turns is not None:
        raise UsageError(t"{Option('turns')} contradicts RESULT", hint="pass only one of them")
    if reference is None and len(sources) > 1:
        reference, *sources = sources
    references: list[ResultSource | None] = [] if reference is None else [reference]
    all_sources = [*references, *sources] if sources else [*references, options.turns]
    results = []
    for index, label in enumerate(_build_labels(all_sources)):
        source = all_sources[index]
        call = _load_call(recording, source, options if index == len(references) else Options())
        if options.redact and index != len(references):  # Only that result's words are masked.
            call = replace(call, words=None)
        results.append(LabeledResult(label, call, _read_unmerged_turns(source, call)))
    return results


def _load_call(recording: Recording, source: ResultSource | None, options: Options) -> Call:
    has_default_options = replace(options, raw=None, turns=None) == Options()
    if isinstance(source, Call):
        if not has_default_options:
            raise UsageError("options cannot change a finished call", hint="pass them to diarize")
        return source
    keywords: dict[str, Any] = options.get_keywords() | {"turns": source}
    if source is None or not _is_json(source):
        return diarize(recording, **keywords)
    stored = Call.read(source)
    recording_id = Path(recording.name).stem
    select_recording(recording_id, {stored.recording: stored}, source, require_matching_id=False)
    if has_default_options:
        return stored
    if options.redact and stored.words and options.transcript is None and not options.transcribe:
        keywords |= {"transcript": source, "whisper": None}
    call = diarize(recording, recording=stored.recording, **keywords)
    speaker_ids = {speaker.id for speaker in call.speakers}
    if call.words is None and all(word.speaker in speaker_ids for word in stored.words or ()):
        return replace(call, words=stored.words)
    return call


def _is_json(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".json"


def _read_unmerged_turns(source: ResultSource | None, call: Call) -> Sequence[Turn]:
    if not isinstance(source, str | os.PathLike) or _is_json(source) or not Path(source).is_file():
        return call.turns
    with collect_warnings():  # Loading the call has already emitted them.
        recordings = read_rttm(source)
        return select_recording(call.recording, recordings, source, require_matching_id=False) or ()


def _build_labels(sources: Sequence[ResultSource | None]) -> list[str]:
    """Return the shortest distinct path suffixes. Pages are shared, so full paths are omitted."""
    paths = [Path(s if isinstance(s, str | os.PathLike) else "duologue") for s in sources]
    for depth in (1, 2):
        labels = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(labels)) == len(labels):
            return labels
    return [f"{number}: {path.name}" for number, path in enumerate(paths, 1)]


def validate_durations(
    results: Sequence[LabeledResult], audio_name: str, duration: Seconds
) -> None:
    """Raise InputError if a result's duration differs from the audio's `duration`."""
    for result in results:
        if abs(result.call.duration - duration) > DURATION_TOLERANCE_SECONDS + duration / 100:
            raise InputError(
                f"has a duration of {result.call.duration:.1f} s but {audio_name} lasts "
                f"{duration:.1f} s",
                path=result.label,
                hint="pass the result of this recording",
            )
