"""The common prefix and suffix that sclite's alignment of texts with markup is certain to match.

Trimming plain words keeps the cost, but can change how a tie is broken. There is no tie if the
innermost trimmed word matches no later word: a path that avoids that match costs at least 4 more.
"""

from collections.abc import Iterable, Sequence

from duologue.scoring.wer.tokens import Alternation, Item, Token, get_spelling, is_plain

MAX_TRIED_WORDS = 4


def count_common_ends(reference: Sequence[Item], hypothesis: Sequence[Item]) -> tuple[int, int]:
    """Return the lengths of that prefix and of that suffix, which do not overlap."""
    prefix_length = _count_common_words(reference, hypothesis)
    suffix_length = _count_common_words(
        reference[prefix_length:][::-1], hypothesis[prefix_length:][::-1]
    )
    return prefix_length, suffix_length


def _count_common_words(reference: Sequence[Item], hypothesis: Sequence[Item]) -> int:
    words = []
    for pair in zip(reference, hypothesis, strict=False):
        if pair[0] != pair[1] or not is_plain(pair):
            break
        words.append(str(pair[0]))
    # Only the last few words are tried, which keeps the time linear in the length of the texts.
    for length in range(len(words), max(len(words) - MAX_TRIED_WORDS, 0), -1):
        word = words[length - 1]
        if not _may_match(word, reference[length:]) and not _may_match(word, hypothesis[length:]):
            return length
    return 0


def _may_match(word: str, items: Iterable[Item]) -> bool:
    """Return False only if the plain `word` matches no word of `items`."""
    for item in items:
        if isinstance(item, Alternation):
            if any(_may_match(word, branch) for branch in item):
                return True
        elif isinstance(item, Token) and item.is_fragment:
            if "-" in word or get_spelling(item).strip("-") in word:
                return True
        elif word == item or (type(item) is not str and word == get_spelling(item)):
            return True
    return False
