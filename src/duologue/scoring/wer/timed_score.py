"""Scoring words when a side has times: by segment, by chunk or by whole recording."""

from collections import Counter

from duologue.core.types import Seconds
from duologue.scoring.wer import time_pairing
from duologue.scoring.wer.aligner import align_utterances
from duologue.scoring.wer.alignment import Alignment, compute_nce
from duologue.scoring.wer.id_pairing import validate_ids
from duologue.scoring.wer.normalization import NormalizationConfig, NormalizerPair
from duologue.scoring.wer.recordings import RecordingText, pair_recordings, split_by_segment
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.sources import Corpus
from duologue.scoring.wer.speaker_errors import count_speaker_errors


def score_timed_corpora(
    references: Corpus,
    hypotheses: Corpus,
    config: NormalizationConfig,
    collar: Seconds,
    whole_recordings: bool,
) -> WordScore:
    """Score two corpora of which one or both have times; the options are those of `score_words`.

    Raises:
        InputError: Markup is malformed, or the two sides cannot be paired.
    """
    normalizers = references.create_normalizer(config), hypotheses.create_normalizer(config)
    if hypotheses.format == "ctm" and references.format in ("stm", "ctm") and not whole_recordings:
        score = _score_by_time(references, hypotheses, normalizers)
    else:
        score = _score_by_recording(references, hypotheses, normalizers, collar)
    if "ctm" in (references.format, hypotheses.format):
        labeled = references.convert_labeled_ctm(), hypotheses.convert_labeled_ctm()
        if all(corpus.has_speakers for corpus in labeled):
            normalizers = labeled[0].create_normalizer(config), labeled[1].create_normalizer(config)
            score.recordings = _score_by_recording(*labeled, normalizers, collar).recordings
    return score


def _score_by_time(
    references: Corpus, hypotheses: Corpus, normalizers: NormalizerPair
) -> WordScore:
    reference_normalizer, hypothesis_normalizer = normalizers
    channels, _ = time_pairing.normalize_channels(hypotheses.channels, hypothesis_normalizer)
    if references.format == "stm":
        paths = references.name, hypotheses.name
        utterances = time_pairing.pair_with_segments(
            references.segments, channels, normalizers, paths
        )
    else:
        reference, _ = time_pairing.normalize_channels(references.channels, reference_normalizer)
        utterances = time_pairing.pair_with_ctm(reference, channels, normalizers, hypotheses.name)
    alignments = align_utterances(utterances)
    has_confidences = time_pairing.has_confidences(channels, hypotheses.name)
    return WordScore(alignments, nce=compute_nce(alignments) if has_confidences else None)


def _score_by_recording(
    references: Corpus, hypotheses: Corpus, normalizers: NormalizerPair, collar: Seconds
) -> WordScore:
    reference_texts, hypothesis_texts = pair_recordings(references, hypotheses, normalizers)
    validate_ids(reference_texts, hypothesis_texts, hypotheses.name)
    utterances: list[Alignment] = []
    segment_counts: Counter[str] = Counter()
    recordings = {}
    for name, reference in reference_texts.items():
        hypothesis = hypothesis_texts.get(name, RecordingText())
        (alignment,) = align_utterances([(name, "", reference.text, hypothesis.text, None)])
        utterances += split_by_segment(alignment, reference, segment_counts)
        if references.has_speakers and hypotheses.has_speakers:
            recordings[name] = count_speaker_errors(alignment, reference, hypothesis, collar)
    return WordScore(utterances, recordings=recordings)
