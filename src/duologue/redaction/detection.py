"""Finding sensitive words, and requests for them, in a call's text."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from duologue.core.text import join_words
from duologue.core.types import Seconds, Word
from duologue.redaction import kinds
from duologue.redaction.config import RedactionConfig
from duologue.redaction.numbers import Reading, Run, find_runs
from duologue.redaction.tokens import TokenSequence
from duologue.redaction.vocabulary import UserPatterns, Vocabulary

_DOT = r"(?:\.|dot|punto|[点點])"
_EMAIL = re.compile(
    rf"(?<!\S)(?:\S{{1,40}} (?:{_DOT}|underscore|dash|guion(?: bajo)?|\d+) ){{0,6}}"
    rf"(?:[a-z] ){{0,20}}\S{{1,40}} (?:\d+ ){{0,4}}"
    rf"(?:@ \S+|(?:at|arroba|艾特) (?:(?:\S+ ){{1,3}}?(?={_DOT} )|g ?mail|hotmail|yahoo|outlook))"
    rf"(?: ?{_DOT} \S+){{0,4}}"
)
# What duologue or a vendor has put in place of a value. The audio still contains the value.
_MASKED_WORD = re.compile(r"\[(\w*(?i:pii|pci|redacted|number|card|ssn|cvv)\w*)\]|[#*]{3}")
_KIND_BY_READING = {
    Reading.BIRTH_DATE: kinds.BIRTH_DATE,
    Reading.SPELLING: kinds.IDENTIFIER,
    Reading.DIGITS: kinds.NUMBER,
}


class Detection(NamedTuple):
    """Sensitive words, by their indices in the call."""

    word_indices: Sequence[int]
    kind: str


class Mention(NamedTuple):
    """A keyword such as "card number".

    Attributes:
        word_indices: The keyword's words, with a following copula.
        time: The end of those words or, for a request, of their sentence.
        is_request: The speaker asks someone else for the value.
        is_announcement: The speaker is about to say the value.
    """

    word_indices: Sequence[int]
    kind: str
    speaker: str | None
    time: Seconds
    is_request: bool
    is_announcement: bool


class _Candidate(NamedTuple):
    start: Seconds
    end: Seconds
    word_indices: Sequence[int]
    run: Run


def detect_sensitive_words(
    words: Sequence[Word],
    vocabulary: Vocabulary,
    user_patterns: UserPatterns,
    config: RedactionConfig,
) -> tuple[list[Detection], list[Mention]]:
    """Return the detections of every kind, and the keywords in order of time."""
    indices_by_speaker = defaultdict(list)
    for index, word in enumerate(words):
        indices_by_speaker[word.speaker].append(index)
    detections = list(_find_masked_words(words))
    mentions: list[Mention] = []
    candidates: list[_Candidate] = []
    for word_indices in indices_by_speaker.values():
        sequence = TokenSequence(words, word_indices)
        for keywords in (vocabulary.keywords, user_patterns.keywords):
            mentions += _find_mentions(sequence, keywords, vocabulary, config)
        candidates += (
            _build_candidate(sequence, r) for r in find_runs(sequence, vocabulary, config)
        )
        for indices in sequence.find_phrases(_EMAIL):
            detections.append(Detection(sequence.list_word_indices(indices), kinds.EMAIL))
        detections += _match_user_patterns(words, word_indices, user_patterns.patterns)
    if len(indices_by_speaker) > 1:  # Diarization may divide one number between speakers.
        price_indices = {
            index
            for item in candidates
            if item.run.reading is Reading.PRICE and item.run.digit_count < config.min_digit_count
            for index in item.word_indices
        }
        sequence = TokenSequence(words, (i for i in range(len(words)) if i not in price_indices))
        candidates += (
            _build_candidate(sequence, run)
            for run in find_runs(sequence, vocabulary, config)
            if run.reading is Reading.DIGITS and _is_one_number(sequence, run, config)
        )
    mentions.sort(key=lambda mention: words[mention.word_indices[0]].start)
    candidates.sort(key=lambda candidate: candidate.start)
    return detections + _classify_candidates(candidates, mentions, words, config), mentions


def _is_one_number(sequence: TokenSequence, run: Run, config: RedactionConfig) -> bool:
    """Return whether a run of several speakers is too long or too fluent to be an exchange."""
    pauses = map(sequence.get_pause, run.token_indices[1:])
    return run.digit_count >= config.min_shared_digit_count or (
        run.digit_count >= config.min_digit_count
        and all(0 <= pause <= config.max_sentence_pause_seconds for pause in pauses)
    )


def _build_candidate(sequence: TokenSequence, run: Run) -> _Candidate:
    word_indices = sequence.list_word_indices(run.token_indices)
    first, last = sequence.words[word_indices[0]], sequence.words[word_indices[-1]]
    return _Candidate(first.start, last.end, word_indices, run)


def _find_masked_words(words: Sequence[Word]) -> Iterator[Detection]:
    kind_by_marker = {kinds.format_marker(kind): kind for kind in kinds.KINDS}
    for index, word in enumerate(words):
        if word.word in kind_by_marker or _MASKED_WORD.search(word.word):
            yield Detection([index], kind_by_marker.get(word.word, kinds.NUMBER))


def _find_mentions(
    sequence: TokenSequence,
    keywords: Mapping[str, re.Pattern[str]],
    vocabulary: Vocabulary,
    config: RedactionConfig,
) -> Iterator[Mention]:
    for kind, pattern in keywords.items():
        for indices in sequence.find_phrases(pattern):
            sentence = sequence.find_sentence(
                indices, config.max_sentence_pause_seconds, config.max_sentence_length
            )
            last_word = sequence.get_word(sentence[-1])
            prefix = range(max(indices.start - 3, sentence.start), indices[-1])
            is_own = any(sequence.find_phrases(vocabulary.possessives, prefix))
            copula = sequence.match_phrase(vocabulary.copulas, indices.stop)
            # A sentence that is little more than the keyword, such as "And the expiry date", asks.
            is_request = not is_own and (
                last_word.word.endswith(("?", "？"))
                or any(sequence.find_phrases(vocabulary.requests, sentence))
                or (sentence.stop == indices.stop and len(sentence) <= len(indices) + 3)
            )
            indices = range(indices.start, copula.stop or indices.stop)
            word = last_word if is_request else sequence.get_word(indices[-1])
            is_announcement = bool(copula) and not is_request
            word_indices = sequence.list_word_indices(indices)
            yield Mention(word_indices, kind, word.speaker, word.end, is_request, is_announcement)


def _match_user_patterns(
    words: Sequence[Word], word_indices: Sequence[int], patterns: Mapping[str, re.Pattern[str]]
) -> Iterator[Detection]:
    if not patterns:
        return
    texts = [words[index].word for index in word_indices]
    text = join_words(texts)
    # Joining changes only whitespace and control characters, so other characters locate a word.
    visible_counts = list(accumulate((_is_visible(item) for item in text), initial=0))
    word_ends = list(accumulate(sum(map(_is_visible, item)) for item in texts))
    for kind, pattern in patterns.items():
        for match in pattern.finditer(text):
            start, end = visible_counts[match.start()], visible_counts[match.end()]
            if end > start:
                first, last = bisect_right(word_ends, start), bisect_left(word_ends, end)
                yield Detection(word_indices[first : last + 1], kind)


def _is_visible(character: str) -> bool:
    return character.isprintable() and not character.isspace()


def _classify_candidates(
    candidates: Sequence[_Candidate],
    mentions: Sequence[Mention],
    words: Sequence[Word],
    config: RedactionConfig,
) -> list[Detection]:
    """Return the runs that are sensitive by their form, a preceding keyword or their neighbors."""
    mention_starts = [words[mention.word_indices[0]].start for mention in mentions]
    keyword_indices = {index for mention in mentions for index in mention.word_indices}
    candidates = [
        candidate
        for candidate in candidates
        if candidate.run.reading in _KIND_BY_READING  # A run may share a word with its keyword.
        or not keyword_indices.issuperset(candidate.word_indices)
    ]
    labels: list[str | None] = []
    for candidate in candidates:
        reading, kind = candidate.run.reading, _KIND_BY_READING.get(candidate.run.reading)
        if position := bisect_right(mention_starts, candidate.start):
            mention = mentions[position - 1]
            follows_directly = 0 <= candidate.word_indices[0] - mention.word_indices[-1] <= 1
            if candidate.start - mention.time <= config.context_seconds and (
                kind
                or reading is Reading.ORDINARY
                or (reading is Reading.MEASURE and follows_directly and mention.is_announcement)
            ):
                kind = mention.kind
        is_long = candidate.run.digit_count >= config.min_card_digit_count
        if is_long and kind in kinds.KINDS and kind not in ("national_id", "account_number"):
            kind = kind and kinds.CARD_NUMBER
        labels.append(kind)

    # Further groups, corrections and echoes take the kind of the number that they are close to.
    for order in (range(len(candidates)), range(len(candidates) - 1, -1, -1)):
        anchor: int | None = None
        for index in order:
            candidate, is_unknown = candidates[index], labels[index] in (None, kinds.NUMBER)
            if (
                anchor is not None
                and is_unknown
                and (labels[index] or candidate.run.reading is Reading.ORDINARY)
            ):
                other = candidates[anchor]
                gap = max(candidate.start - other.end, other.start - candidate.end)
                if gap <= config.context_seconds:
                    labels[index] = labels[anchor]
            if labels[index]:
                anchor = index
    pairs = zip(candidates, labels, strict=True)
    # A keyword's last word may look like a part of the run, as 号 and 是 do.
    plain_indices = {i for i in keyword_indices if not any(map(str.isnumeric, words[i].word))}
    return [
        Detection(
            [i for i in item.word_indices if i not in plain_indices] or item.word_indices, kind
        )
        for item, kind in pairs
        if kind
    ]
