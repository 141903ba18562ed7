"""`score_words`: word error rate with NIST's counts, and speaker-attributed error rates."""

import math
import re
from typing import TypedDict, TypeGuard

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import Seconds
from duologue.formats.glm import read_glm
from duologue.formats.trn import get_speaker_id
from duologue.scoring.wer.id_pairing import index_by_id, validate_ids
from duologue.scoring.wer.line_pairing import score_lines
from duologue.scoring.wer.normalization import (
    NormalizationConfig,
    NormalizerPair,
    compose_unicode,
    fold_unicode_case,
)
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.sources import Corpus, TextFormat, WordSource, load_corpora
from duologue.scoring.wer.utterance_score import score_utterances

DEFAULT_COLLAR: Seconds = 5.0  # The value that MeetEval recommends for tcpWER.
MIN_PUNCTUATION_DENSITY = 0.002  # marks per character
# `u. s.` and `mr.` are how unpunctuated references spell abbreviations.
_PUNCTUATION_PATTERN = r"[,?!](?!\d)|\.(?<=\w\w\w\.)(?!\w)|[，。？！]"
_SPECIAL_CHARACTER = re.compile(r"[^\w' ]")
_DEFAULT_CONFIG = NormalizationConfig()


class WordOptions(TypedDict, total=False):
    """The keyword arguments of `score_words`."""

    format: TextFormat | None
    normalize: bool
    case_sensitive: bool
    optional_words: bool
    fragments: bool
    characters: bool
    keep_ascii: bool
    drop_hyphens: bool
    split_hyphens: bool
    glm: StrPath | None
    whole_recordings: bool
    collar: Seconds


def score_words(
    reference: WordSource,
    hypothesis: WordSource,
    *,
    format: TextFormat | None = None,
    normalize: bool = False,
    case_sensitive: bool = False,
    optional_words: bool = False,
    fragments: bool = False,
    characters: bool = False,
    keep_ascii: bool = False,
    drop_hyphens: bool = False,
    split_hyphens: bool = False,
    glm: StrPath | None = None,
    whole_recordings: bool = False,
    collar: Seconds = DEFAULT_COLLAR,
) -> WordScore:
    """Compute the WER and, if both sides have speakers, cpWER, tcpWER and WDER.

    Args:
        reference: A path to a file or directory, a `Call`, a text, a list of texts, or a mapping
            from ID to text. A string is a path if it is spelled like one, such as `ref.trn` or
            `./ref`; a `Path` is always a path and a list is always text.
        hypothesis: As `reference`.
        format: The format of both sides' files; by default inferred from name and content.
        normalize: Remove punctuation.
        case_sensitive: Do not fold case.
        optional_words: A word in parentheses may be skipped.
        fragments: `ab-` matches words that start with `ab`, and `-ab` words that end with it.
        characters: Align characters instead of words.
        keep_ascii: With `characters`, do not split ASCII runs.
        drop_hyphens: With `characters`, delete hyphens first.
        split_hyphens: Split words at inner hyphens.
        glm: A file of NIST rewrite rules to apply to both sides.
        whole_recordings: Align a CTM hypothesis by recording instead of by segment.
        collar: For tcpWER, the maximum distance in seconds between paired words.

    Raises:
        InputError: An input is unreadable or malformed, or the two sides cannot be paired.
        UsageError: An argument is invalid or contradicts another.
    """
    if (keep_ascii or drop_hyphens) and not characters:
        raise UsageError(
            t"{Option('keep_ascii')} and {Option('drop_hyphens')} apply to characters",
            hint=t"add {Option('characters')}",
        )
    if glm is not None and case_sensitive:
        hint = t"omit {Option('case_sensitive')} or {Option('glm')}"
        raise UsageError("a GLM converts text to upper case", hint=hint)
    if not 0 <= collar < math.inf:
        raise UsageError(t"{Option('collar')} is {collar}", hint="give seconds, 0 or more")
    config = NormalizationConfig(
        fold_case=compose_unicode if case_sensitive else fold_unicode_case,
        optional_words=optional_words,
        fragments=fragments,
        split_characters=list if characters else None,
        keep_ascii=keep_ascii,
        drop_hyphens=drop_hyphens,
        remove_punctuation=normalize,
        split_hyphens=split_hyphens,
        glm=None if glm is None else read_glm(glm),
    )
    is_default = config == _DEFAULT_CONFIG and format is None
    if is_default and _is_sentence(reference) and _is_sentence(hypothesis):
        # For one short pair, loading and checking the inputs would take longer than aligning them.
        texts = fold_unicode_case(reference), fold_unicode_case(hypothesis)
        return score_utterances([("1", "", *texts, None)])
    references, hypotheses = load_corpora(reference, hypothesis, format)
    if not normalize:
        _check_punctuation(references, hypotheses)
    normalizers = references.create_normalizer(config), hypotheses.create_normalizer(config)
    if references.format == hypotheses.format == "lines":
        return score_lines(references, hypotheses, normalizers)
    if not references.is_timed and not hypotheses.is_timed:
        return _score_by_id(references, hypotheses, normalizers)
    from duologue.scoring.wer.timed_score import score_timed_corpora  # Most runs do not need it.

    return score_timed_corpora(references, hypotheses, config, collar, whole_recordings)


def _is_sentence(source: object) -> TypeGuard[str]:
    """Return whether `source` is several words, with no sign of a path, markup or punctuation."""
    return type(source) is str and " " in source and not _SPECIAL_CHARACTER.search(source)


def _check_punctuation(references: Corpus, hypotheses: Corpus) -> None:
    """Warn if only one side is punctuated."""
    densities = []
    for corpus in references, hypotheses:
        if not (sample := corpus.sample_text()).strip():
            return
        densities.append(len(re.findall(_PUNCTUATION_PATTERN, sample)) / len(sample))
    if max(densities) > max(MIN_PUNCTUATION_DENSITY, 10 * min(densities)):
        warn(
            "only this side is punctuated, which counts as errors",
            code="punctuation_mismatch",
            path=(references if densities[0] > densities[1] else hypotheses).name,
            hint=t"use {Option('normalize')}",
        )


def _score_by_id(references: Corpus, hypotheses: Corpus, normalizers: NormalizerPair) -> WordScore:
    for corpus in references, hypotheses:
        if corpus.lines:
            hint = t"add ids, or give the format of both with {Option('format')}"
            raise InputError("plain lines, but the other side has ids", path=corpus.name, hint=hint)
    reference_normalizer, hypothesis_normalizer = normalizers
    reference_texts = index_by_id(references.utterances, reference_normalizer, references.name)
    hypothesis_texts = index_by_id(hypotheses.utterances, hypothesis_normalizer, hypotheses.name)
    validate_ids(reference_texts, hypothesis_texts, hypotheses.name)
    utterances = [
        (key, get_speaker_id(key), text, hypothesis_texts.get(key, ""), None)
        for key, text in reference_texts.items()
    ]
    return score_utterances(utterances)
