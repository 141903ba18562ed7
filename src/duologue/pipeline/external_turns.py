"""The `turns` option: turns from a file, corrected by a person or produced by another tool."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duologue import transcripts
from duologue.audio import Recording
from duologue.audio.blocks import AudioBlock
from duologue.calls.turn_edits import apply_turn_edits
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.file_cache import FileCache
from duologue.core.files import StrPath
from duologue.core.result import CallResult
from duologue.core.types import (
    DURATION_TOLERANCE_SECONDS,
    Diarization,
    Role,
    Seconds,
    Speaker,
    Turn,
    join_turns,
)
from duologue.features.mel import SAMPLE_RATE
from duologue.formats.result_json import read_result
from duologue.formats.rttm import read_rttm
from duologue.formats.sidecars import select_recording
from duologue.formats.text_file import read_text

ROLE_BY_LABEL: dict[str, Role] = {"agent": "agent", "customer": "customer"}
MAX_SPEAKER_COUNT = 100

_ENERGY_FRAME_SAMPLES = 640
_MIN_CHANNEL_ENERGY_RATIO = 2.0  # Of a speaker's own channel to any other.
_MAX_EXCESS_FRACTION = 0.1  # Of the turns' duration that may lie beyond the end of the audio.
_TRANSCRIPT_SUFFIXES = (".json", ".jsonl", ".seglst", ".ctm", ".srt", ".vtt")
_RESULT_KEY = re.compile(r'"turns"\s*:')  # Distinguishes a result from a transcript.
_GENERATED_ID = re.compile(r"speaker_\d+|agent|customer")
_STAFF_NUMBER = re.compile(r"\d{3,}")  # Shorter numbers are other tools' cluster indices.


class ExternalTurns(NamedTuple):
    """The content of a turns file for one call.

    Attributes:
        path: The file.
        result: Its turns and speakers. Other fields are set if `result_path` is.
        result_path: The result JSON that `path` is, or that it was exported from.
        names: Speaker ids that are names, however much they resemble anonymous labels.
    """

    path: StrPath
    result: CallResult
    result_path: StrPath | None
    names: frozenset[str]


def read_turns(
    path: StrPath,
    recording: str,
    audio: Recording,
    *,
    require_matching_id: bool,
    cache: FileCache,
) -> ExternalTurns:
    """Read the turns of `recording` from an RTTM, a result JSON or a labeled transcript.

    If an RTTM has a result JSON of the same audio beside it, that supplies what RTTM cannot store.

    Raises:
        InputError: The file is invalid, lacks `recording` or exceeds `MAX_SPEAKER_COUNT`.
    """
    result_path: StrPath | None = None
    suffix = Path(path).suffix.lower()
    if suffix == ".json" and _RESULT_KEY.search(read_text(path, "latin-1")):
        result, result_path = read_result(path), path
        contents = {result.recording: result}
        select_recording(recording, contents, path, require_matching_id=require_matching_id)
    elif suffix in _TRANSCRIPT_SUFFIXES:
        transcript = transcripts.load_transcript(
            path, recording, require_matching_id=require_matching_id, cache=cache
        )
        result = CallResult(recording, 0.0, tuple(transcripts.list_labeled_turns(transcript)))
    else:
        turns_by_id = cache.read(read_rttm, path)
        turns = select_recording(
            recording, turns_by_id, path, require_matching_id=require_matching_id
        )
        result = CallResult(recording, 0.0, tuple(turns or ()))
        if original := _read_original_result(path, audio):
            result = apply_turn_edits(original, result.turns)
            result_path = Path(path).with_suffix(".json")
    result = _normalize_speakers(result, path)
    names = frozenset(
        speaker.id
        for speaker in result.speakers
        if _STAFF_NUMBER.fullmatch(speaker.id)
        or (speaker.role and not _GENERATED_ID.fullmatch(speaker.id))
    )
    return ExternalTurns(path, result, result_path, names)


def _read_original_result(rttm_path: StrPath, audio: Recording) -> CallResult | None:
    """Return the result JSON beside `rttm_path`, if there is one and it describes `audio`."""
    if (json_path := Path(rttm_path).with_suffix(".json")).is_file():
        with suppress(InputError):  # It may be a transcript.
            result = read_result(json_path)
            digests = result.provenance.get("inputs")
            if isinstance(digests, dict) and digests.get("audio") == audio.digest():
                return result
    return None


def _normalize_speakers(result: CallResult, path: StrPath) -> CallResult:
    """Give roles to the labels `Agent` and `Customer` in any case, and join adjacent turns."""
    ids = {t.speaker: ROLE_BY_LABEL.get(t.speaker.lower(), t.speaker) for t in result.turns}
    if len(ids) > MAX_SPEAKER_COUNT:
        raise InputError(
            f"has {len(ids)} speakers for {result.recording} and the limit is {MAX_SPEAKER_COUNT}",
            path=path,
            hint="label each turn with its speaker, not with a unique id",
        )
    listed_speakers = {speaker.id: speaker for speaker in result.speakers}
    speakers = {}
    for label, speaker_id in ids.items():
        speaker = listed_speakers.get(label, Speaker(speaker_id))._replace(id=speaker_id)
        if role := ROLE_BY_LABEL.get(speaker_id, speaker.role):
            speaker = speaker._replace(
                role=role,
                role_evidence="voice" if speaker.role_evidence == "voice" else "turns",
                role_confidence=speaker.role_confidence if role == speaker.role else None,
            )
        speakers[speaker_id] = speaker
    turns = join_turns(t._replace(speaker=ids[t.speaker]) for t in result.turns if t.duration)
    return replace(result, turns=tuple(turns), speakers=tuple(speakers.values()))


def fit_to_audio(
    external: ExternalTurns, blocks: Iterable[AudioBlock], audio: Recording, *, split: bool
) -> Diarization:
    """Clip external turns to the decoded audio.

    Args:
        external: The turns.
        blocks: The blocks of `audio` at 8 kHz.
        audio: The recording.
        split: Whether to find each speaker's channel.

    Raises:
        InputError: The turns extend far beyond the end of the audio.
    """
    result = external.result
    if not result.turns:
        cause = "the file has no turns for the recording, which counts as silent"
        warn(cause, code="no_speech", path=external.path)
    channel_count = audio.channels if split and audio.channels > 1 else 0
    duration, cumulative_energy = _compute_cumulative_energy(blocks, channel_count)
    max_time = duration + DURATION_TOLERANCE_SECONDS
    excess_seconds = sum(max(turn.end - max(turn.start, max_time), 0) for turn in result.turns)
    if excess_seconds > _MAX_EXCESS_FRACTION * sum(turn.duration for turn in result.turns):
        raise InputError(
            f"its turns run to {max(turn.end for turn in result.turns):.1f} s but "
            f"{audio.name} lasts {duration:.1f} s",
            path=external.path,
            hint="give the turns of this recording",
        )
    turns = [t._replace(end=min(t.end, duration)) for t in result.turns if t.start < duration]
    sounds = [s._replace(end=min(s.end, duration)) for s in result.sounds if s.start < duration]
    channels = _find_channels(result.turns, cumulative_energy) if channel_count and turns else {}
    active_ids = {turn.speaker for turn in turns}
    speakers = [
        s._replace(channel=channels.get(s.id)) for s in result.speakers if s.id in active_ids
    ]
    return Diarization(duration, tuple(turns), tuple(speakers), tuple(sounds))


def _compute_cumulative_energy(
    blocks: Iterable[AudioBlock], channel_count: int
) -> tuple[Seconds, np.ndarray]:
    """Return the decoded duration, and energies of shape (frame_count + 1, channel_count)."""
    sample_count, energies = 0, [np.zeros((1, channel_count), np.float32)]
    for block in blocks:
        sample_count += len(block)
        if channel_count:
            length = len(block) // _ENERGY_FRAME_SAMPLES * _ENERGY_FRAME_SAMPLES
            frames = block[:length].T.reshape(channel_count, -1, _ENERGY_FRAME_SAMPLES)
            energies.append(np.einsum("cts,cts->tc", frames, frames))
    return sample_count / SAMPLE_RATE, np.cumsum(np.concatenate(energies), axis=0, dtype=float)


def _find_channels(turns: Sequence[Turn], cumulative_energy: np.ndarray) -> dict[str, int]:
    """Return each speaker's channel, or nothing unless the speakers are on different channels."""

    def get_frame_index(time: Seconds) -> int:
        return min(round(time * SAMPLE_RATE / _ENERGY_FRAME_SAMPLES), len(cumulative_energy) - 1)

    energies = {turn.speaker: cumulative_energy[0].copy() for turn in turns}
    frame_counts = dict.fromkeys(energies, 1)
    for turn in turns:
        start, end = get_frame_index(turn.start), get_frame_index(turn.end)
        energies[turn.speaker] += cumulative_energy[end] - cumulative_energy[start]
        frame_counts[turn.speaker] += end - start
    levels = np.array([energies[speaker_id] / frame_counts[speaker_id] for speaker_id in energies])
    if len(levels) > 1:  # Channel gains differ, so normalize by each channel's loudest speaker.
        levels /= levels.max(axis=0) + 1e-12
    channels = {
        speaker_id: int(level.argmax())
        for speaker_id, level in zip(energies, levels, strict=True)
        if level.max() > _MIN_CHANNEL_ENERGY_RATIO * np.sort(level)[-2]
    }
    return channels if len(set(channels.values())) > 1 or len(levels) == 1 else {}
