"""From sensitive words and requests to the intervals of audio that must be silenced."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from math import inf
from statistics import fmean
from typing import NamedTuple

from duologue.calls.phrases import group_words_by_turn
from duologue.core.intervals import Interval, IntervalSet
from duologue.core.result import CallResult
from duologue.core.types import Redaction, Seconds, Turn, Word
from duologue.redaction import kinds
from duologue.redaction.config import RedactionConfig
from duologue.redaction.detection import Mention
from duologue.redaction.numbers import QUANTITIES, find_runs, is_ordinary_word
from duologue.redaction.tokens import TokenSequence
from duologue.redaction.vocabulary import Vocabulary
from duologue.redaction.widening import IntervalWidener


class Utterance(NamedTuple):
    """A turn with the indices of the words that overlap it most."""

    start: Seconds
    end: Seconds
    speaker: str | None
    word_indices: list[int]


class CallSpeech:
    """A call's turns and words, indexed by time.

    Args:
        turns: The diarization, sorted.
        bursts: Intervals outside the turns that may be speech. They count as turns without words.
        words: The attributed words.
        sensitive_indices: The indices of the words that were detected as sensitive.

    Attributes:
        widener: Extends intervals to this call's pauses.
    """

    def __init__(
        self,
        turns: Sequence[Turn],
        bursts: Sequence[Interval],
        words: Sequence[Word],
        sensitive_indices: Collection[int],
        vocabulary: Vocabulary,
        config: RedactionConfig,
    ) -> None:
        self._words, self._sensitive_indices = words, sensitive_indices
        self._vocabulary, self._config = vocabulary, config
        self.widener = IntervalWidener(turns, words, sensitive_indices, vocabulary, config)
        self._activity = IntervalSet([*turns, *bursts])
        self._utterances = sorted(
            [*_build_utterances(turns, words), *(Utterance(*item, None, []) for item in bursts)],
            key=lambda utterance: utterance.start,
        )
        self._starts = [utterance.start for utterance in self._utterances]
        self._transcribed = IntervalSet(words)
        self._has_one_speaker = len({turn.speaker for turn in turns}) == 1

    def find_reply(self, mention: Mention) -> Iterator[Redaction]:
        """Yield the speech that answers a request or completes an announcement, whatever its text.

        It ends when another speaker takes the floor, or when ordinary speech follows a value.
        """
        config, time, kind = self._config, mention.time, mention.kind
        first = bisect_right(self._starts, time)
        previous_end, has_value, has_started, is_delayed = time, False, False, False
        # The turn of the keyword, or one that overlaps it, may continue into the value.
        for utterance in self._utterances[max(first - 2, 0) : first]:
            value_end = self._find_value_end(utterance, time)
            is_reply = (utterance.speaker == mention.speaker) == mention.is_announcement
            if utterance.end - time > config.min_continuation_seconds and (
                is_reply or not self._is_transcribed(time, utterance.end)
            ):
                yield Redaction(time, value_end or utterance.end, kind)
                previous_end, has_started = max(previous_end, utterance.end), True
            has_value |= value_end is not None

        last = bisect_right(self._starts, time + config.max_reply_seconds)
        for utterance in self._utterances[first:last]:
            pause = max(utterance.start - previous_end, 0.0)
            previous_end = max(previous_end, utterance.end)
            value_end = self._find_value_end(utterance, time)
            is_long = len(utterance.word_indices) > config.max_backchannel_word_count
            if pause > config.max_reply_delay_seconds and not is_delayed:
                return
            if has_value and not value_end:
                if is_long or pause > config.max_fragment_gap_seconds:
                    return
                if not self._is_fragment(utterance, utterance.speaker):
                    continue
            is_reply = (utterance.speaker == mention.speaker) == mention.is_announcement
            if is_reply or value_end or self._has_one_speaker:
                # The pause goes too, since the VAD may have missed a soft digit in it.
                start = utterance.start - min(pause, config.max_group_pause_seconds)
                yield Redaction(start, value_end or utterance.end, kind)
                is_delayed = not value_end and self._is_delay(utterance)
                has_started, has_value = not is_delayed, has_value or bool(value_end)
                if self._has_one_speaker and is_long and not (value_end or is_delayed):
                    return
            elif not utterance.word_indices or (not has_started and not is_delayed and not is_long):
                # Diarization may have given a short reply to the wrong speaker.
                yield Redaction(utterance.start, utterance.end, kind)
            elif is_long and not is_delayed and (has_started or mention.is_announcement):
                return

    def find_fragments(self, redaction: Redaction, speaker: str | None) -> Iterator[Redaction]:
        """Yield the chain of nearby turns that may be missed or garbled groups of `redaction`."""
        position = bisect_right(self._starts, redaction.start)
        for indices in (range(position, len(self._starts)), range(position - 1, -1, -1)):
            start, end, kind = self.widener.extend_to_pauses(redaction)
            for utterance in map(self._utterances.__getitem__, indices):
                gap = max(utterance.start - end, start - utterance.end)
                if gap > self._config.max_fragment_gap_seconds:
                    break
                has_value = self._find_value_end(utterance, 0.0) is not None
                is_fragment = not has_value and self._is_fragment(utterance, speaker)
                if gap > 0 and (has_value or is_fragment):  # The pause between two groups.
                    yield Redaction(min(end, utterance.end), max(start, utterance.start), kind)
                if is_fragment:
                    yield Redaction(utterance.start, utterance.end, kind)
                    start, end = min(start, utterance.start), max(end, utterance.end)
                elif gap > 0 and (has_value or utterance.speaker == speaker):
                    break

    def find_untranscribed(self) -> Iterator[tuple[Redaction, str | None]]:
        """Yield the speech that no word accounts for, with its speaker: it may be a lost number.

        Whisper may extend a short word over digits that it omits, so a word accounts only for as
        much time as its text could take.
        """
        config, tolerance = self._config, self._config.min_untranscribed_part_seconds
        covered = [
            (
                max(word.start, word.end - config.max_word_seconds * _get_length(word)) - tolerance,
                word.end + tolerance,
            )
            for word in self._words
        ]
        groups: list[list[Interval]] = []
        for start, end in IntervalSet([*covered, *self._activity.find_gaps(inf)]).find_gaps(0.0):
            if end - start >= tolerance:
                if not groups or start - groups[-1][-1][1] > config.max_fragment_gap_seconds:
                    groups.append([])
                groups[-1].append((start, end))
        uncovered = (
            interval
            for group in groups
            if sum(end - start for start, end in group) >= config.min_untranscribed_seconds
            for interval in group
        )
        for start, end in (*uncovered, *self._find_garbled_phrases()):
            utterance = self._utterances[bisect_right(self._starts, start) - 1]
            yield Redaction(start, end, kinds.UNTRANSCRIBED), utterance.speaker

    def _find_garbled_phrases(self) -> Iterator[Interval]:
        """Yield the phrases whose confident words would take much less time than their speech."""
        config, activity = self._config, self._activity
        pause = config.min_phrase_pause_seconds
        phrases = IntervalSet((start, end + pause) for start, end in activity.list_intervals())
        explained = [0.0] * len(phrases.starts)
        for word in self._words:
            if word.confidence is None or word.confidence >= config.min_confidence:
                # A number that is written as one word may span several phrases.
                first = bisect_right(phrases.ends, word.start + pause / 2)
                for index in range(first, bisect_left(phrases.starts, word.end + pause / 2)):
                    explained[index] += config.typical_word_seconds * _get_length(word)
        for (start, end), explained_seconds in zip(
            phrases.list_intervals(), explained, strict=True
        ):
            seconds = activity.get_overlap_seconds(start, end)
            threshold = max(config.min_garbled_seconds, config.min_garbled_fraction * seconds)
            if seconds - explained_seconds >= threshold:
                yield start, end - pause

    def _find_value_end(self, utterance: Utterance, time: Seconds) -> Seconds | None:
        """Return the end of the last sensitive word of `utterance` after `time`, if it has one."""
        ends = (self._words[i].end for i in utterance.word_indices if i in self._sensitive_indices)
        return max((end for end in ends if end > time), default=None)

    def _is_transcribed(self, start: Seconds, end: Seconds) -> bool:
        return self._transcribed.get_overlap_seconds(start, end) >= (end - start) / 2

    def _is_delay(self, utterance: Utterance) -> bool:
        sequence = TokenSequence(self._words, utterance.word_indices)
        return any(sequence.find_phrases(self._vocabulary.delays))

    def _is_fragment(self, utterance: Utterance, speaker: str | None) -> bool:
        words = [self._words[index] for index in utterance.word_indices]
        if not words or utterance.speaker != speaker:
            return not words
        config = self._config
        confidences = [word.confidence for word in words if word.confidence is not None]
        if len(words) > config.max_fragment_word_count:
            return bool(confidences) and fmean(confidences) < config.min_confidence
        runs = find_runs(
            TokenSequence(self._words, utterance.word_indices), self._vocabulary, config
        )
        is_quantity = bool(runs) and all(run.reading in QUANTITIES for run in runs)
        is_ordinary = is_quantity or all(is_ordinary_word(w.word, self._vocabulary) for w in words)
        return not (
            is_ordinary and confidences and fmean(confidences) >= config.min_reliable_confidence
        )


def _get_length(word: Word) -> float:
    """Return the length in spoken words. A digit, a symbol or a Chinese character is one."""
    lengths = (1 if c.isdecimal() or c in "$€£¥%" or c > "\u2fff" else 0.2 for c in word.word)
    return max(sum(lengths), 1)


def _build_utterances(turns: Sequence[Turn], words: Sequence[Word]) -> list[Utterance]:
    index_by_identity = {id(word): index for index, word in enumerate(words)}
    groups = group_words_by_turn(CallResult("", 0.0, tuple(turns), words=tuple(words)))
    return [
        Utterance(turn.start, turn.end, turn.speaker, [index_by_identity[id(w)] for w in group])
        for turn, group in zip(turns, groups, strict=True)
    ]


def merge_redactions(redactions: Iterable[Redaction], duration: Seconds) -> list[Redaction]:
    """Return disjoint, sorted redactions within the recording, in whole milliseconds.

    Where intervals overlap, a known kind replaces an unknown one, and otherwise the earlier stays.
    """
    unknown_kinds = (kinds.NUMBER, kinds.UNTRANSCRIBED)
    merged: list[Redaction] = []
    for start, end, kind in sorted(redactions):
        start, end = round(max(start, 0.0), 3), round(min(end, duration), 3)
        if merged and start <= merged[-1].end:
            last = merged[-1]
            if (
                kind == last.kind
                or kind in unknown_kinds
                or last.kind in unknown_kinds
                or end <= last.end
            ):
                is_more_specific = last.kind in unknown_kinds and kind != kinds.UNTRANSCRIBED
                merged[-1] = Redaction(
                    last.start, max(last.end, end), kind if is_more_specific else last.kind
                )
                continue
            start = last.end
        if end > start:
            merged.append(Redaction(start, end, kind))
    return merged
