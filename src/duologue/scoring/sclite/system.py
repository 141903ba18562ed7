"""One system's alignments, made from sclite's inputs by sclite's rules."""

import time
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from duologue.core.diagnostics import warn
from duologue.core.errors import UsageError
from duologue.formats.ctm import CtmChannels, read_ctm
from duologue.formats.stm import LabelDefinition, read_stm
from duologue.formats.text_file import RAW_BYTES_ENCODING, read_text
from duologue.formats.trn import get_speaker_id, parse_trn
from duologue.scoring.messages import format_id_list
from duologue.scoring.sclite.encodings import Encoding, convert_to_raw_bytes
from duologue.scoring.wer.aligner import align_utterances
from duologue.scoring.wer.alignment import HYPOTHESIS_EDITS, REFERENCE_EDITS, Alignment, Utterance
from duologue.scoring.wer.id_pairing import find_missing_ids, index_by_id
from duologue.scoring.wer.normalization import NormalizationConfig, TextNormalizer
from duologue.scoring.wer.time_pairing import (
    has_confidences,
    normalize_channels,
    pair_with_ctm,
    pair_with_segments,
)

ID_TYPES = ("rm", "swb", "spu_id", "wsj", "atis", "sp")


class InputFile(NamedTuple):
    """The arguments of `-r` or `-h`."""

    path: str
    format: str = "trn"
    title: str = ""


class ScliteConfig(NamedTuple):
    """sclite's flags: -i, -e, -s, -D, -F, -c with its two words, -T and -m."""

    id_type: str = ""
    encoding: Encoding = Encoding()
    case_sensitive: bool = False
    optional_words: bool = False
    fragments: bool = False
    characters: bool = False
    keep_ascii: bool = False
    drop_hyphens: bool = False
    by_time: bool = False
    trim_reference: bool = False
    trim_hypothesis: bool = False


class ScoredSystem(NamedTuple):
    """One aligned hypothesis. `word_attributes` has SGML's r_t1+t2, h_t1+t2, r_conf or h_conf."""

    title: str
    reference: str
    hypothesis: str
    date: str
    config: ScliteConfig
    alignments: Sequence[Alignment]
    definitions: Sequence[LabelDefinition] = ()
    word_attributes: Sequence[str] = ()


def score_system(reference: InputFile, hypothesis: InputFile, config: ScliteConfig) -> ScoredSystem:
    """Read and align both files.

    Raises:
        InputError: A file is unreadable or malformed.
        UsageError: The formats do not match each other or `config`.
    """
    normalization = NormalizationConfig(
        fold_case=str if config.case_sensitive else config.encoding.convert_to_lower,
        optional_words=config.optional_words,
        fragments=config.fragments,
        split_characters=config.encoding.split_characters if config.characters else None,
        keep_ascii=config.keep_ascii,
        drop_hyphens=config.drop_hyphens,
        sclite_escapes=True,
    )
    normalizers = (
        TextNormalizer(normalization, reference.format),
        TextNormalizer(normalization, hypothesis.format),
    )
    formats = reference.format, hypothesis.format
    if formats not in (("trn", "trn"), ("stm", "ctm"), ("ctm", "ctm")):
        raise UsageError(
            f"cannot score {formats[1]} against {formats[0]}",
            hint="give trn and trn, stm and ctm, or ctm and ctm",
        )
    if config.by_time and formats[0] != "ctm":
        raise UsageError("-T needs times on both sides", hint="give ctm and ctm")
    if (config.trim_reference or config.trim_hypothesis) and formats[0] != "stm":
        raise UsageError("-m trims by segment times", hint="give stm and ctm")
    definitions: list[LabelDefinition] = []
    word_attributes = []
    if formats[0] == "trn":
        utterances = _pair_by_id(reference.path, hypothesis.path, normalizers[0], config.id_type)
    else:
        # NIST's saved reports of ctm against ctm keep words that are out of order by 0.4 s.
        order_tolerance = 0.5 if formats[0] == "ctm" else 0.0
        hypothesis_channels = _read_sorted_ctm(hypothesis.path, normalizers[1], order_tolerance)
        word_attributes = ["h_t1+t2"] + ["h_conf"] * has_confidences(
            hypothesis_channels, hypothesis.path
        )
        if formats[0] == "stm":
            segments, definitions = read_stm(reference.path, RAW_BYTES_ENCODING)
            trims = {name: getattr(config, name) for name in ("trim_reference", "trim_hypothesis")}
            paths = reference.path, hypothesis.path
            utterances = pair_with_segments(
                segments, hypothesis_channels, normalizers, paths, **trims
            )
        else:
            reference_channels = _read_sorted_ctm(reference.path, normalizers[0], order_tolerance)
            word_attributes[1:1] = ["r_conf"] * has_confidences(reference_channels, reference.path)
            word_attributes.insert(0, "r_t1+t2")
            utterances = pair_with_ctm(
                reference_channels, hypothesis_channels, normalizers, hypothesis.path
            )
    alignments = align_utterances(utterances, by_time=config.by_time)
    if formats[0] == "ctm":
        alignments = list(map(_sort_gaps_by_time, alignments))
    return ScoredSystem(
        convert_to_raw_bytes(hypothesis.title or hypothesis.path),
        convert_to_raw_bytes(reference.path),
        convert_to_raw_bytes(hypothesis.path),
        time.ctime(),
        config,
        alignments,
        [*dict.fromkeys(definitions)],
        word_attributes,
    )


def _pair_by_id(
    reference: str, hypothesis: str, normalizer: TextNormalizer, id_type: str
) -> list[Utterance]:
    if not id_type:
        raise UsageError("trn input needs an id type", hint=f"give -i {'|'.join(ID_TYPES)}")
    references, hypotheses = (
        index_by_id(parse_trn(read_text(path, RAW_BYTES_ENCODING), path), normalizer, path)
        for path in (reference, hypothesis)
    )
    if missing_ids := find_missing_ids(references, hypotheses, hypothesis):
        cause = f"no hypothesis for {format_id_list(missing_ids)}"
        warn(cause, code="missing_hypothesis", path=hypothesis, hint="left out, as sclite does")
    if id_type in ("wsj", "atis", "sp"):
        speakers = [f"({name})" if id_type == "sp" else name[:3] for name in hypotheses]
    else:
        speakers = list(map(get_speaker_id, hypotheses))
        if invalid_ids := [name for name in hypotheses if "-" not in name and "_" not in name]:
            cause = f"no - or _ ends the speaker in {format_id_list(invalid_ids)}"
            warn(cause, code="id_without_speaker", path=hypothesis, hint="the id is the speaker")
    return [
        (name, speaker, references[name], text, None)
        for (name, text), speaker in zip(hypotheses.items(), speakers, strict=True)
    ]


def _read_sorted_ctm(path: str, normalizer: TextNormalizer, order_tolerance: float) -> CtmChannels:
    channels, unsorted = normalize_channels(
        read_ctm(path, RAW_BYTES_ENCODING), normalizer, order_tolerance
    )
    if unsorted:
        cause = f"the words of {format_id_list(unsorted)} were not in time order, and were sorted"
        warn(cause, code="unsorted_ctm", path=path)
    return channels


def _sort_gaps_by_time(alignment: Alignment) -> Alignment:
    """With times on both sides, sclite sorts each run of insertions and deletions."""
    ordered = []
    for is_gap, steps in groupby(alignment.steps(), lambda step: step[0] in "DI"):
        run = list(steps)
        if is_gap:
            run.sort(key=lambda step: getattr(step[1] or step[2], "start", 0))
        ordered += run
    return alignment._replace(
        edits="".join(edit for edit, _, _ in ordered),
        reference=[
            reference_word for edit, reference_word, _ in ordered if edit in REFERENCE_EDITS
        ],
        hypothesis=[
            hypothesis_word for edit, _, hypothesis_word in ordered if edit in HYPOTHESIS_EDITS
        ],
    )
