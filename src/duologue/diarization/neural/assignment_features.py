"""Statistics of segments and speakers, and the features of assigning a segment to a speaker.

No feature depends on the scale of the embeddings. All arrays may have leading batch axes, which
the shapes below omit.
"""

from typing import NamedTuple, Self

import numpy as np

from duologue.diarization.neural.embedding import ENVELOPE_LEVEL_UNIT
from duologue.features.mel import Floats
from duologue.features.vectors import compute_norms

FEATURE_COUNT = 42
# A row of statistics is a sum over segments: of their embeddings, of their spectral envelopes, and
# of these scalars. An energy is the squared norm of one segment's sum.
_ROWS, _SEGMENTS, _SQUARED_ROWS, _NORMS, _ENERGY, _ENVELOPE_ENERGY, _LEVEL = range(-7, 0)
_MAX_SPEAKER_OUTPUT_FRAMES = 400  # Older speech decays, so a long call resembles a short one.
_MAX_PAUSE_OUTPUT_FRAMES = 40
_MAX_ABSENCE_OUTPUT_FRAMES = 400
_MAX_TURN_COUNT = 6
_MIN_SHARED_ENERGY_FRACTION = 0.4


class Segment(NamedTuple):
    """Consecutive speech: its row of statistics, and its interval in output frames."""

    statistics: Floats
    start_frame: np.ndarray
    end_frame: np.ndarray


class Beam(NamedTuple):
    """Hypotheses about the segments so far. Each fills its speaker slots from index 0.

    Attributes:
        statistics: Shape (hypothesis_count, slot_count, statistic_count).
        end_frames: The end of each speaker's last segment, shape (hypothesis_count, slot_count).
        turn_counts: Each speaker's turns, of the same shape.
        last_segment: The newest segment.
    """

    statistics: Floats
    end_frames: np.ndarray
    turn_counts: np.ndarray
    last_segment: Segment

    @classmethod
    def from_segment(cls, segment: Segment, slot_count: int) -> Self:
        """Return the only hypothesis about a first segment."""
        is_first = np.arange(slot_count)[None] == 0
        statistics = segment.statistics[..., None, None, :] * is_first[..., None]
        end_frames = segment.end_frame[..., None, None] * is_first
        return cls(statistics, end_frames, np.sign(end_frames), segment)

    @property
    def is_known(self) -> np.ndarray:
        """Whether each slot has a speaker, shape (hypothesis_count, slot_count)."""
        return self.turn_counts > 0

    @property
    def row_counts(self) -> Floats:
        """Each speaker's output frames after decay, shape (hypothesis_count, slot_count)."""
        return self.statistics[..., _ROWS]

    def count_candidate_speakers(self) -> np.ndarray:
        """Return the speaker count after assigning to each slot; 0 past the first empty slot."""
        is_known = self.is_known
        counts = is_known.sum(axis=-1, keepdims=True)
        return (counts + ~is_known) * (np.arange(is_known.shape[-1]) <= counts)

    def add_slot(self) -> Self:
        """Return the hypotheses, which have no batch axes, with one more empty slot."""
        return type(self)(
            np.pad(self.statistics, [(0, 0), (0, 1), (0, 0)]),
            np.pad(self.end_frames, [(0, 0), (0, 1)]),
            np.pad(self.turn_counts, [(0, 0), (0, 1)]),
            self.last_segment,
        )

    def find_inactive_slots(self, max_row_count: int, min_absence: int) -> np.ndarray:
        """Return which speakers have had little speech and none lately, in output frames."""
        is_absent = self.end_frames <= self.last_segment.end_frame - min_absence
        return is_absent & self.is_known & (self.row_counts <= max_row_count)

    def remove_speakers(self, is_removed: np.ndarray, order: np.ndarray) -> Self:
        """Empty the slots `is_removed`, and then permute each hypothesis's slots by `order`."""
        index = np.arange(len(order))[:, None], order
        return type(self)(
            (self.statistics * ~is_removed[..., None])[index],
            (self.end_frames * ~is_removed)[index],
            (self.turn_counts * ~is_removed)[index],
            self.last_segment,
        )

    def assign_segment(
        self, segment: Segment, parents: tuple[np.ndarray, ...], slots: np.ndarray
    ) -> Self:
        """Return the hypotheses at the NumPy index `parents`, with `segment` added to `slots`."""
        statistics, end_frames = self.statistics[parents], self.end_frames[parents]
        index = (*parents[:-1], np.arange(slots.shape[-1]), slots)
        sums = statistics[index] + segment.statistics[..., None, :]
        statistics[index] = sums * np.minimum(
            _MAX_SPEAKER_OUTPUT_FRAMES / sums[..., _ROWS, None], 1
        )
        turn_counts = self.turn_counts[parents]
        turn_counts[index] += end_frames[index] < self.last_segment.end_frame[..., None]
        end_frames[index] = segment.end_frame[..., None]
        return type(self)(statistics, end_frames, turn_counts, segment)


def compute_statistics(
    embeddings: Floats, envelopes: Floats, levels: Floats, bounds: np.ndarray
) -> Floats:
    """Return a row of statistics for each segment.

    Args:
        embeddings: Whitened, a row per output frame.
        envelopes: Whitened, a row per output frame.
        levels: The mean of each frame's envelope before whitening.
        bounds: The first row of each segment, and then the row count.
    """
    starts, row_counts, dim = bounds[:-1], bounds[1:] - bounds[:-1], embeddings.shape[1]
    statistics = np.zeros((len(starts), dim + envelopes.shape[1] - _ROWS), np.float32)
    sums = np.add.reduceat(embeddings, starts, out=statistics[:, :dim])
    envelope_sums = np.add.reduceat(envelopes, starts, out=statistics[:, dim:_ROWS])
    statistics[:, _ROWS] = row_counts
    statistics[:, _SEGMENTS] = 1
    statistics[:, _SQUARED_ROWS] = row_counts**2
    statistics[:, _NORMS] = np.add.reduceat(compute_norms(embeddings), starts)
    statistics[:, _ENERGY] = np.vecdot(sums, sums)
    statistics[:, _ENVELOPE_ENERGY] = np.vecdot(envelope_sums, envelope_sums) / row_counts
    statistics[:, _LEVEL] = np.maximum.reduceat(levels, starts) * row_counts
    return statistics


def _stack_features(features: list[np.ndarray], out: Floats) -> Floats:
    """Broadcast each of `features` into a column of `out`."""
    for index, values in enumerate(features):
        out[..., index] = values
    return out


def _describe_segment(segment: Segment, last: Segment, is_mono: np.ndarray, dim: int) -> Floats:
    """Return 8 features that no hypothesis affects, the constant 1 first."""
    current, previous = segment.statistics.T, last.statistics.T
    pause = np.minimum(segment.start_frame - last.end_frame, _MAX_PAUSE_OUTPUT_FRAMES)
    product = np.vecdot(segment.statistics[..., :dim], last.statistics[..., :dim])
    features = [
        current[_SEGMENTS],
        is_mono,
        np.log(current[_ROWS]),
        np.sqrt(current[_ENERGY]) / (current[_NORMS] + 1e-9),
        np.log1p(pause),
        pause == 0,
        np.log(previous[_ROWS]),
        product / np.sqrt(current[_ENERGY] * previous[_ENERGY] + 1e-18),
    ]
    return np.array(features, np.float32).T


def _describe_fit(segment: Floats, speakers: Floats, dim: int) -> Floats:
    """Return 10 features of a segment's fit to each speaker, the cosine similarity first."""
    scalars = speakers[..., _ROWS:] + np.float32(1e-6)
    rows, squared_rows = scalars[..., _ROWS], scalars[..., _SQUARED_ROWS]
    means = speakers[..., dim:] / rows[..., None]
    segment_means = segment[..., dim:] / segment[..., _ROWS, None]
    sums = speakers[..., :dim]
    energy = np.vecdot(sums, sums) + 1e-9
    projection = np.vecdot(sums, segment[..., :dim]) / np.sqrt(segment[..., _ENERGY] + 1e-9)
    # The mean similarity of two of the speaker's segments, shrunk toward 0.4 while they are few.
    consistency = ((energy / scalars[..., _ENERGY] - 1) * squared_rows + 40) / (
        rows**2 - squared_rows + 100
    )
    differences, envelopes = segment_means - means, means[..., :_ROWS]
    bin_count = envelopes.shape[-1]
    distance = np.vecdot(differences[..., :_ROWS], differences[..., :_ROWS]) / (
        bin_count / segment[..., _ROWS] + bin_count / rows
    )
    scatter = np.maximum(scalars[..., _ENVELOPE_ENERGY] - rows * np.vecdot(envelopes, envelopes), 0)
    level_difference = np.tanh(differences[..., _LEVEL] / ENVELOPE_LEVEL_UNIT)
    features = [
        projection / np.sqrt(energy),
        consistency,
        projection / scalars[..., _NORMS],
        np.log(distance + 0.05),
        np.log((scatter / bin_count + 3) / (scalars[..., _SEGMENTS] + 2)),
        level_difference,
        np.abs(level_difference),
        np.tanh(np.log(segment_means[..., _NORMS] * rows / scalars[..., _NORMS] + 1e-9)),
        np.log1p(rows),
        (rows + 1) ** -0.5,
    ]
    return _stack_features(features, np.empty((*rows.shape, len(features)), np.float32))


def compute_assignment_features(
    beam: Beam, segment: Segment, is_mono: np.ndarray, dim: int
) -> Floats:
    """Describe each assignment, shape (hypothesis_count, slot_count, FEATURE_COUNT).

    Args:
        beam: The hypotheses.
        segment: The segment that follows theirs.
        is_mono: Whether the channel carries all parties, so that a second one is expected.
        dim: The size of an embedding.
    """
    is_known, row_counts, last = beam.is_known, beam.row_counts, beam.last_segment
    fit = _describe_fit(segment.statistics[..., None, None, :], beam.statistics, dim)
    fit *= is_known[..., None]
    # The competitor of a slot is the other speaker who is most similar to the segment.
    slots = np.arange(is_known.shape[-1])
    is_other = is_known[..., None, :] & (slots != slots[:, None])
    competitors = np.where(is_other, fit[..., None, :, 0], -2).argmax(axis=-1)
    is_competitor = ((competitors[..., None] == slots) & is_other).astype(np.float32)
    # Two speakers' similarity counts only the energy that their segments share; the rest is noise.
    sums = beam.statistics[..., :dim]
    products = sums @ sums.mT
    energies = products.diagonal(axis1=-2, axis2=-1) + 1e-9
    norms = np.sqrt(
        np.maximum(energies - beam.statistics[..., _ENERGY], _MIN_SHARED_ENERGY_FRACTION * energies)
    )
    similarities = products / (norms[..., None] * norms[..., None, :]) * is_other
    max_similarities = similarities.max(axis=-1)
    inverse_turn_counts = is_known / np.maximum(np.minimum(beam.turn_counts, _MAX_TURN_COUNT), 1)
    absences = segment.start_frame[..., None, None] - beam.end_frames
    total_counts = row_counts.sum(axis=-1, keepdims=True)
    context_features = [
        is_known,
        beam.end_frames == last.end_frame[..., None, None],
        np.log1p(np.minimum(absences, _MAX_ABSENCE_OUTPUT_FRAMES)) * is_known,
        np.sqrt(row_counts / total_counts),
        1 / is_known.sum(axis=-1, keepdims=True),
        np.log(np.minimum(total_counts, _MAX_SPEAKER_OUTPUT_FRAMES)),
        np.vecdot(similarities, is_competitor),
        max_similarities,
        max_similarities.max(axis=-1, keepdims=True),
        inverse_turn_counts,
        inverse_turn_counts.max(axis=-1, keepdims=True),
        np.vecdot(is_competitor, inverse_turn_counts[..., None, :]),
        fit[..., 0] * np.sqrt(energies) / norms,
        np.where(is_known, row_counts, np.inf).min(axis=-1, keepdims=True) ** -0.5,
    ]
    features = np.empty((*is_known.shape, FEATURE_COUNT), np.float32)
    features[..., :8] = _describe_segment(segment, last, is_mono, dim)[..., None, None, :]
    features[..., 8:18], features[..., 18:28] = fit, is_competitor @ fit
    _stack_features(context_features, features[..., 28:])
    return features
