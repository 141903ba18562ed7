"""Extracting one party's audio from a call, at the recording's own sample rate."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from duologue.audio import Recording, Source, open_audio
from duologue.audio.blocks import AudioBlock
from duologue.audio.encoder import encode_audio, get_audio_suffix, read_comment
from duologue.audio.mixing import downmix
from duologue.audio.silencing import silence_recording
from duologue.core.errors import InputError, Option
from duologue.core.files import StrPath, write_atomically
from duologue.core.intervals import Interval, IntervalSet
from duologue.core.output_paths import validate_output_path
from duologue.core.result import CallResult
from duologue.core.types import DURATION_TOLERANCE_SECONDS, Seconds, Speaker
from duologue.formats.text_file import escape_field

FADE_SECONDS: Seconds = 0.003  # A cut without a fade would click.
_COMMENT_TAG = "duologue extract"  # Tells an earlier output from a recording.


def validate_excerpt_path(path: StrPath, inputs: Iterable[object], *, force: bool = False) -> None:
    """Check that an excerpt may be written to `path`.

    Raises:
        UsageError: The suffix is not that of an audio format.
        InputError: `path` is one of `inputs` or, without `force`, is read-only or a recording other
            than an earlier excerpt.
    """
    get_audio_suffix(path)
    validate_output_path(
        path,
        inputs=inputs,
        force=force,
        is_own_output=lambda existing: read_comment(existing) == _COMMENT_TAG,
    )


@dataclass(frozen=True)
class Excerpt:
    """One party's audio, in mono. It is decoded a block at a time when it is read or written.

    Attributes:
        recording: The source audio.
        spans: The intervals to keep, in recording time.
        channel: The index of the source channel, or None for the downmix.
        mute: Whether the other parts are silenced instead of removed.
    """

    recording: Recording
    spans: tuple[Interval, ...]
    channel: int | None
    mute: bool

    @property
    def rate(self) -> int:
        """The sample rate in Hz."""
        return self.recording.rate

    def read(self) -> AudioBlock:
        """Return the samples, of shape (sample_count,), at `rate`."""
        return np.concatenate([np.zeros(0, np.float32), *self.blocks()])

    def write(self, path: StrPath, *, force: bool = False) -> None:
        """Write the format that the suffix of `path` names; see `validate_excerpt_path`."""
        validate_excerpt_path(path, self.recording.paths, force=force)
        blocks = (block[:, None] for block in self.blocks())
        with write_atomically(path, force=force) as file:
            encode_audio(file, get_audio_suffix(path), blocks, self.rate, 1, comment=_COMMENT_TAG)

    def blocks(self) -> Iterator[AudioBlock]:
        """Yield the samples in blocks of shape (sample_count,).

        Raises:
            InputError: The recording cannot be decoded, or ends before the last interval.
        """
        starts = [round(start * self.rate) for start, _ in self.spans]
        ends = [round(end * self.rate) for _, end in self.spans]
        offset = 0
        for block in self.recording.blocks(self.rate):
            mono = downmix(block) if self.channel is None else block[:, self.channel]
            output, keep_mask = np.zeros_like(mono), np.zeros(len(mono), bool)
            for index in range(bisect_right(ends, offset), len(ends)):
                start, end = starts[index], ends[index]
                if start >= offset + len(mono):
                    break
                overlap = slice(max(start - offset, 0), min(end - offset, len(mono)))
                positions = np.arange(overlap.start, overlap.stop) + offset
                edge_distances = np.minimum(positions - start + 1, end - positions)
                gains = (edge_distances / (FADE_SECONDS * self.rate)).clip(0, 1)
                output[overlap], keep_mask[overlap] = mono[overlap] * gains, True
            offset += len(mono)
            yield output if self.mute else output[keep_mask]
        if ends[-1] > offset + DURATION_TOLERANCE_SECONDS * self.rate:
            raise InputError(
                f"lasts {offset / self.rate:.1f} s "
                f"but the turns run to {ends[-1] / self.rate:.1f} s",
                path=self.recording.name,
                hint="give the result of this recording",
            )


def extract(
    source: Source,
    call: CallResult,
    speaker: str = "customer",
    *,
    mute: bool = False,
    keep_overlap: bool = False,
) -> Excerpt:
    """Return one party's audio. A speaker who has a channel is taken from that channel.

    The redactions of `call` are silenced.

    Args:
        source: The audio of `call`.
        call: Its diarization result.
        speaker: A speaker id, or a role, which selects every speaker who has it.
        mute: Silence everything else, instead of concatenating the speaker's turns.
        keep_overlap: Keep the parts where another speaker talks too.

    Raises:
        InputError: There is no such speaker or channel, or the speaker never talks alone.
    """
    recording = open_audio(source, raw=call.provenance.get("options", {}).get("raw"))
    recording = silence_recording(recording, call.redactions)
    speakers = _find_speakers(speaker, call, recording.name)
    channels = {selected.channel for selected in speakers}
    if any((channel or 0) >= recording.channels for channel in channels):
        raise InputError(
            f"lacks the channel that the result has {speaker} on",
            path=recording.name,
            hint="give the recording that was diarized",
        )
    ids = {selected.id for selected in speakers}
    excluded = IntervalSet(turn for turn in call.turns if turn.speaker in ids).find_gaps(np.inf)
    if not keep_overlap:
        excluded += [(turn.start, turn.end) for turn in call.turns if turn.speaker not in ids]
    if not (intervals := IntervalSet(excluded).find_gaps(0)):
        raise InputError(
            f"{speaker} never talks alone",
            path=recording.name,
            hint=t"use {Option('keep_overlap')} to include overlapped speech",
        )
    # Two agents on different channels may talk at once, so they are taken from the downmix.
    return Excerpt(
        recording, tuple(intervals), channels.pop() if len(channels) == 1 else None, mute
    )


def _find_speakers(label: str, call: CallResult, audio_name: str) -> list[Speaker]:
    """Return the speakers whose id or role is `label`, exactly or else in another case."""
    for normalize in str, lambda text: escape_field(text).casefold():
        matches = [
            speaker
            for speaker in call.speakers
            if normalize(label) in map(normalize, filter(None, (speaker.id, speaker.role)))
        ]
        if matches:
            return matches
    ids = " or ".join(speaker.id for speaker in call.speakers)
    raise InputError(
        f"no speaker has the id or role {label}",
        path=audio_name,
        hint=t"ask for {ids}, or give corrected turns with {Option('turns')}"
        if ids
        else "it holds no speech",
    )
