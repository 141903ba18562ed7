"""Transcribing the speech that diarization found, with Whisper."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from duologue.audio import Recording
from duologue.core.diagnostics import warn
from duologue.core.errors import Option, UsageError
from duologue.core.types import Diarization, Seconds
from duologue.pipeline.speech_windows import (
    Window,
    pack_windows,
    read_speech_clips,
    restore_times,
    separate_distant_digits,
    split_clip,
)
from duologue.pipeline.whisper_decoder import DecodedWindow, WhisperDecoder
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrWord, Transcript, interleave_channels


@dataclass(frozen=True)
class RecognizerConfig:
    """Settings of `WhisperRecognizer`.

    Attributes:
        margin_seconds: Audio kept around each turn, for soft onsets and as a pause between turns.
        window_seconds: The speech in one window; at most Whisper's 30 seconds.
        batch_size: Windows decoded together.
        beam_size: The beam of the first pass; `retry_beam_size` is that of the second.
        max_compression_ratio: Text that compresses better than this is a looping decode.
        max_no_speech_probability: A window above this and below `min_mean_log_probability` is
            not speech. These three values are Whisper's own.
        min_skipped_clip_seconds: A clip of this length that got no word was skipped.
        min_skipped_seconds: Skipped clips are decoded again if a window has this much of them.
        word_seconds: See `restore_times`.
        max_word_gap_seconds: A word never spans a longer gap between two clips.
    """

    margin_seconds: Seconds = 0.2
    window_seconds: Seconds = 30.0
    batch_size: int = 4
    beam_size: int = 1
    retry_beam_size: int = 5
    max_compression_ratio: float = 2.4
    max_no_speech_probability: float = 0.6
    min_mean_log_probability: float = -1.0
    min_skipped_clip_seconds: Seconds = 1.2
    min_skipped_seconds: Seconds = 3.0
    word_seconds: Seconds = 0.3
    max_word_gap_seconds: Seconds = 2.0


DEFAULT_CONFIG = RecognizerConfig()


class _Passage(NamedTuple):
    """The words of one clip, with times in the recording."""

    start: Seconds
    channel: int | None
    words: list[AsrWord]
    language: str
    is_skipped: bool


class WhisperRecognizer:
    """A speech recognizer that owns its model. It may be called from many threads.

    Only turns are decoded, because Whisper hallucinates on music and silence. Split channels are
    never mixed.

    Attributes:
        digest: The SHA-256 of the model's weights.
    """

    def __init__(self, decoder: WhisperDecoder, config: RecognizerConfig = DEFAULT_CONFIG) -> None:
        self._decoder = decoder
        self._config = config
        self.digest = decoder.digest

    @classmethod
    def load(cls, model: str) -> WhisperRecognizer:
        """Load `model`: a directory, a size or a Hugging Face id. Raise UsageError on failure."""
        return cls(WhisperDecoder(model))

    def validate_language(self, language: str | None) -> None:
        """Raise UsageError unless `language` is None or a code that the model supports."""
        if language and language.lower() not in self._decoder.languages:
            raise UsageError(
                t"{Option('language', language)} is not one of the model's languages",
                hint="use a code such as en",
            )

    def transcribe(
        self, audio: Recording, diarization: Diarization, language: str | None = None
    ) -> Transcript:
        """Return the words of the turns in `diarization`, with confidences and channels.

        Warns with the code `looping_decode` if Whisper repeats itself in both passes.

        Args:
            audio: The recording.
            diarization: Its turns, and each speaker's channel.
            language: A language code. By default it is detected for each batch of windows, and
                the transcript has the language of most words.
        """
        self.validate_language(language)
        config = self._config
        clips = read_speech_clips(
            audio, diarization, margin=config.margin_seconds, max_duration=config.window_seconds
        )
        passages: list[_Passage] = []
        windows = pack_windows(clips, config.window_seconds)
        for batch in batched(windows, config.batch_size, strict=False):
            passages += self._transcribe_batch(batch, language and language.lower(), audio.name)
        words_by_channel: dict[int | None, list[AsrWord]] = defaultdict(list)
        word_counts = Counter[str]()
        for passage in sorted(passages, key=lambda passage: passage.start):
            words_by_channel[passage.channel] += passage.words
            word_counts[passage.language] += len(passage.words)
        return Transcript(
            interleave_channels(words_by_channel.values()),
            max(word_counts, key=word_counts.__getitem__, default=language and language.lower()),
        )

    def _transcribe_batch(
        self, windows: Sequence[Window], language: str | None, audio_name: str
    ) -> Iterator[_Passage]:
        """Decode `windows`, and then again whatever looped, was truncated or was skipped."""
        config = self._config
        for window, result in self._decode(windows, language, config.beam_size):
            retries: list[Window] = []
            if self._is_looping(result):
                max_duration = max(0.6 * sum(clip.duration for clip in window), 3.0)
                clips = (part for clip in window for part in split_clip(clip, max_duration))
                retries += pack_windows(clips, max_duration)
            else:
                passages = self._split_passages(window, result)
                yield from (passage for passage in passages if passage.words)
                skipped = [
                    clip
                    for clip, passage in zip(window, passages, strict=True)
                    if passage.is_skipped and clip.duration >= config.min_skipped_clip_seconds
                ]
                if result.tokens and sum(c.duration for c in skipped) >= config.min_skipped_seconds:
                    retries.append(skipped)
            if not retries:
                continue
            for retry, second_result in self._decode(
                retries, result.language, config.retry_beam_size
            ):
                if self._is_looping(second_result):
                    start = min(clip.start for clip in retry)
                    end = max(clip.start + clip.duration for clip in retry)
                    warn(
                        f"Whisper repeats itself between {start:.1f} s and {end:.1f} s",
                        code="looping_decode",
                        path=audio_name,
                        hint=t"check those words, or use a larger model with {Option('whisper')}",
                    )
                yield from (p for p in self._split_passages(retry, second_result) if p.words)

    def _decode(
        self, windows: Sequence[Window], language: str | None, beam_size: int
    ) -> Iterator[tuple[Window, DecodedWindow]]:
        config = self._config
        samples = [np.concatenate([clip.samples for clip in window]) for window in windows]
        results = self._decoder.decode_windows(samples, language, beam_size)
        for window, result in zip(windows, results, strict=True):
            is_silent = (
                result.no_speech_probability > config.max_no_speech_probability
                and result.mean_log_probability < config.min_mean_log_probability
            )
            yield window, DecodedWindow([], result.language) if is_silent else result

    def _is_looping(self, result: DecodedWindow) -> bool:
        return result.is_truncated or result.compression_ratio > self._config.max_compression_ratio

    def _split_passages(self, window: Window, result: DecodedWindow) -> list[_Passage]:
        """Return a passage for each clip. One that a later word extends over has no words."""
        words: list[list[AsrWord]] = [[] for _ in window]
        covered_indices: set[int] = set()
        indices = range(1)
        limits = self._config.word_seconds, self._config.max_word_gap_seconds
        tokens = separate_distant_digits(window, result.tokens, *limits)
        for word in build_words(tokens, "".join(token.word for token in tokens)):
            if word.start is not None and word.end is not None:
                indices, word = restore_times(window, word, *limits)
            covered_indices.update(indices)
            words[indices[-1]].append(word._replace(channel=window[indices[-1]].channel))
        return [
            _Passage(clip.start, clip.channel, words[i], result.language, i not in covered_indices)
            for i, clip in enumerate(window)
        ]
