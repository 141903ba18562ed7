"""Extending intervals to the pauses, because recognizers mistime and omit digits."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from math import inf

from duologue.core.intervals import Interval, IntervalSet, find_overlaps
from duologue.core.types import Redaction, Seconds, Turn, Word
from duologue.redaction.config import RedactionConfig
from duologue.redaction.numbers import is_ordinary_word
from duologue.redaction.vocabulary import Vocabulary


class IntervalWidener:
    """Widens the intervals of one call. See `CallSpeech` for the arguments."""

    def __init__(
        self,
        turns: Sequence[Turn],
        words: Sequence[Word],
        sensitive_indices: Collection[int],
        vocabulary: Vocabulary,
        config: RedactionConfig,
    ) -> None:
        self._words, self._sensitive_indices = words, sensitive_indices
        self._vocabulary, self._config = vocabulary, config
        self._speech = IntervalSet(turns)
        self._overlapped_speech = IntervalSet(find_overlaps(sorted(turns)))
        self._has_confidences = any(word.confidence is not None for word in words)
        guard_words = list(words)
        if self._has_confidences:
            guard_words = [word for index, word in enumerate(words) if self._is_reliable(index)]
        self._guard_starts = sorted(word.start for word in guard_words)
        self._guard_ends = sorted(word.end for word in guard_words)

    def widen_interval(self, redaction: Redaction, *, is_detected: bool) -> Redaction:
        """Extend `redaction` into the adjacent pauses.

        If `is_detected`, its times are those of words, so it is first extended to those pauses.
        """
        start, end, kind = self.extend_to_pauses(redaction) if is_detected else redaction
        speech, padding = self._speech, self._config.padding_seconds
        previous, following = bisect_left(speech.starts, start) - 1, bisect_right(speech.ends, end)
        previous_end = speech.ends[previous] if previous >= 0 else 0.0
        next_start = speech.starts[following] if following < len(speech.starts) else inf
        start = min(start, max(start - padding, previous_end))
        return Redaction(start, max(end, min(end + padding, next_start)), kind)

    def extend_to_pauses(self, redaction: Redaction) -> Redaction:
        """Extend `redaction` to where all channels pause, or else by the guard."""
        config, speech = self._config, self._speech
        start = redaction.start - config.time_tolerance_seconds
        end = redaction.end + config.time_tolerance_seconds
        first, stop = bisect_right(speech.ends, start), bisect_left(speech.starts, end)
        if first >= stop:
            return Redaction(start, end, redaction.kind)
        min_start, max_end = self._find_guard(redaction)
        snap_seconds = config.guard_seconds / 2
        if self._is_overrun(redaction.start, speech.ends[first], min_start) and first + 1 < stop:
            start = speech.ends[first]
        elif min_start - speech.starts[first] < snap_seconds:
            start = min(start, speech.starts[first])
        else:
            start = min(start, min_start)
        if self._is_overrun(redaction.end, speech.starts[stop - 1], max_end) and first + 1 < stop:
            end = speech.starts[stop - 1]
        elif speech.ends[stop - 1] - max_end < snap_seconds:
            end = max(end, speech.ends[stop - 1])
        else:
            end = max(end, max_end)
        return Redaction(start, end, redaction.kind)

    def _is_overrun(self, time: Seconds, turn_edge: Seconds, guard_time: Seconds) -> bool:
        """Return whether `time` only touches a turn that has a reliable word at `turn_edge`."""
        config = self._config
        return (
            self._has_confidences
            and abs(time - turn_edge) <= config.max_overrun_seconds
            and abs(guard_time - turn_edge) <= config.max_word_seconds
        )

    def _find_guard(self, redaction: Redaction) -> Interval:
        """Return the limits of widening. Whisper omits digits, so the guard counts words."""
        config = self._config
        count, seconds = config.guard_word_count, config.guard_seconds
        if self._has_confidences:
            count, seconds = 1, config.max_overrun_seconds
        min_start, max_end = 0.0, inf
        if (index := bisect_left(self._guard_starts, redaction.start) - count) >= 0:
            min_start = min(self._guard_starts[index], redaction.start - seconds)
        if (index := bisect_right(self._guard_ends, redaction.end) + count) <= len(
            self._guard_ends
        ):
            max_end = max(self._guard_ends[index - 1], redaction.end + seconds)
        return min_start, max_end

    def _is_reliable(self, index: int) -> bool:
        """Return whether a word is no digit, and no omitted digit can lie within its times."""
        word, config = self._words[index], self._config
        count = config.guard_word_count
        return (
            (word.confidence or 0.0) >= config.min_reliable_confidence
            and index not in self._sensitive_indices
            and self._speech.get_overlap_seconds(word.start, word.end) <= config.max_word_seconds
            and is_ordinary_word(word.word, self._vocabulary)
            and self._overlapped_speech.get_overlap_seconds(word.start, word.end) <= 0
            and not any(
                other.confidence is not None
                and other.confidence < config.min_neighbor_confidence
                and max(other.start - word.end, word.start - other.end) < config.guard_seconds
                and other.word.isalpha()
                for other in self._words[max(index - count, 0) : index + count + 1]
            )
        )
