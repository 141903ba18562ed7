"""Text normalization: case, GLM rules, alternations, tags, punctuation and characters."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.glm import Glm
from duologue.formats.text_file import MAX_NESTING_DEPTH
from duologue.scoring.wer import rewriting
from duologue.scoring.wer.tokens import NULL_TOKEN, Alternation, Item, Text, create_token

NIST_FORMATS = ("trn", "stm", "ctm")  # Only these have tags, and `@` outside braces.
# Private-use characters stand for literal braces and backslashes while markup is parsed.
_LITERAL_OPEN, _LITERAL_CLOSE, _LITERAL_BACKSLASH = "\U0010fffc", "\U0010fffd", "\U0010fffb"
_TAG_CHARACTERS = frozenset("@;*\\")
_BRACE = re.compile("([{}])")
_ALTERNATION_HINT = "write alternations as { a / b c / @ }, and a literal brace as \\{ or \\}"


def fold_unicode_case(text: str) -> str:
    """Return `text` case-folded, in NFC."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def compose_unicode(text: str) -> str:
    """Return `text` in NFC."""
    return unicodedata.normalize("NFC", text)


class NormalizationConfig(NamedTuple):
    """The options of `score_words` that change the texts.

    Attributes:
        fold_case: Applied to words and IDs.
        split_characters: Splits a word into characters; None scores whole words.
        sclite_escapes: As in sclite, `\\@` is the null word and no backslash is literal.
    """

    fold_case: Callable[[str], str] = fold_unicode_case
    optional_words: bool = False
    fragments: bool = False
    split_characters: Callable[[str], Iterable[str]] | None = None
    keep_ascii: bool = False
    drop_hyphens: bool = False
    remove_punctuation: bool = False
    split_hyphens: bool = False
    glm: Glm | None = None
    sclite_escapes: bool = False


class TextNormalizer(dict[str, tuple[str, ...]]):
    """Normalizes the texts of one file format. As a mapping, it caches each word's tokens.

    Args:
        config: The normalization to apply.
        format_name: Selects NIST's tags and the GLM rules that apply.
        literal_braces: Braces in the input are characters, as in a recognizer's output.
    """

    def __init__(
        self, config: NormalizationConfig, format_name: str, *, literal_braces: bool = False
    ) -> None:
        self.config = config
        self._has_tags, self._literal_braces = format_name in NIST_FORMATS, literal_braces
        self.rewriters: list[Callable[[str], str]] = []
        if config.glm:
            self.rewriters.append(rewriting.GlmRewriter(config.glm, format_name))
        if config.split_hyphens:
            self.rewriters.append(rewriting.split_hyphens)
        if self.rewriters:
            self.rewriters.append(rewriting.distribute_parentheses)
        self._markup_characters = (
            "{}" * (not literal_braces)
            + "".join(_TAG_CHARACTERS) * self._has_tags
            + "(" * config.optional_words
            + "-" * config.fragments
        )
        self._changes_plain_text = bool(
            self.rewriters or config.split_characters or config.remove_punctuation
        )

    def is_plain(self, text: str) -> bool:
        """Return whether case folding is all the normalization that `text` needs."""
        return not self._changes_plain_text and not any(
            map(text.__contains__, self._markup_characters)
        )

    def normalize_texts(
        self, texts: Sequence[str], path: StrPath, line_numbers: Iterable[int]
    ) -> list[Text]:
        """Return the normalized `texts`.

        Raises:
            InputError: An alternation is malformed; `path` and `line_numbers` locate it.
        """
        if self.is_plain("".join(texts)):
            return list(map(self.config.fold_case, texts))
        normalized = []
        for text, line_number in zip(texts, line_numbers, strict=False):
            try:
                normalized.append(self.normalize_text(text))
            except InputError as error:
                raise InputError(
                    error.cause, path=path, line=line_number, hint=error.hint
                ) from None
        return normalized

    def normalize_text(self, text: str) -> Text:
        """Return one normalized text; see `normalize_texts`."""
        if self.is_plain(text):
            return self.config.fold_case(text)
        text = self.config.fold_case(self.rewrite_text(text))
        has_braces = "{" in text or "}" in text
        return self._tokenize_items(parse_alternations(text) if has_braces else text.split())

    def rewrite_text(self, text: str) -> str:
        """Return `text` after the GLM and hyphen splitting, with only alternations in braces."""
        if "{" in text or "}" in text:
            prefix = "" if self._literal_braces else "\\"
            text = text.replace(prefix + "{", _LITERAL_OPEN).replace(prefix + "}", _LITERAL_CLOSE)
        for rewriter in self.rewriters:
            text = rewriter(text)
        return text

    def _tokenize_items(self, items: Iterable[Item], is_branch: bool = False) -> list[Item]:
        tokens: list[Item] = []
        keeps_words = not self.config.split_characters
        for item in items:
            if type(item) is str and keeps_words and item.isalnum():
                tokens.append(item)
            elif isinstance(item, str):
                tokens += (NULL_TOKEN,) if is_branch and item == "@" else self[item]
            else:
                branches = item if keeps_words else self._reorder_branches(item)
                tokens.append(Alternation([self._tokenize_items(b, True) for b in branches]))
        return tokens

    def _reorder_branches(self, alternation: Alternation) -> list[list[Item]]:
        """Return the branches in sclite's tie-breaking order for character alignment.

        sclite moves a branch to the end when it splits the branch's last word into characters.
        It splits one-word branches first, then the longer ones in reverse order.
        """
        unsplit: list[list[Item]] = []
        one_word, multiword = unsplit.copy(), unsplit.copy()
        for branch in alternation:
            last = branch[-1] if branch else NULL_TOKEN
            is_unsplit = isinstance(last, Alternation) or self[last] == (last,)
            (unsplit if is_unsplit else one_word if len(branch) == 1 else multiword).append(branch)
        return unsplit + one_word + multiword[::-1]

    def __missing__(self, raw_word: str) -> tuple[str, ...]:
        if raw_word.isalnum() and not self.config.split_characters:
            return self.setdefault(raw_word, (raw_word,))
        config, word, tags = self.config, raw_word, ""
        if not word.isascii():
            word = word.replace(_LITERAL_OPEN, "{").replace(_LITERAL_CLOSE, "}")
        if self._has_tags and not _TAG_CHARACTERS.isdisjoint(word):
            if config.sclite_escapes:
                word, tags = split_tags(word)
            else:
                word, tags = split_tags(word.replace("\\\\", _LITERAL_BACKSLASH))
                word = word.replace(_LITERAL_BACKSLASH, "\\")
            if word == "@" and (config.sclite_escapes or not raw_word.startswith("\\")):
                return (NULL_TOKEN,)
        is_optional = config.optional_words and len(word) > 1 and word[0] + word[-1] == "()"
        parts = [word[1:-1] if is_optional else word]
        if config.remove_punctuation:
            parts = _remove_punctuation(parts[0], config.fragments)
        if config.split_characters:
            parts, tags = [c for part in parts for c in _split_characters(part, config)], ""
        tokens = []
        for part in parts:
            # sclite ignores the hyphen of `(-ab)`.
            has_hyphen = part.endswith("-") or (part.startswith("-") and not is_optional)
            is_fragment = config.fragments and has_hyphen and not config.split_characters
            token = f"({part})" if is_optional else part
            if is_optional or is_fragment or tags:
                token = create_token(
                    token, is_optional=is_optional, is_fragment=is_fragment, tags=tags
                )
            tokens.append(token)
        self[raw_word] = tuple(tokens)
        return self[raw_word]


type NormalizerPair = tuple[TextNormalizer, TextNormalizer]  # reference, hypothesis


def parse_alternations(text: str) -> list[Item]:
    """Return the words and alternations of `text`. Outside braces, a slash is part of a word.

    Raises:
        InputError: Braces are unbalanced or nested deeper than MAX_NESTING_DEPTH.
    """
    items: list[Item] = []
    stack: list[Alternation] = []
    for part in _BRACE.split(text):
        if part == "}":
            if not stack:
                raise InputError("a } with no {", hint=_ALTERNATION_HINT)
            stack.pop()
        elif part == "{":
            if len(stack) == MAX_NESTING_DEPTH:
                cause = f"alternations nest over {MAX_NESTING_DEPTH} deep"
                raise InputError(cause, hint="flatten them")
            (stack[-1][-1] if stack else items).append(alternation := Alternation([[]]))
            stack.append(alternation)
        elif stack:
            current_branch, *new_branches = map(str.split, part.split("/"))
            stack[-1][-1] += current_branch
            stack[-1] += new_branches  # type: ignore[arg-type]
        else:
            items += part.split()
    if stack:
        raise InputError("a { with no }", hint=_ALTERNATION_HINT)
    return items


def split_tags(word: str) -> tuple[str, str]:
    """Split sclite's `word;tag;tag`, where `\\;` is a semicolon and a final `*` is dropped."""
    tags = ""
    if ";" in word or "\\" in word:
        word, *rest = (part.replace("\\", "") for part in re.split(r"(?<!\\);", word))
        tags = "".join(";" + tag.replace(";", "\\;") for tag in [*rest, ""][:2]) if rest else ""
    return word[:-1] if len(word) > 1 and word[-1] == "*" else word, tags


def _remove_punctuation(word: str, keep_fragments: bool) -> list[str]:
    """Split at dashes and slashes. Pronounced punctuation is kept: don't, 3.5, 5%, R&D."""
    if word.isalnum():
        return [word]
    characters = []
    for index, c in enumerate(word := word.replace("\u2019", "'")):
        neighbors = word[index - 1] + word[index + 1] if 0 < index < len(word) - 1 else ""
        if (
            not unicodedata.category(c).startswith("P")
            or c in "%&#@"
            or (c == "'" and neighbors.isalnum())
            or (c in ".:" and neighbors.isdigit())
            or (c == "-" and keep_fragments and not neighbors and word.strip("-"))
        ):
            characters.append(c)
        elif c in "/\u2026" or unicodedata.category(c) == "Pd":
            characters.append(" ")
    return "".join(characters).split()


def _split_characters(word: str, config: NormalizationConfig) -> list[str]:
    assert config.split_characters
    if config.drop_hyphens and len(word) > 1:
        word = word.replace("-", "")
    characters: list[str] = []
    for character in config.split_characters(word):
        if config.keep_ascii and characters and (characters[-1] + character).isascii():
            characters[-1] += character
        else:
            characters.append(character)
    return characters
