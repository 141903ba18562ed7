"""Finding sequences of digits and letters, however a recognizer has written them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from text_to_num import alpha2digit

from duologue.redaction.config import RedactionConfig
from duologue.redaction.tokens import Token, TokenSequence, split_tokens
from duologue.redaction.vocabulary import Vocabulary

_CURRENCY_SYMBOLS = frozenset("$€£¥%")
_YEAR = re.compile(r"(19|20)\d\d")
_MALFORMED_AMOUNT = re.compile(r"\d[.,]\d{4}")
_MAX_ACRONYM_LENGTH = 4
_ORDINAL = re.compile(r"first|second|third|\d(st|nd|rd|th)")


class TokenClass(Enum):
    NUMBER = auto()
    AMBIGUOUS_NUMBER = auto()
    REPEATER = auto()
    HOMOPHONE = auto()
    LETTER = auto()
    AMBIGUOUS_LETTER = auto()
    MONTH = auto()
    FILLER = auto()
    OTHER = auto()


_NUMERIC = (TokenClass.NUMBER, TokenClass.AMBIGUOUS_NUMBER)


class Reading(Enum):
    """What a run looks like without its context, from least to most sensitive."""

    PRICE = auto()
    MEASURE = auto()  # A time or a quantity, with its unit.
    NOT_A_NUMBER = auto()  # Such as "one" in "a new one", or "first".
    ORDINARY = auto()  # A short number, an amount, a year or a recent date.
    BIRTH_DATE = auto()
    SPELLING = auto()
    DIGITS = auto()


QUANTITIES = (Reading.PRICE, Reading.MEASURE)


class Run(NamedTuple):
    """Consecutive digits and letters, with any fillers between them."""

    token_indices: range
    digit_count: int
    reading: Reading


@lru_cache(maxsize=4096)
def _find_number_language(word: str) -> str | None:
    """Return the language in which `word` is a cardinal or an ordinal, if there is one."""
    for language in ("en", "es"):
        if alpha2digit(word, language, threshold=0)[:1].isdecimal():
            return language
    return None


def _is_ordinal(text: str) -> bool:
    """Return whether the token `text` is an ordinal that is never read as a digit."""
    return bool(_ORDINAL.fullmatch(text))


def classify_token(token: Token, vocabulary: Vocabulary) -> TokenClass:
    """Return the class of `token` regardless of its neighbors."""
    text = token.text
    if text in vocabulary.ambiguous_numbers:
        return TokenClass.AMBIGUOUS_NUMBER
    if text[0].isnumeric() or text in vocabulary.number_aliases or _find_number_language(text):
        return TokenClass.NUMBER
    if text in vocabulary.repeaters:
        return TokenClass.REPEATER
    if text in vocabulary.homophones:
        return TokenClass.HOMOPHONE
    if text in vocabulary.months:
        return TokenClass.MONTH
    if text in vocabulary.fillers:
        return TokenClass.FILLER
    is_latin = text.isascii() and text.isalpha()
    if text in vocabulary.ambiguous_letters or text in vocabulary.letter_words:
        return TokenClass.AMBIGUOUS_LETTER if len(text) == 1 else TokenClass.LETTER
    if is_latin and len(text) == 1:
        return TokenClass.LETTER
    if is_latin and token.is_uppercase and len(text) <= _MAX_ACRONYM_LENGTH:
        return TokenClass.AMBIGUOUS_LETTER
    return TokenClass.OTHER


def is_ordinary_word(text: str, vocabulary: Vocabulary) -> bool:
    """Return whether no token of the word `text` resembles a digit or a spelled letter."""
    classes = (TokenClass.OTHER, TokenClass.FILLER, TokenClass.AMBIGUOUS_LETTER)
    return all(
        classify_token(token, vocabulary) in classes or _is_ordinal(token.text)
        for token in split_tokens(text)
    )


def find_runs(
    sequence: TokenSequence, vocabulary: Vocabulary, config: RedactionConfig
) -> list[Run]:
    """Return the runs of `sequence` that contain a number or a letter."""
    classes = [classify_token(token, vocabulary) for token in sequence.tokens]
    for index, token in enumerate(sequence.tokens):
        is_capital = token.is_uppercase and len(token.text) == 1
        if classes[index] is not TokenClass.LETTER and not is_capital:
            continue
        aid = sequence.match_phrase(vocabulary.spelling_aids, index + 1)
        if aid and classes[aid[-1]] not in _NUMERIC:
            classes[index] = TokenClass.LETTER
            classes[aid.start : aid.stop] = [TokenClass.FILLER] * len(aid)
    for index in range(1, len(classes) - 1):
        if (
            classes[index - 1] in _NUMERIC
            and classes[index] is TokenClass.OTHER
            and classes[index + 1] in _NUMERIC
            and _is_misheard_digit(sequence, index, vocabulary, config)
        ):
            classes[index] = TokenClass.HOMOPHONE

    def build_run(indices: range) -> Run:
        return _RunReader(sequence, indices, classes, vocabulary, config).build_run()

    def has_value(indices: range) -> bool:
        return any(classes[index] in (*_NUMERIC, TokenClass.LETTER) for index in indices)

    runs: list[Run] = []
    for indices in filter(has_value, _split_runs(sequence, classes, vocabulary, config)):
        parts = [indices]
        if tail := _find_next_sentence(sequence, indices, classes, config):
            has_digit = any(
                classes[i] not in (TokenClass.FILLER, TokenClass.AMBIGUOUS_LETTER)
                and not _is_ordinal(sequence.tokens[i].text)
                for i in tail
            )
            if not has_digit or build_run(tail).reading in QUANTITIES:
                parts = [range(indices.start, tail.start), tail]
        runs += map(build_run, filter(has_value, parts))
    return _merge_price_series(runs, sequence, config)


def _merge_price_series(
    runs: Sequence[Run], sequence: TokenSequence, config: RedactionConfig
) -> list[Run]:
    """Read a long series of bare prices as digits: Whisper may prefix `$` to every group."""
    groups: list[list[Run]] = []
    for run in runs:
        symbol_index = run.token_indices.start - 1
        if (
            groups
            and groups[-1][-1].reading is run.reading is Reading.PRICE
            and groups[-1][-1].token_indices.stop == symbol_index
            and sequence.tokens[symbol_index].text in _CURRENCY_SYMBOLS
            and sequence.get_pause(symbol_index) <= config.max_group_pause_seconds
        ):
            groups[-1].append(run)
        else:
            groups.append([run])
    merged: list[Run] = []
    for group in groups:
        digit_count = sum(run.digit_count for run in group)
        if len(group) > 1 and digit_count > config.max_measure_digit_count:
            indices = range(group[0].token_indices.start, group[-1].token_indices.stop)
            merged.append(Run(indices, digit_count, Reading.DIGITS))
        else:
            merged += group
    return merged


def _is_doubtful(sequence: TokenSequence, index: int, config: RedactionConfig) -> bool:
    confidence = sequence.get_word(index).confidence
    return confidence is not None and confidence < config.min_confidence


def _is_misheard_digit(
    sequence: TokenSequence, index: int, vocabulary: Vocabulary, config: RedactionConfig
) -> bool:
    """Return whether a word between two numbers is doubtful, or lies among three single digits."""
    tokens = sequence.tokens
    if not (tokens[index].text.isascii() and tokens[index].text.isalpha()):
        return False
    neighbors = (*tokens[max(index - 2, 0) : index], *tokens[index + 1 : index + 3])
    groups = _list_digit_groups([token.text for token in neighbors], vocabulary)
    return _is_doubtful(sequence, index, config) or sum(len(group) == 1 for group in groups) >= 3


def _find_next_sentence(
    sequence: TokenSequence, indices: range, classes: Sequence[TokenClass], config: RedactionConfig
) -> range:
    """Return the tokens after a run's last pause if other words continue them, as in "I think".

    The range is empty for a date or a spelling, in which "first" and "I" are values.
    """
    max_pause = config.max_sentence_pause_seconds
    is_continued = indices.stop < len(sequence) and sequence.get_pause(indices.stop) <= max_pause
    if is_continued and all(
        classes[i] not in (TokenClass.MONTH, TokenClass.LETTER) for i in indices
    ):
        for index in reversed(indices[1:]):
            if sequence.get_pause(index) > max_pause:
                return range(index, indices.stop)
    return range(0)


def _split_runs(
    sequence: TokenSequence,
    classes: Sequence[TokenClass],
    vocabulary: Vocabulary,
    config: RedactionConfig,
) -> Iterator[range]:
    start = stop = index = 0
    while index < len(classes):
        token_class, unit = classes[index], range(0)
        if stop > start and classes[index - 1] in _NUMERIC:
            is_followed = index + 1 < len(classes) and classes[index + 1] in _NUMERIC
            if not (token_class is TokenClass.FILLER and is_followed):  # 个 also repeats a digit.
                unit = sequence.match_phrase(vocabulary.units, index)
        is_break = bool(unit) or token_class is TokenClass.OTHER
        if stop > start and (
            is_break
            or index - stop > config.max_filler_count
            or sequence.get_pause(index) > config.max_group_pause_seconds
        ):
            yield range(start, stop)
            start = stop
        if not is_break and token_class is not TokenClass.FILLER:
            start, stop = start if stop > start else index, index + 1
        index += len(unit) or 1
    if stop > start:
        yield range(start, stop)


def _list_digit_groups(texts: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    """Return the numbers that `texts` spell: `["forty", "five", "6"]` gives `["45", "6"]`."""

    def get_script(text: str) -> str | None:
        if text[0].isdecimal():
            return "digits"
        return "zh" if text[0].isnumeric() else _find_number_language(text)

    groups: list[str] = []
    aliases = [vocabulary.number_aliases.get(text, text) for text in texts]
    # Conjunctions are part of numbers such as "cuarenta y cinco" and "a hundred and six".
    conjunctions = {"and": "en", "y": "es"}
    for script, items in groupby(aliases, key=lambda t: conjunctions.get(t) or get_script(t)):
        if script == "digits":
            groups += items
        elif script == "zh":
            groups += _convert_chinese_numerals("".join(items))
        elif script:
            groups += re.findall(r"\d+", alpha2digit(" ".join(items), script, threshold=0))
    return groups


def _convert_chinese_numerals(text: str) -> list[str]:
    """Return a group for each digit, or one group of the right length for a cardinal."""
    values = [int(unicodedata.numeric(character)) for character in text]
    multipliers = [value for value in values if value >= 10]
    is_cardinal = (
        multipliers
        and len(values) <= 2 * len(multipliers) + 2
        and multipliers.count(10) <= 1 + (10_000 in values)
    )
    return (
        [str(max(multipliers))] if is_cardinal else [str(value) for value in values if value < 10]
    )


class _RunReader:
    """Counts the digits and letters of one run, and determines its `Reading`."""

    def __init__(
        self,
        sequence: TokenSequence,
        indices: range,
        classes: Sequence[TokenClass],
        vocabulary: Vocabulary,
        config: RedactionConfig,
    ) -> None:
        self._sequence, self._indices = sequence, indices
        self._vocabulary, self._config = vocabulary, config
        self._texts = [sequence.tokens[index].text for index in indices]
        self._classes = classes[indices.start : indices.stop]
        self._numeric_indices = [index for index in indices if classes[index] in _NUMERIC]
        self._groups = _list_digit_groups(self._texts, vocabulary)
        self._digits = re.sub(r"\D", "", "".join(self._groups))
        self._letter_count = self._classes.count(TokenClass.LETTER)
        self._repeat_count = sum(vocabulary.repeaters.get(text, 1) - 1 for text in self._texts)
        first, last = min(self._numeric_indices, default=0), max(self._numeric_indices, default=0)
        homophone_count = classes[first:last].count(TokenClass.HOMOPHONE)
        self._digit_count = len(self._digits) + homophone_count + self._repeat_count

    def build_run(self) -> Run:
        return Run(self._indices, self._digit_count, self._find_reading())

    def _find_reading(self) -> Reading:
        config, digit_count = self._config, self._digit_count
        is_misformatted = self._is_misformatted()
        if self._is_price() and not is_misformatted:
            return Reading.PRICE
        if self._is_measure():
            return Reading.MEASURE
        if self._is_spelling():
            return Reading.DIGITS if digit_count > config.max_date_digit_count else Reading.SPELLING
        if digit_count == 1 and not self._is_date() and any(map(_is_ordinal, self._texts)):
            return Reading.NOT_A_NUMBER
        if TokenClass.NUMBER not in self._classes and digit_count < config.min_digit_count:
            return Reading.NOT_A_NUMBER if self._letter_count < 2 else Reading.ORDINARY
        if self._is_date():
            return Reading.BIRTH_DATE if re.search(r"19\d\d", self._digits) else Reading.ORDINARY
        if self._is_year() or (self._is_amount() and not is_misformatted):
            return Reading.ORDINARY
        is_digit_by_digit = len(self._groups) + self._repeat_count >= config.min_digit_count - 1
        if digit_count > 1:
            digit_count += self._count_doubtful_neighbors()
        is_sensitive = digit_count >= config.min_digit_count or is_digit_by_digit
        return Reading.DIGITS if is_sensitive else Reading.ORDINARY

    def _count_doubtful_neighbors(self) -> int:
        """Count the tokens directly before and after the numbers that may be misheard digits."""
        sequence, config = self._sequence, self._config
        first, last = self._numeric_indices[0], self._numeric_indices[-1]
        return sum(
            0 <= index < len(sequence)
            and sequence.get_pause(pause_index) <= config.max_sentence_pause_seconds
            and _is_doubtful(sequence, index, config)
            for index, pause_index in ((first - 1, first), (last + 1, last + 1))
        )

    def _is_misformatted(self) -> bool:
        """Return whether digits may only have been formatted as an amount, as in `$7.8654`."""
        if self._digit_count < self._config.min_digit_count or not self._numeric_indices:
            return False
        words = [self._sequence.get_word(index).word for index in self._numeric_indices]
        return not self._has_suffix(self._vocabulary.currencies) and (
            any(_MALFORMED_AMOUNT.search(word) for word in words)
            or any(_is_doubtful(self._sequence, i, self._config) for i in self._numeric_indices)
        )

    def _count_formatted_groups(self) -> int:
        """Count the numbers with separators, such as `9:30` and `1,250.50`."""
        return sum(not group.isalnum() for group in self._groups)

    def _is_short(self) -> bool:
        max_digit_count = self._config.max_measure_digit_count + 2 * self._count_formatted_groups()
        return (
            0 < len(self._groups) <= self._config.max_measure_group_count
            and len(self._digits) <= max_digit_count
        )

    def _has_suffix(self, pattern: re.Pattern[str]) -> bool:
        index = self._numeric_indices[-1] + 1
        return bool(self._sequence.match_phrase(pattern, index)) and (
            self._digit_count < self._config.min_digit_count
            or self._sequence.get_pause(index) <= self._config.max_sentence_pause_seconds
        )

    def _is_price(self) -> bool:
        if not self._is_short():
            return False
        tokens, indices = self._sequence.tokens, self._indices
        # A symbol within another word belongs to that word's number, as in "4111. $25".
        has_symbol = any(
            tokens[index].text in _CURRENCY_SYMBOLS
            and (
                tokens[index].word_index == tokens[inner_index].word_index
                or not any(map(str.isdecimal, self._sequence.get_word(index).word))
            )
            for index, inner_index in (
                (indices.start - 1, indices.start),
                (indices.stop, indices[-1]),
            )
            if 0 <= index < len(tokens)
        )
        return has_symbol or self._has_suffix(self._vocabulary.currencies)

    def _is_measure(self) -> bool:
        if not self._is_short() or self._letter_count > 1:
            return False
        is_count = len(self._groups) == 1 and self._digit_count <= 2
        return self._has_suffix(self._vocabulary.units) or (
            is_count and _precedes_plural(self._sequence, self._indices, self._vocabulary)
        )

    def _is_spelling(self) -> bool:
        count = self._letter_count + sum(
            len(text)
            for text, item in zip(self._texts, self._classes, strict=True)
            if item is TokenClass.AMBIGUOUS_LETTER and (self._letter_count or len(text) > 1)
        )
        is_mixed = count > 0 and self._digit_count > 0
        is_long = count + self._digit_count >= self._config.min_digit_count
        return is_long and (is_mixed or self._letter_count > 1)

    def _is_date(self) -> bool:
        pairs = zip(self._texts, self._classes, strict=True)
        names = {text for text, item in pairs if item is TokenClass.MONTH}
        is_short = len(self._digits) <= self._config.max_date_digit_count
        return is_short and bool(names - {"号", "號"})  # Alone, these also mean "number".

    def _is_year(self) -> bool:
        prefixes, index = self._vocabulary.year_prefixes, self._indices.start - 1
        return bool(_YEAR.fullmatch(self._digits) and self._sequence.match_phrase(prefixes, index))

    def _is_amount(self) -> bool:
        """Return whether it has separators, is round, or is said as one number in words."""
        if not self._is_short():
            return False
        is_in_words = not any(text[0].isdecimal() for text in self._texts)
        is_cardinal = len(self._groups) == 1 and (is_in_words or self._digits.endswith("00"))
        # Whisper also puts separators into a sequence of digits.
        is_formatted = all(":" in group for group in self._groups) or (
            self._count_formatted_groups() == len(self._groups)
            and len(self._digits) <= self._config.max_amount_digit_count
        )
        return is_formatted or (is_cardinal and self._digits[0] != "0")


def _precedes_plural(sequence: TokenSequence, indices: range, vocabulary: Vocabulary) -> bool:
    """Return whether a run counts something, as in "nine calls"."""
    if indices.stop == len(sequence) or not sequence.get_word(indices[-1]).word[-1].isalnum():
        return False
    text = sequence.tokens[indices.stop].text
    is_common = any(text in words for words in vocabulary.common_words.values())
    return bool(re.fullmatch("[a-z]{3,}[^s']s", text)) and not is_common
