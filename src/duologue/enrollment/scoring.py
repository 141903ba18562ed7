"""Comparison of voiceprints, with the thresholds that the model file implies."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from duologue.core.errors import InputError
from duologue.core.types import Seconds
from duologue.diarization.neural.model import NeuralModel
from duologue.enrollment.voices_file import EnrollmentSample
from duologue.features.mel import Floats
from duologue.features.vectors import normalize_length

FALSE_ACCEPT_RATE = 0.005  # Per impostor, against the whole gallery.
MAX_DURATION_SECONDS: Seconds = 30.0  # More speech does not change the threshold.
_TYPICAL_SECONDS: Seconds = 15.0
# The fractions of impostor pairs above `match_threshold`, `mismatch_threshold`, and the score from
# which an enrolled voice counts as similar to a speaker.
_MATCH_RATE, _MISMATCH_RATE, _SIMILAR_RATE = 0.02, 0.15, 0.1
_UNCALIBRATED_MISMATCH_THRESHOLD = 0.3
_PREFIX = "identification_"


class VoiceprintPlda(NamedTuple):
    """A two-covariance PLDA. Its score is an affine function of the log likelihood ratio.

    The score is scaled like a cosine: on average 0 for a random pair, and 1 for identical vectors.

    Attributes:
        mean: Subtracted from a voiceprint, shape (dim,).
        projection: Diagonalizes the covariances within and between speakers, shape (dim, dim).
        bias_weights: The weights of a projected vector's squares in its bias, shape (dim,). The
            bias is subtracted from its scores.
        mean_bias: Subtracted from each bias.
    """

    mean: np.ndarray
    projection: np.ndarray
    bias_weights: np.ndarray
    mean_bias: np.ndarray

    def center(self, voiceprints: Floats) -> Floats:
        """Return `voiceprints` without the mean, at unit length."""
        return normalize_length(voiceprints - self.mean)

    def compute_scores(self, left: Floats, right: Floats) -> Floats:
        """Return the score of each pair of centered vectors, in the shape of `left @ right.T`."""
        left, right = left @ self.projection, right @ self.projection
        biases = (np.square(x) @ self.bias_weights - self.mean_bias for x in (left, right))
        return left @ right.T - np.add.outer(*biases)


class ImpostorTail(NamedTuple):
    """The upper tail of an impostor's score, for a standard normal `z` and `seconds` of speech.

    It follows `tanh(offset + deviation * z + duration_weight / sqrt(seconds))`.
    """

    offset: float
    deviation: float
    duration_weight: float

    def compute_score(self, rate: float, seconds: Seconds = _TYPICAL_SECONDS) -> float:
        """Return the score exceeded by the fraction `rate` of impostors who speak `seconds`."""
        duration_term = self.duration_weight / math.sqrt(min(seconds, MAX_DURATION_SECONDS))
        return math.tanh(self.offset - self.deviation * NormalDist().inv_cdf(rate) + duration_term)


def encode_back_end(plda: VoiceprintPlda, tail: ImpostorTail) -> dict[str, np.ndarray]:
    """Return the arrays that a model file stores for `plda` and `tail`."""
    values = plda._asdict() | {"tail": tail}
    return {_PREFIX + name: np.asarray(value, np.float32) for name, value in values.items()}


def _decode_back_end(arrays: Mapping[str, np.ndarray]) -> tuple[VoiceprintPlda, ImpostorTail]:
    try:
        dim = arrays[_PREFIX + "mean"].size
        shapes = zip(VoiceprintPlda._fields, [dim, (dim, dim), dim, ()], strict=True)
        plda = VoiceprintPlda(*(arrays[_PREFIX + name].reshape(shape) for name, shape in shapes))
        return plda, ImpostorTail(*arrays[_PREFIX + "tail"].reshape(3).tolist())
    except (KeyError, ValueError) as error:
        cause = "the model's identification arrays are damaged"
        raise InputError(cause, hint="copy the model again, or train a new one") from error


class VoiceScorer:
    """Scoring of one model's voiceprints. A format 1 model has a cosine and fixed thresholds.

    Attributes:
        match_threshold: Recordings of two speakers rarely score above it.
        mismatch_threshold: Recordings of one speaker rarely score below it.
    """

    def __init__(self, model: NeuralModel) -> None:
        self._model = model
        self._plda: VoiceprintPlda | None = None
        self._tail: ImpostorTail | None = None
        if model.identification:
            self._plda, self._tail = _decode_back_end(model.identification)
            self.match_threshold = self._tail.compute_score(_MATCH_RATE)
            self.mismatch_threshold = self._tail.compute_score(_MISMATCH_RATE)
        else:
            self.mismatch_threshold = _UNCALIBRATED_MISMATCH_THRESHOLD
            threshold = model.get_identification_threshold(1)
            self.match_threshold = (self.mismatch_threshold + threshold) / 2

    def center(self, voiceprints: Floats) -> Floats:
        """Return `voiceprints` in the space of centroids; the last axis is the dimension."""
        return self._plda.center(voiceprints) if self._plda else voiceprints

    def compute_scores(self, voiceprint: Floats, centroids: Floats) -> Floats:
        """Return the score of `voiceprint` with one centroid, or with each row of `centroids`."""
        if self._plda:
            return self._plda.compute_scores(self.center(voiceprint), centroids)
        return centroids @ voiceprint

    def compute_centroid(self, samples: Sequence[EnrollmentSample]) -> Floats:
        """Return the mean of one speaker's centered `samples`.

        A sample's weight saturates with its duration, since sessions differ more than sentences.
        """
        seconds = np.array([sample.seconds for sample in samples], np.float32)
        voiceprints = self.center(np.array([sample.voiceprint for sample in samples]))
        return normalize_length(seconds / (seconds + _TYPICAL_SECONDS) @ voiceprints)

    def compute_threshold(self, gallery_scores: Floats, seconds: Seconds) -> float:
        """Return the score from which a speaker is identified, at `FALSE_ACCEPT_RATE`.

        An impostor's best score grows with the number of enrolled voices of the same population.
        That number is estimated from how many of them resemble the speaker.

        Args:
            gallery_scores: The speaker's score with each enrolled voice.
            seconds: The duration of the speaker's speech.
        """
        if not self._tail:
            return self._model.get_identification_threshold(len(gallery_scores))
        similar_score = self._tail.compute_score(_SIMILAR_RATE, seconds)
        similar_count = max(int((gallery_scores > similar_score).sum()), 1)
        gallery_size = min(similar_count / _SIMILAR_RATE, len(gallery_scores))
        return self._tail.compute_score(FALSE_ACCEPT_RATE / gallery_size, seconds)
