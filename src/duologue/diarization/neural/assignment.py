"""The model and the steps of the beam search that assigns a stream's segments to speakers.

A small network scores the assignment of a segment to each known speaker and to a new one. A
hypothesis's score is the sum over its assignments, without normalization per step: a conditional
random field, which `training.online_calibration` fits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from duologue.diarization.neural.assignment_features import FEATURE_COUNT, compute_statistics
from duologue.diarization.neural.classifier import Classifier
from duologue.features.mel import Floats

_RESERVED_SPEAKER_COUNT_OFFSETS = np.array([[-1], [0], [1]])
_RESERVED_CANDIDATE_COUNT = 2


@dataclass(frozen=True, eq=False)
class AssignmentModel:
    """The trained parameters of the beam search.

    Attributes:
        embedding_whitening: Whitens the variation within a speaker of a call, shape (dim, dim).
        envelope_whitening: The same for spectral envelopes, shape (bin_count, bin_count).
        classifier: Scores the result of `compute_assignment_features`.
    """

    embedding_whitening: Floats
    envelope_whitening: Floats
    classifier: Classifier

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_arrays`; raises KeyError or ValueError for invalid arrays."""
        return cls(
            arrays["online_embedding_whitening"],
            arrays["online_envelope_whitening"],
            Classifier.from_arrays(arrays, "online", FEATURE_COUNT),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model file stores."""
        return {
            "online_embedding_whitening": self.embedding_whitening,
            "online_envelope_whitening": self.envelope_whitening,
            **self.classifier.to_arrays("online"),
        }

    def compute_statistics(
        self, embeddings: Floats, envelopes: Floats, bounds: np.ndarray
    ) -> Floats:
        """Return each segment's statistics; `bounds` are the rows between them, from 0."""
        return compute_statistics(
            embeddings @ self.embedding_whitening,
            envelopes @ self.envelope_whitening,
            envelopes.sum(axis=1) / envelopes.shape[1],
            bounds,
        )


def find_segment_starts(frame_indexes: np.ndarray, max_length: int, max_pause: int) -> np.ndarray:
    """Return the rows that follow a pause of over `max_pause` frames, or a full segment."""
    rows = np.arange(len(frame_indexes))
    interval_starts = np.zeros_like(rows)
    interval_starts[1:] = rows[1:] * (frame_indexes[1:] - frame_indexes[:-1] > max_pause + 1)
    return ((rows - np.maximum.accumulate(interval_starts)) % max_length == 0).nonzero()[0]


def select_candidates(scores: np.ndarray, speaker_counts: np.ndarray, count: int) -> np.ndarray:
    """Return the indexes of the best `count` candidates along the last axis, the best first.

    The two best of each speaker count near the best one's take precedence, so that the search can
    still merge or split speakers when the evidence arrives late. A count of 0 is not reserved.
    """
    batch = () if scores.ndim == 1 else (np.arange(len(scores))[:, None],)
    order = (-scores).argsort()
    counts = speaker_counts[*batch, order]
    is_near = counts[..., None, :] == counts[..., :1, None] + _RESERVED_SPEAKER_COUNT_OFFSETS
    is_reserved = (is_near & (is_near.cumsum(axis=-1) <= _RESERVED_CANDIDATE_COUNT)).any(axis=-2)
    return order[*batch, (~is_reserved | (counts == 0)).argsort(kind="stable")[..., :count]]
