"""Lexical cues: phrases that indicate an agent, a customer or a recorded message."""

import math
import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.text import UNSPACED_CHARACTERS
from duologue.core.types import Word
from duologue.formats.text_file import read_text

CUE_WEIGHT = 3.0  # A phrase that only one role says.
HINT_WEIGHT = 1.0  # A phrase that one role says more often.
MAX_VARIANT_COUNT = 10_000  # Per cue, after expanding its alternatives.
INTRODUCTIONS = ("my name is {}", "this is {}", "{} speaking", "me llamo {}", "soy {}", "我是{}")

_TOKEN = re.compile(rf"(?=\w)[{UNSPACED_CHARACTERS}]|[^\W{UNSPACED_CHARACTERS}]+|\|")
_IGNORED_CHARACTERS = re.compile("['’\u0300-\u036f]")


class CueScores(NamedTuple):
    """The summed weights of the cues that one speaker says, by category."""

    agent: float = 0.0
    customer: float = 0.0
    recording: float = 0.0

    @property
    def role_score(self) -> float:
        """Positive for an agent, negative for a customer."""
        return self.agent - self.customer


class Cue(NamedTuple):
    """A field of `CueScores`, a weight, and the normalized variants of one phrase."""

    category: str
    weight: float
    variants: tuple[str, ...]


_CUE_LISTS = {
    category + suffix: (category, weight)
    for category in CueScores._fields
    for suffix, weight in (("", CUE_WEIGHT), ("_hints", HINT_WEIGHT))
}


def score_cues(
    words: Iterable[Word], extra_cues: Sequence[Cue] = (), agent_name: str | None = None
) -> dict[str, CueScores]:
    """Return the scores by speaker id. A cue counts once per speaker, however often it occurs.

    Args:
        words: Speaker-attributed words.
        extra_cues: The result of `read_cues`, used in addition to the shipped lists.
        agent_name: A self-introduction with this first name is an agent cue.
    """
    cues = [*_load_shipped_cues(), *extra_cues]
    if agent_name and (names := agent_name.replace(",", " ").split()):
        variants = (_normalize_text(template.format(names[0])) for template in INTRODUCTIONS)
        cues.append(Cue("agent", CUE_WEIGHT, tuple(variants)))
    words_by_speaker = defaultdict(list)
    for word in words:
        words_by_speaker[str(word.speaker)].append(word.word)
    scores = {}
    for speaker_id, speaker_words in words_by_speaker.items():
        text = _normalize_text(" ".join(speaker_words))
        vocabulary = set(text.split())
        totals: dict[str, float] = defaultdict(float)
        for cue in cues:
            if any(vocabulary.issuperset(v.split()) and v in text for v in cue.variants):
                totals[cue.category] += cue.weight
        scores[speaker_id] = CueScores(**totals)
    return scores


@cache
def _load_shipped_cues() -> list[Cue]:
    paths = sorted(Path(__file__).with_name("cue_lists").glob("*.toml"))
    return [cue for path in paths for cue in read_cues(path)]


def read_cues(path: StrPath) -> list[Cue]:
    """Read a TOML file of cue lists; raise `InputError` if it is malformed."""
    try:
        lists = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = 'write agent = ["a phrase", ...]'
        raise InputError(f"not TOML ({error})", path=path, hint=hint) from None
    cues = []
    for key, phrases in lists.items():
        if key.lower() not in _CUE_LISTS:
            hint = f"use {', '.join(_CUE_LISTS)}"
            raise InputError(f"there is no list {key!r}", path=path, hint=hint)
        if not isinstance(phrases, list) or not all(isinstance(p, str) for p in phrases):
            hint = f'write {key} = ["...", ...]'
            raise InputError(f"{key} is not a list of phrases", path=path, hint=hint)
        category, weight = _CUE_LISTS[key.lower()]
        cues += [Cue(category, weight, _expand_phrase(phrase, path)) for phrase in phrases]
    return cues


def _expand_phrase(phrase: str, path: StrPath) -> tuple[str, ...]:
    """Return the normalized variants of a phrase with alternatives, such as `how (can|may) I`."""
    alternatives = [
        [" ".join(alternative.split()) for alternative in _normalize_text(part).split("|")]
        for part in re.split("[()]", phrase)
    ]
    if math.prod(map(len, alternatives)) > MAX_VARIANT_COUNT:
        cause = f"{phrase[:40]!r} has over {MAX_VARIANT_COUNT} variants"
        raise InputError(cause, path=path, hint="split it")
    variants = (" ".join(filter(None, parts)) for parts in product(*alternatives))
    return tuple(f" {variant} " for variant in variants if variant)


def _normalize_text(text: str) -> str:
    """Return space-delimited tokens without case, accents or punctuation; Chinese by character."""
    stripped = _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return f" {' '.join(_TOKEN.findall(stripped))} "
