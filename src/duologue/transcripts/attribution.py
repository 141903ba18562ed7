"""Attributing each word of a transcript to a speaker, by Viterbi decoding over the words.

A word's emission cost grows with its distance from the speaker's turns. The transition cost of a
speaker change is higher within a sentence than at its end.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from duologue.core.errors import InputError
from duologue.core.intervals import Interval, IntervalSet
from duologue.core.text import SENTENCE_ENDS
from duologue.core.types import Seconds, Turn, Word
from duologue.transcripts.timing import TimedWord, distribute_words, estimate_word_times
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

FALLBACK_SPEAKER = "speaker_1"  # The speaker of all words if the recording has no turns.


@dataclass(frozen=True)
class AttributionConfig:
    """Decoding costs. The unit is the cost of a word that lies entirely outside a speaker's turns.

    Attributes:
        distance_cost: Per second from the end of the speaker's last turn to a timed word.
        early_distance_cost: Per second from a timed word to the speaker's next turn. It is lower
            because Whisper starts the first word of a reply in the pause before it. Unpunctuated
            text comes from other recognizers, and has `distance_cost` in both directions.
        max_word_seconds: Only this much of a word's end is compared, for the same reason. Whisper
            may end a sentence's last word late, so its start is compared too.
        estimated_distance_cost: Per second of speech, for a word whose times are estimated.
        boundary_change_cost: A speaker change at a sentence end, a segment start or a pause.
        sentence_change_cost: A speaker change within a sentence.
        unpunctuated_change_cost: The same in unpunctuated text, where a sentence may have ended.
        estimated_change_cost: The same between two words whose times are estimated.
        estimated_comma_change_cost: The same after a comma.
        self_overlap_cost: Attributing two simultaneous words to one speaker.
        min_pause_seconds: The shortest gap between words that is a boundary.
        min_overlap_seconds: Words that overlap by more than this are simultaneous.
        max_overlap_fraction: If more of the words overlap, their times are too imprecise to show
            simultaneous speech.
        min_punctuated_fraction: If fewer of the words end a sentence, the text is unpunctuated.
    """

    distance_cost: float = 1.0
    early_distance_cost: float = 0.3
    max_word_seconds: Seconds = 0.6
    estimated_distance_cost: float = 0.5
    boundary_change_cost: float = 0.02
    sentence_change_cost: float = 1.2
    unpunctuated_change_cost: float = 0.3
    estimated_change_cost: float = 0.8
    estimated_comma_change_cost: float = 0.3
    self_overlap_cost: float = 2.0
    min_pause_seconds: Seconds = 0.3
    min_overlap_seconds: Seconds = 0.05
    max_overlap_fraction: float = 0.2
    min_punctuated_fraction: float = 0.02


DEFAULT_CONFIG = AttributionConfig()


def attribute_words(
    transcript: Transcript,
    turns: Sequence[Turn],
    duration: Seconds,
    config: AttributionConfig = DEFAULT_CONFIG,
) -> list[Word]:
    """Return every word of `transcript`, in its order, with times and a speaker from `turns`.

    Args:
        transcript: The recognizer's output.
        turns: The diarization. If it is empty, all words go to `FALLBACK_SPEAKER`.
        duration: The recording's duration in seconds.
        config: The decoding costs.

    Raises:
        InputError: There are several speakers and the transcript has no times at all.
    """
    speech = IntervalSet(turns)
    words = list(estimate_word_times(transcript.segments, speech, duration))
    turns_by_speaker = defaultdict(list)
    for turn in turns:
        turns_by_speaker[turn.speaker].append(turn)
    activities = {speaker: IntervalSet(group) for speaker, group in turns_by_speaker.items()}
    if not activities or not words:
        return [_build_word(word, (word.start, word.end), FALLBACK_SPEAKER) for word in words]

    speakers = list(activities)
    if len(speakers) > 1 and not transcript.has_times:
        raise InputError(
            "has text but no times, so its words cannot be attributed to speakers",
            path=transcript.name,
            hint="transcribe again with timestamps (for the OpenAI API, as `verbose_json`)",
        )
    is_punctuated = sum(map(_ends_sentence, words)) >= config.min_punctuated_fraction * len(words)
    if not is_punctuated:
        config = replace(
            config,
            early_distance_cost=config.distance_cost,
            sentence_change_cost=config.unpunctuated_change_cost,
        )
    costs = [_compute_emission_costs(words, activities[name], speech, config) for name in speakers]
    _exclude_other_channels(words, list(activities.values()), costs)
    change_costs = list(_compute_change_costs(words, is_punctuated, config))
    path = _decode_viterbi(list(zip(*costs, strict=True)), change_costs)

    attributed: list[Word] = []
    runs = groupby(
        range(len(words)), key=lambda index: (speakers[path[index]], words[index].window)
    )
    for (speaker, window), indices in runs:
        run = [words[index] for index in indices]
        intervals = [(word.start, word.end) for word in run]
        if window:
            min_start = max(window[0], attributed[-1].start if attributed else 0.0)
            intervals = _fit_to_turns(run, activities[speaker], (min_start, window[1])) or intervals
        attributed += [_build_word(*pair, speaker) for pair in zip(run, intervals, strict=True)]
    return attributed


def reattribute_words(
    words: Sequence[Word], turns: Sequence[Turn], duration: Seconds
) -> list[Word]:
    """Return `words` with their speakers taken from `turns`, and otherwise unchanged."""
    sources = [AsrWord(w.word, w.start, w.end, channel=w.channel) for w in words]
    attributed = attribute_words(Transcript([AsrSegment(sources)]), turns, duration)
    return [word._replace(speaker=new.speaker) for word, new in zip(words, attributed, strict=True)]


def _build_word(word: TimedWord, interval: Interval, speaker: str) -> Word:
    start, end = interval
    source = word.source
    return Word(
        round(start, 3), round(end, 3), source.word, speaker, source.confidence, source.channel
    )


def _fit_to_turns(
    words: Sequence[TimedWord], activity: IntervalSet, window: Interval
) -> list[Interval] | None:
    """Re-estimate times within one speaker's turns, so that a cue is split where a turn ends."""
    start = max(window[0], activity.find_nearest((words[0].start + words[0].end) / 2)[0])
    end = min(window[1], activity.find_nearest((words[-1].start + words[-1].end) / 2)[1])
    texts = [word.source.word for word in words]
    return distribute_words(texts, activity, (start, end)) if start < end else None


def _compute_emission_costs(
    words: Sequence[TimedWord],
    activity: IntervalSet,
    speech: IntervalSet,
    config: AttributionConfig,
) -> list[float]:
    """Return the cost of attributing each word to the speaker whose turns are `activity`."""
    costs = []
    for index, word in enumerate(words):
        start, end, window = word.start, word.end, word.window
        midpoint = (start + end) / 2
        turn_start, turn_end = activity.find_nearest(midpoint)
        if turn_start <= start and end <= turn_end:
            costs.append(0.0)
        elif window and speech.get_overlap_seconds(*window) > 0:
            # An estimate is off by some number of words, so pauses do not add to the distance.
            distance = max(
                speech.get_overlap_seconds(midpoint, turn_start),
                speech.get_overlap_seconds(turn_end, midpoint),
                0,
            )
            is_inactive = activity.get_overlap_seconds(*window) <= 0
            costs.append(config.estimated_distance_cost * distance + is_inactive)
        else:
            length = min(end - start, config.max_word_seconds)
            cost = _compute_timed_cost(end - length, end, activity, config)
            if index and _ends_sentence(word) and not _ends_sentence(words[index - 1]):
                cost = min(cost, _compute_timed_cost(start, start + length, activity, config))
            costs.append(cost)
    return costs


def _ends_sentence(word: TimedWord) -> bool:
    return word.source.word.endswith(SENTENCE_ENDS)


def _compute_timed_cost(
    start: Seconds, end: Seconds, activity: IntervalSet, config: AttributionConfig
) -> float:
    if (overlap_seconds := activity.get_overlap_seconds(start, end)) > 0:
        return 1 - overlap_seconds / (end - start)
    index = bisect_right(activity.starts, end)
    late_seconds = max(start - activity.ends[index - 1], 0) if index else math.inf
    early_seconds = activity.starts[index] - end if index < len(activity.starts) else math.inf
    return 1 + min(config.distance_cost * late_seconds, config.early_distance_cost * early_seconds)


def _exclude_other_channels(
    words: Sequence[TimedWord], activities: Sequence[IntervalSet], costs: list[list[float]]
) -> None:
    """If channels were transcribed separately, restrict each channel's words to its speakers."""
    words_by_channel = defaultdict(list)
    for word in words:
        if word.source.channel is not None:
            words_by_channel[word.source.channel].append(word)
    if len(words_by_channel) < 2:
        return
    channel_speech = {channel: IntervalSet(group) for channel, group in words_by_channel.items()}
    speaker_channels = []
    for activity in activities:
        overlaps = {
            channel: sum(speech.get_overlap_seconds(*turn) for turn in activity.list_intervals())
            for channel, speech in channel_speech.items()
        }
        speaker_channels.append(max(overlaps, key=overlaps.__getitem__))
    for channel, speaker_costs in zip(speaker_channels, costs, strict=True):
        for index, word in enumerate(words):
            if word.source.channel != channel and word.source.channel in speaker_channels:
                speaker_costs[index] = math.inf


def _compute_change_costs(
    words: Sequence[TimedWord], is_punctuated: bool, config: AttributionConfig
) -> Iterator[float]:
    """Yield the cost of a speaker change before each word, relative to no change."""
    overlaps = [_is_simultaneous(*pair, config) for pair in pairwise(words)]
    trust_overlaps = sum(overlaps) <= 1 + config.max_overlap_fraction * len(words)
    yield 0.0
    for (previous, word), is_overlap in zip(pairwise(words), overlaps, strict=True):
        if is_overlap and trust_overlaps:
            yield -config.self_overlap_cost
        elif (
            _ends_sentence(previous)
            or word.starts_segment
            or word.source.word in ("-", ">>")  # Subtitles mark a new speaker so.
        ):
            yield config.boundary_change_cost
        elif not (previous.window and word.window):
            is_pause = word.start - previous.end >= config.min_pause_seconds
            yield config.boundary_change_cost if is_pause else config.sentence_change_cost
        elif not is_punctuated:
            yield 2 * config.boundary_change_cost
        elif previous.source.word.endswith((",", "，")):
            yield config.estimated_comma_change_cost
        else:
            yield config.estimated_change_cost


def _is_simultaneous(previous: TimedWord, word: TimedWord, config: AttributionConfig) -> bool:
    """Return whether measured times overlap. Identical times were copied, and do not count."""
    if previous.window or word.window or (previous.start, previous.end) == (word.start, word.end):
        return False
    overlap_seconds = min(previous.end, word.end) - max(previous.start, word.start)
    return overlap_seconds > config.min_overlap_seconds


def _decode_viterbi(costs: Sequence[Sequence[float]], change_costs: Sequence[float]) -> list[int]:
    """Return the minimum-cost speaker index of each word; `costs` is (word_count, speaker_count).

    With two or three speakers, lists are faster than NumPy.
    """
    states = range(len(costs[0]))
    if len(states) == 1:
        return [0] * len(costs)
    totals = [0.0 for _ in states]
    backpointers = []
    for emission_costs, change_cost in zip(costs, change_costs, strict=True):
        best, second_best = sorted(states, key=totals.__getitem__)[:2]
        predecessors, next_totals = [], []
        for state in states:
            other = second_best if state == best else best
            stay_total, change_total = totals[state], totals[other] + change_cost
            predecessors.append(state if stay_total <= change_total else other)
            next_totals.append(emission_costs[state] + min(stay_total, change_total))
        backpointers.append(predecessors)
        totals = next_totals
    path = [min(states, key=totals.__getitem__)]
    for predecessors in backpointers[:0:-1]:
        path.append(predecessors[path[-1]])
    return path[::-1]
