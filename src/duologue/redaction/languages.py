"""Checking that a transcript is in a language whose numbers the detectors know."""

import re
from collections import Counter

from duologue.core.errors import InputError, Option
from duologue.redaction.config import RedactionConfig
from duologue.redaction.numbers import TokenClass, classify_token
from duologue.redaction.tokens import normalize_text, split_tokens
from duologue.redaction.vocabulary import Vocabulary
from duologue.transcripts.types import Transcript

_KANA = re.compile("[\u3040-\u30ff]")


def validate_language(
    transcript: Transcript,
    default_language: str | None,
    path: str,
    vocabulary: Vocabulary,
    config: RedactionConfig,
) -> None:
    """Raise InputError for `path` unless `transcript` is in a supported language.

    A transcript that does not state its language has `default_language`, or else the language of
    its common words.
    """
    supported = "English, Mandarin and Spanish"
    if language := transcript.language or default_language:
        name = normalize_text(language).partition(" ")[0]  # Without the region of `en-US`.
        if not any(name in names for names in vocabulary.language_names.values()):
            raise InputError(
                f"is in the language {language[:20]!r}, and only {supported} can be redacted",
                path=path,
                hint=t"if it was detected wrongly, transcribe it with {Option('language')}",
            )
        return
    tokens = [token for word in transcript.words for token in split_tokens(word.word)]
    texts = [
        token.text
        for token in tokens
        if token.text.isalpha() and classify_token(token, vocabulary) is not TokenClass.NUMBER
    ]
    counts = Counter(texts)
    common_count = max(
        sum(counts[word] for word in item) for item in vocabulary.common_words.values()
    )
    if common_count < config.min_common_word_fraction * len(texts) or _KANA.search("".join(counts)):
        raise InputError(
            f"does not state its language, and its words are not those of {supported}",
            path=path,
            hint=t"if it is in one of them, state that with {Option('language')}",
        )
