"""Search queries: their syntax, their FTS5 expression, and their hits in one call."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from duologue.core.errors import UsageError
from duologue.core.text import SENTENCE_ENDS, join_words
from duologue.core.types import Seconds
from duologue.review.phrases import (
    MAX_PHRASE_PAUSE_SECONDS,
    ROLES,
    Phrase,
    SpokenWord,
    build_role_texts,
)
from duologue.review.summary import CallSummary

MAX_QUERY_LENGTH = 500
MIN_PREFIX_LENGTH = 3  # A shorter prefix merges a large part of the index.
MAX_CONTEXT_WORDS = 20

_QUERY_ITEM = re.compile(r"""["“”][^"“”]*["“”]\*?|[^\s"“”]+""")


class Hit(NamedTuple):
    """An occurrence of a phrase. `text` is its sentence, and `text[span[0]:span[1]]` the match."""

    recording: str
    start: Seconds
    end: Seconds
    speaker: str | None
    role: str | None
    text: str
    span: tuple[int, int]


class Query(NamedTuple):
    """Matches a call that has a phrase of each of `groups`, said by `role` if that is set."""

    groups: list[list[Phrase]]
    role: str | None

    @classmethod
    def parse(cls, text: str, role: str | None = None) -> Self:
        """Parse phrases joined by `AND` and `OR`; `OR` binds tighter. Quotes delimit a phrase.

        Raises:
            UsageError: `text` is too long, is empty or has a short prefix; `role` is unknown.
        """
        if len(text) > MAX_QUERY_LENGTH:
            raise UsageError(f"the query exceeds {MAX_QUERY_LENGTH} characters", hint="shorten it")
        if role not in (None, *ROLES):
            raise UsageError(f"the role {role!r} is unknown", hint="use agent or customer")
        items = _QUERY_ITEM.findall(text)
        groups: list[list[str]] = []
        operator: str | None = "AND"
        for index, item in enumerate(items):
            is_quoted = item[0] in '"“”'
            if item in ("AND", "OR") and 0 < index < len(items) - 1:
                operator = item
                continue
            if operator == "OR":
                groups[-1].append(item)
            elif operator or is_quoted:
                groups.append([item])
            else:
                groups[-1][-1] += f" {item}"
            operator = "AND" if is_quoted else None
        phrases = [[Phrase(part.rstrip('"“”')) for part in group] for group in groups]
        valid_groups = [kept for group in phrases if (kept := [p for p in group if p.tokens])]
        if not valid_groups:
            raise UsageError("the query has no letter or digit", hint="give a word or a phrase")
        prefixes = (p.tokens[-1] for group in valid_groups for p in group if p.is_prefix)
        if any(prefix.isascii() and len(prefix) < MIN_PREFIX_LENGTH for prefix in prefixes):
            cause = f"`*` must follow at least {MIN_PREFIX_LENGTH} characters of a word"
            raise UsageError(cause, hint="give more of the word")
        return cls(valid_groups, role)

    def format_expression(self) -> str:
        """Return the FTS5 expression. Tokens have no quotes, so none is parsed as an operator."""
        groups = (
            " OR ".join(f'"{" ".join(p.tokens)}"{"*" * p.is_prefix}' for p in group)
            for group in self.groups
        )
        expression = " AND ".join(f"({group})" for group in groups)
        return f"{self.role} : ({expression})" if self.role else expression

    def find_hits(self, call: CallSummary, limit: int | None = None) -> tuple[list[Hit], int]:
        """Return the first `limit` hits in `call` in time order, and the count of all hits."""
        texts = build_role_texts(call.words, call.speaker_roles)
        roles = [self.role] if self.role else ROLES
        group_matches = [
            {m for phrase in group for role in roles for m in phrase.find_matches(texts[role])}
            for group in self.groups
        ]
        matches = set().union(*group_matches) if all(group_matches) else set()
        ordered = sorted(matches, key=lambda match: (call.words[match[0]].start, match))
        return [_build_hit(call, *match) for match in ordered[:limit]], len(ordered)


def _collect_context(words: Sequence[SpokenWord], index: int, step: int) -> list[str]:
    """Return the same speaker's words from `index` to the sentence's edge, in direction `step`."""
    context: list[str] = []
    nearest = words[index]
    limit = min(max(index + step * 2 * MAX_CONTEXT_WORDS, -1), len(words))
    for word in (words[position] for position in range(index + step, limit, step)):
        if word.speaker != nearest.speaker:
            continue
        earlier, later = (nearest, word)[::step]
        is_paused = later.start - earlier.end > MAX_PHRASE_PAUSE_SECONDS / 2
        if is_paused or earlier.word.endswith(SENTENCE_ENDS) or len(context) == MAX_CONTEXT_WORDS:
            break
        context.append(word.word)
        nearest = word
    return context[::step]


def _build_hit(call: CallSummary, first: int, last: int) -> Hit:
    words, speaker = call.words, call.words[first].speaker
    matched = [word.word for word in words[first : last + 1] if word.speaker == speaker]
    through_match = [*_collect_context(words, first, -1), *matched]
    text = join_words([*through_match, *_collect_context(words, last, 1)])
    match_end = len(join_words(through_match))
    span = match_end - len(join_words(matched)), match_end
    role = call.speaker_roles.get(speaker)
    return Hit(call.name, words[first].start, words[last].end, speaker, role, text, span)
