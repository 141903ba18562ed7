"""Offline clustering of a stream's recent speech, which corrects the beam search's lasting errors.

The search cannot split a speaker who has been a mixture of two for long, or merge two halves of
one, once the right hypothesis has left the beam.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from duologue.diarization.neural.assignment_features import Segment
from duologue.diarization.neural.clustering import compute_clusterings
from duologue.diarization.neural.embedding import segment_speech
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.online_embedding import EmbeddedSegment
from duologue.diarization.neural.resegmentation import resegment_speech
from duologue.diarization.neural.speaker_count import count_speakers


class Partition(NamedTuple):
    """Segments in order, with a cluster (by first appearance), a label and a length for each."""

    segments: list[Segment]
    clusters: np.ndarray
    labels: np.ndarray
    row_counts: np.ndarray


class SegmentHistory:
    """A bounded number of labeled segments, in which every label stays represented."""

    def __init__(self, model: NeuralModel, min_speakers: int, max_speakers: float) -> None:
        self._model, self._config = model, model.config.online
        self._min_speakers, self._max_speakers = min_speakers, max_speakers
        self._segments: list[EmbeddedSegment] = []
        self._labels: list[int] = []
        self._remaining_row_count = self._config.min_clustering_output_frames

    @property
    def is_clustering_due(self) -> bool:
        return self._remaining_row_count <= 0

    def append(self, segment: EmbeddedSegment, label: int) -> None:
        """Add `segment`. A full history drops the oldest segment of its most frequent label."""
        self._segments.append(segment)
        self._labels.append(label)
        self._remaining_row_count -= len(segment.frame_indexes)
        if len(self._labels) > self._config.max_history_segment_count:
            index = self._labels.index(Counter(self._labels).most_common(1)[0][0])
            del self._segments[index], self._labels[index]

    def cluster_segments(self, *, is_mono: bool) -> Partition:
        """Diarize the history with the offline stages, and schedule the next clustering."""
        model, config = self._model, self._model.config
        segments, frame_indexes, embeddings, envelopes = zip(*self._segments, strict=True)
        speech = segment_speech(
            np.concatenate(frame_indexes),
            np.concatenate(embeddings),
            np.concatenate(envelopes),
            model,
        )
        candidates = compute_clusterings(
            speech, model.pair_classifier, config.clustering, max(self._min_speakers, 1 + is_mono)
        )
        (count,) = count_speakers(
            [candidates],
            config.speaker_count,
            self._min_speakers,
            self._max_speakers,
            is_mono=is_mono,
        )
        result = resegment_speech(speech, candidates[count - 1].labels, config.resegmentation)
        row_counts = np.array(list(map(len, frame_indexes)))
        starts = row_counts.cumsum() - row_counts
        clusters = np.add.reduceat(result.posteriors, starts).argmax(axis=1).tolist()
        order = list(dict.fromkeys(clusters))
        self._remaining_row_count = int(self._config.clustering_fraction * row_counts.sum())
        clusters = np.array(list(map(order.index, clusters)))
        return Partition(list(segments), clusters, np.array(self._labels), row_counts)
