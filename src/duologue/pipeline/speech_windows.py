"""Packing a recording's speech into windows of the length that Whisper's encoder takes.

The encoder costs the same for any input up to 30 seconds, so silence is left out.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.audio import Recording
from duologue.audio.mixing import downmix
from duologue.core.intervals import IntervalSet
from duologue.core.types import Diarization, Seconds
from duologue.transcripts.types import AsrWord

SAMPLE_RATE = 16_000
_ENERGY_FRAME_SAMPLES = 1600


class SpeechClip(NamedTuple):
    """Contiguous mono audio at `SAMPLE_RATE`. `channel` is None for a downmix."""

    start: Seconds
    channel: int | None
    samples: NDArray[np.float32]

    @property
    def duration(self) -> Seconds:
        return len(self.samples) / SAMPLE_RATE


type Window = Sequence[SpeechClip]


def read_speech_clips(
    audio: Recording, diarization: Diarization, *, margin: Seconds, max_duration: Seconds
) -> Iterator[SpeechClip]:
    """Yield the turns of each channel, extended by `margin`, decoding `audio` once.

    Speech that continues for longer than `max_duration` is split at its quietest frames.
    """
    speaker_channels = {speaker.id: speaker.channel for speaker in diarization.speakers}
    intervals = [
        (start, end, channel)
        for channel in dict.fromkeys(speaker_channels.values())
        for start, end in IntervalSet(
            (max(turn.start - margin, 0.0), min(turn.end + margin, diarization.duration))
            for turn in diarization.turns
            if speaker_channels[turn.speaker] == channel
        ).list_intervals()
    ]
    blocks = audio.blocks(SAMPLE_RATE)
    buffered: deque[tuple[int, NDArray[np.float32]]] = deque()
    decoded_count = 0
    for start, end, channel in sorted(intervals, key=lambda interval: interval[0]):
        first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        while True:
            while buffered and buffered[0][0] + len(buffered[0][1]) <= first:
                buffered.popleft()
            if decoded_count >= last or (block := next(blocks, None)) is None:
                break
            buffered.append((decoded_count, block))
            decoded_count += len(block)
        parts = [
            b[max(first - offset, 0) : last - offset] for offset, b in buffered if offset < last
        ]
        if parts:
            samples = np.concatenate(parts)
            mono = downmix(samples) if channel is None else samples[:, channel]
            yield from split_clip(SpeechClip(start, channel, mono), max_duration)


def split_clip(clip: SpeechClip, max_duration: Seconds) -> Iterator[SpeechClip]:
    """Split `clip` at the lowest energy in the last third of each `max_duration`."""
    frame_count = int(max_duration * SAMPLE_RATE) // _ENERGY_FRAME_SAMPLES
    while clip.duration > max_duration:
        frames = clip.samples[: frame_count * _ENERGY_FRAME_SAMPLES].reshape(frame_count, -1)
        first_frame = 2 * frame_count // 3
        quietest_frame = first_frame + int(np.square(frames[first_frame:]).sum(axis=1).argmin())
        index = quietest_frame * _ENERGY_FRAME_SAMPLES + _ENERGY_FRAME_SAMPLES // 2
        yield clip._replace(samples=clip.samples[:index])
        clip = SpeechClip(clip.start + index / SAMPLE_RATE, clip.channel, clip.samples[index:])
    yield clip


def pack_windows(clips: Iterable[SpeechClip], max_duration: Seconds) -> Iterator[Window]:
    """Group consecutive clips of one channel into windows of at most `max_duration`.

    The channels' last windows are concatenated where they fit, to save an encoder pass.
    """
    windows: dict[int | None, list[SpeechClip]] = {}
    for clip in clips:
        window = windows.setdefault(clip.channel, [])
        if window and sum(item.duration for item in window) + clip.duration > max_duration:
            yield window.copy()
            window.clear()
        window.append(clip)
    shared: list[SpeechClip] = []
    for window in windows.values():
        if sum(clip.duration for clip in (*shared, *window)) > max_duration and shared:
            yield shared
            shared = []
        shared = [*shared, *window]
    if shared:
        yield shared


def separate_distant_digits(
    window: Window, tokens: Sequence[AsrWord], word_seconds: Seconds, max_gap: Seconds
) -> list[AsrWord]:
    """Return `tokens`, with a space between digits whose clips are over `max_gap` apart.

    Packing makes two numbers adjacent that the recording separates, and Whisper then writes them as
    one word. See `restore_times` for `word_seconds`.
    """
    offsets = _list_offsets(window)
    separated = []
    previous_index: int | None = None  # The clip of the current word's latest digit.
    for token in tokens:
        if token.word[:1].isspace():
            previous_index = None
        if any(map(str.isdecimal, token.word)):
            index = _find_clip_index(offsets, _get_anchor_time(token, word_seconds))
            if previous_index is not None and not all(
                _are_adjacent(*pair, max_gap)
                for pair in pairwise(window[previous_index : index + 1])
            ):
                token = token._replace(word=f" {token.word}")
            previous_index = index
        separated.append(token)
    return separated


def restore_times(
    window: Window, word: AsrWord, word_seconds: Seconds, max_gap: Seconds
) -> tuple[range, AsrWord]:
    """Convert a word's times from those of the concatenated `window` to the recording's.

    Whisper extends a word back over the pause before it, so the word is placed in the clip that
    contains most of its last `word_seconds`. A number written as one word may have been spoken over
    several clips at most `max_gap` apart, and may last twice `word_seconds` for each further digit.

    Returns:
        The indices of the word's clips, and the word, which has their channel.
    """
    start, end = word.start or 0.0, word.end or 0.0
    offsets, anchor = _list_offsets(window), _get_anchor_time(word, word_seconds)
    first = last = _find_clip_index(offsets, anchor)
    digit_count = sum(map(str.isdecimal, word.word))
    earliest = max(start + word_seconds, anchor - 2 * word_seconds * (digit_count - 1))
    while (
        first
        and earliest < offsets[first]
        and _are_adjacent(window[first - 1], window[first], max_gap)
    ):
        first -= 1

    def restore_time(time: Seconds, index: int) -> Seconds:
        return window[index].start + min(max(time - offsets[index], 0), window[index].duration)

    start, end = restore_time(start, first), restore_time(end, last)
    return range(first, last + 1), word._replace(start=start, end=end, channel=window[last].channel)


def _list_offsets(window: Window) -> list[Seconds]:
    return [0.0, *accumulate(clip.duration for clip in window)]


def _get_anchor_time(word: AsrWord, word_seconds: Seconds) -> Seconds:
    end = word.end or 0.0
    return (max(word.start or 0.0, end - word_seconds) + end) / 2


def _find_clip_index(offsets: Sequence[Seconds], time: Seconds) -> int:
    return min(bisect_right(offsets, time), len(offsets) - 1) - 1


def _are_adjacent(clip: SpeechClip, next_clip: SpeechClip, max_gap: Seconds) -> bool:
    gap = next_clip.start - clip.start - clip.duration
    return clip.channel == next_clip.channel and gap <= max_gap
