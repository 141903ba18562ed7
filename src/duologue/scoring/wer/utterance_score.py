"""Scoring paired utterances."""

from collections.abc import Sequence

from duologue.scoring.wer.aligner import align_utterances
from duologue.scoring.wer.alignment import Utterance
from duologue.scoring.wer.plain_alignment import MAX_UNBANDED_WORDS
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.tokens import Text, is_plain


def score_utterances(utterances: Sequence[Utterance]) -> WordScore:
    """Return the score of `utterances`. The alignment of long plain ones is deferred.

    Raises:
        InputError: An utterance exceeds a size limit.
    """
    long_indices = [
        index
        for index, (_, _, reference, hypothesis, _) in enumerate(utterances)
        if len(reference) > MAX_UNBANDED_WORDS
        and _is_long_and_plain(reference)
        and _is_long_and_plain(hypothesis)
        and reference != hypothesis
    ]
    if not long_indices:
        return WordScore(align_utterances(utterances))
    from duologue.scoring.wer.long_counts import LongWordScore  # loads RapidFuzz

    return LongWordScore(utterances, long_indices)


def _is_long_and_plain(text: Text) -> bool:
    approximate_length = text.count(" ") if isinstance(text, str) else len(text)
    return approximate_length > MAX_UNBANDED_WORDS and is_plain(text)
