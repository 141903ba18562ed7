"""Grouping words into lines, by turn or by phrase."""

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

from duologue.core.result import CallResult
from duologue.core.text import SENTENCE_ENDS, Line, join_words, replace_control_characters
from duologue.core.types import Seconds, Word


def group_words_by_turn(call: CallResult) -> list[list[Word]]:
    """Return each turn's words. A word goes to the nearest turn of its speaker."""
    turn_indices = defaultdict(list)
    for index, turn in enumerate(call.turns):
        turn_indices[turn.speaker].append(index)
    boundaries = {
        speaker: [(call.turns[a].end + call.turns[b].start) / 2 for a, b in pairwise(indices)]
        for speaker, indices in turn_indices.items()
    }
    words: list[list[Word]] = [[] for _ in call.turns]
    positions = dict.fromkeys(turn_indices, 0)  # Monotonic, to preserve word order.
    for word in call.words or ():
        if (speaker := str(word.speaker)) in turn_indices:
            midpoint = (word.start + word.end) / 2
            positions[speaker] = bisect_left(boundaries[speaker], midpoint, positions[speaker])
            words[turn_indices[speaker][positions[speaker]]].append(word)
    return words


def build_turn_lines(call: CallResult) -> list[Line]:
    """Return a line for each turn, with its words as text."""
    return [
        Line(
            turn.start,
            turn.end,
            replace_control_characters(turn.speaker),
            join_words(w.word for w in words),
        )
        for turn, words in zip(call.turns, group_words_by_turn(call), strict=True)
    ]


def build_phrase_lines(
    call: CallResult,
    *,
    max_pause_seconds: Seconds = math.inf,
    max_seconds: Seconds = math.inf,
    max_characters: float = math.inf,
) -> list[Line]:
    """Return the words in order, split at each speaker change and wherever a limit is exceeded.

    Without a transcript, return a line for each turn.
    """
    if call.words is None:
        return build_turn_lines(call)
    phrases: list[list[Word]] = []
    character_count = 0
    for word in call.words:
        character_count += len(word.word) + 1
        if (
            not phrases
            or (last := phrases[-1][-1]).speaker != word.speaker
            or word.start - last.end > max_pause_seconds
            or word.end - phrases[-1][0].start > max_seconds
            or character_count > max_characters
            or (character_count > max_characters / 2 and last.word.endswith(SENTENCE_ENDS))
        ):
            phrases.append([])
            character_count = len(word.word)
        phrases[-1].append(word)
    return [
        Line(
            min(word.start for word in phrase),
            max(word.end for word in phrase),
            replace_control_characters(str(phrase[0].speaker)),
            join_words(word.word for word in phrase),
        )
        for phrase in phrases
    ]
