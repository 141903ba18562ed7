"""The words and phrases that the detectors know, and the user's own patterns."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import read_text
from duologue.redaction.tokens import normalize_text

_DIRECTORY = Path(__file__).with_name("vocabularies")

type _KindName = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*$")]
type _Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


@dataclass(frozen=True)
class Vocabulary:
    """The union of all languages' files, because callers mix languages.

    Sets hold single tokens. Patterns match the text of a `TokenSequence`.

    Attributes:
        language_names: By language code, the names that recognizers give the language.
        common_words: By language code, frequent words that identify it.
        ambiguous_numbers: Number words that are not a number on their own, such as "one".
        homophones: Words that recognizers write for a digit, such as "for".
        fillers: Words that do not end a number.
        months: Month names, and Chinese date characters.
        letter_words: Names of letters.
        ambiguous_letters: Letters that are also words.
        number_aliases: Spellings that text2num lacks, each with one that it knows.
        repeaters: Words such as "double", with the number of times that they give a digit.
        currencies: Words that make the preceding number a price or a percentage.
        units: Words that make it a time or a quantity.
        year_prefixes: Words that make the following number a year.
        spelling_aids: What follows a letter to disambiguate it, such as "as in boy".
        requests: Phrases that ask for something.
        possessives: First-person possessives. A keyword after one is not a request.
        copulas: Words that introduce the value after a keyword.
        delays: Phrases with which a caller postpones the answer.
        keywords: By kind, the phrases that name it.
    """

    language_names: Mapping[str, frozenset[str]]
    common_words: Mapping[str, frozenset[str]]
    ambiguous_numbers: frozenset[str]
    homophones: frozenset[str]
    fillers: frozenset[str]
    months: frozenset[str]
    letter_words: frozenset[str]
    ambiguous_letters: frozenset[str]
    number_aliases: Mapping[str, str]
    repeaters: Mapping[str, int]
    currencies: re.Pattern[str]
    units: re.Pattern[str]
    year_prefixes: re.Pattern[str]
    spelling_aids: re.Pattern[str]
    requests: re.Pattern[str]
    possessives: re.Pattern[str]
    copulas: re.Pattern[str]
    delays: re.Pattern[str]
    keywords: Mapping[str, re.Pattern[str]]


@dataclass(frozen=True)
class UserPatterns:
    """The content of a `redact_patterns` file.

    Attributes:
        patterns: By kind, a regular expression to search for in each speaker's text.
        keywords: By kind, the phrases that announce or request it.
    """

    patterns: Mapping[str, re.Pattern[str]]
    keywords: Mapping[str, re.Pattern[str]]


class _PatternFile(msgspec.Struct, forbid_unknown_fields=True):
    patterns: dict[_KindName, _Text] = {}
    keywords: dict[_KindName, Annotated[list[_Text], msgspec.Meta(min_length=1)]] = {}


def _compile_phrases(phrases: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches any of the regular expressions `phrases`, as whole tokens."""
    return re.compile(rf"(?<![a-z'])(?:{'|'.join(phrases)})(?![a-z'])")


@cache
def load_vocabulary() -> Vocabulary:
    """Return the built-in vocabulary."""
    paths = sorted(_DIRECTORY.glob("*.toml"))
    files = {path.stem: tomllib.loads(path.read_text("utf-8")) for path in paths}

    def merge_words(field: str) -> frozenset[str]:
        return frozenset(word for file in files.values() for word in file.get(field, "").split())

    def merge_phrases(field: str) -> re.Pattern[str]:
        return _compile_phrases(phrase for file in files.values() for phrase in file.get(field, ()))

    def merge_tables[T](field: str) -> dict[str, T]:
        return {key: value for file in files.values() for key, value in file.get(field, {}).items()}

    return Vocabulary(
        language_names={code: frozenset(file["language_names"]) for code, file in files.items()},
        common_words={
            code: frozenset(file["common_words"].split()) for code, file in files.items()
        },
        ambiguous_numbers=merge_words("ambiguous_numbers"),
        homophones=merge_words("homophones"),
        fillers=merge_words("fillers"),
        months=merge_words("months"),
        letter_words=merge_words("letter_words"),
        ambiguous_letters=merge_words("ambiguous_letters"),
        number_aliases=merge_tables("number_aliases"),
        repeaters=merge_tables("repeaters"),
        currencies=merge_phrases("currencies"),
        units=merge_phrases("units"),
        year_prefixes=merge_phrases("year_prefixes"),
        spelling_aids=merge_phrases("spelling_aids"),
        requests=merge_phrases("requests"),
        possessives=merge_phrases("possessives"),
        copulas=merge_phrases("copulas"),
        delays=merge_phrases("delays"),
        keywords={
            kind: _compile_phrases(p for file in files.values() for p in file["keywords"][kind])
            for kind in files["en"]["keywords"]
        },
    )


def read_user_patterns(path: StrPath) -> UserPatterns:
    """Read a TOML file with the tables `patterns` and `keywords`.

    Raises:
        InputError: The file is unreadable, or has an invalid key, value or regular expression.
    """
    text = read_text(path)
    try:
        file = msgspec.convert(tomllib.loads(text), _PatternFile)
        patterns = {kind: re.compile(item, re.IGNORECASE) for kind, item in file.patterns.items()}
    except (ValueError, re.PatternError, RecursionError) as error:
        raise InputError(
            f"not a file of redaction patterns ({error})",
            path=path,
            hint="""write lines such as order_id = 'ORD-\\d+' under [patterns], """
            """or member_id = ["membership code"] under [keywords]""",
        ) from None
    keywords = {
        kind: _compile_phrases(re.escape(normalize_text(phrase)) for phrase in phrases)
        for kind, phrases in file.keywords.items()
    }
    return UserPatterns(patterns, keywords)
