"""Speaker tracking on one channel of a stream: from the beam's hypotheses to stable labels."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from duologue.diarization.neural.assignment import AssignmentModel, select_candidates
from duologue.diarization.neural.assignment_features import (
    Beam,
    Segment,
    compute_assignment_features,
)
from duologue.diarization.neural.online_clustering import Partition
from duologue.diarization.neural.online_config import OnlineConfig

_MIN_VOTE_PROBABILITY = 0.02  # Relative to the best hypothesis.
_MAX_SCORE_GAP = 40.0  # A hypothesis further below the best one is dropped.


class SpeakerTracker:
    """Searches for the speakers of a channel's segments, and gives them stable labels from 0.

    Later speech can change which hypothesis is best, and so who spoke earlier. Labels cannot
    change, so each hypothesis maps its speakers to the labels that their speech has received.

    Args:
        assignment: Scores the hypotheses.
        config: The settings of the search.
        min_speakers: Hypotheses with fewer speakers are penalized.
        max_speakers: Upper bound on the number of labels.
    """

    def __init__(
        self,
        assignment: AssignmentModel,
        config: OnlineConfig,
        min_speakers: int = 1,
        max_speakers: float = math.inf,
    ) -> None:
        self._assignment, self._config = assignment, config
        self._min_speakers = min_speakers
        self._max_speakers = max_speakers
        self._beam: Beam | None = None
        self._lookahead: Segment | None = None
        self._is_mono = True
        self._scores = np.zeros(1)
        # By hypothesis: the slot of each unlabeled segment, and each slot's frames by label.
        self._pending_slots = np.zeros((1, 0), np.intp)
        self._label_counts = np.zeros((1, 2, 0))

    def add_segments(
        self, segments: Sequence[Segment], lookahead: Segment | None, *, is_mono: bool
    ) -> None:
        """Extend the hypotheses.

        Args:
            segments: The new segments.
            lookahead: The speech after them, which affects their labels but is added later.
            is_mono: Whether this channel carries all parties, so that a second one is expected.
        """
        self._lookahead, self._is_mono = lookahead, is_mono
        for segment in segments:
            if self._beam is None:
                self._beam = Beam.from_segment(segment, 2)
                self._pending_slots = np.zeros((1, 1), np.intp)
            else:
                self._extend_beam(self._beam, segment)

    def pop_label(self, row_count: int) -> int:
        """Return the most probable label of the oldest unlabeled segment, of `row_count` frames."""
        slots, self._pending_slots = self._pending_slots[:, 0], self._pending_slots[:, 1:]
        votes = self._count_votes(self._scores, slots)
        if len(votes) > 1 and self._beam and self._lookahead:
            scores, _ = self._score_candidates(self._beam, self._lookahead)
            votes = self._count_votes(np.logaddexp.reduce(scores, axis=1), slots)
        label = max(votes, key=votes.__getitem__)
        if label == self._label_counts.shape[2]:
            self._label_counts = np.pad(self._label_counts, [(0, 0), (0, 0), (0, 1)])
        self._label_counts[np.arange(len(slots)), slots, label] += row_count
        return label

    def is_contradicted_by(self, partition: Partition) -> bool:
        """Return whether `partition` has a credible speaker count that the best hypothesis lacks.

        Clustering is unreliable on little speech, and overlooks a speaker with few words.
        """
        config, cluster_count = self._config, int(partition.clusters.max()) + 1
        is_short = partition.row_counts.sum() < config.min_unexpected_count_output_frames
        if self._beam is None or (is_short and cluster_count != self._expected_count):
            return False
        row_counts = self._beam.row_counts[0]
        min_count = np.count_nonzero(row_counts >= config.min_refutable_output_frames)
        return not min_count <= cluster_count <= np.count_nonzero(row_counts)

    def restart_search(self, partition: Partition) -> None:
        """Make `partition` the only hypothesis. Unlabeled segments must be added again."""
        slot_count, parents = partition.clusters.max() + 2, (np.zeros(1, np.intp),)
        beam = Beam.from_segment(partition.segments[0], slot_count)
        for segment, slots in zip(
            partition.segments[1:], partition.clusters[1:, None], strict=True
        ):
            beam = beam.assign_segment(segment, parents, slots)
        self._beam, self._scores = beam, np.zeros(1)
        self._pending_slots = np.zeros((1, 0), np.intp)
        self._label_counts = np.zeros((1, slot_count, self._label_counts.shape[2]))
        index = partition.clusters, partition.labels
        np.add.at(self._label_counts[0], index, partition.row_counts)

    @property
    def _expected_count(self) -> int:
        return max(2 if self._is_mono else 1, self._min_speakers)

    def _score_candidates(self, beam: Beam, segment: Segment) -> tuple[np.ndarray, np.ndarray]:
        """Return each assignment's score and speaker count, shape (hypothesis_count, slots)."""
        dim = len(self._assignment.embedding_whitening)
        features = compute_assignment_features(beam, segment, np.array(self._is_mono), dim)
        scores = self._scores[:, None] + self._assignment.classifier.compute_log_odds(features)
        counts, config = beam.count_candidate_speakers(), self._config
        scores[~beam.is_known & (counts > self._expected_count)] -= (
            config.additional_speaker_penalty if self._is_mono else config.channel_speaker_penalty
        )

        if self._min_speakers > 1:
            scores -= config.missing_speaker_penalty * np.maximum(self._min_speakers - counts, 0)
        scores[(counts == 0) | (counts > self._max_speakers)] = -np.inf
        return scores, counts

    def _remove_inactive_speakers(self, beam: Beam) -> Beam:
        """Remove speakers such as a cough or a prompt, who would pass for a party of the call."""
        config = self._config
        is_removed = beam.find_inactive_slots(
            config.max_inactive_speaker_output_frames, config.inactivity_output_frames
        )
        hypotheses = np.arange(len(is_removed))[:, None]
        is_removed[hypotheses, self._pending_slots] = False
        if not is_removed.any():
            return beam
        order = (is_removed | ~beam.is_known).argsort(kind="stable")
        self._label_counts = (self._label_counts * ~is_removed[..., None])[hypotheses, order]
        self._pending_slots = order.argsort()[hypotheses, self._pending_slots]
        return beam.remove_speakers(is_removed, order)

    def _extend_beam(self, beam: Beam, segment: Segment) -> None:
        beam = self._remove_inactive_speakers(beam)
        scores, counts = self._score_candidates(beam, segment)
        slot_count = scores.shape[1]
        (candidates,) = (scores.ravel() > scores.max() - _MAX_SCORE_GAP).nonzero()
        scores, counts = scores.take(candidates), counts.take(candidates)
        selected = select_candidates(scores, counts, self._config.beam_size)
        parents, slots = np.divmod(candidates[selected], slot_count)
        self._beam = beam.assign_segment(segment, (parents,), slots)
        self._scores = scores[selected] - scores[selected[0]]
        self._pending_slots = np.concatenate([self._pending_slots[parents], slots[:, None]], axis=1)
        self._label_counts = self._label_counts[parents]
        if counts[selected].max() == slot_count:
            self._beam = self._beam.add_slot()
            self._label_counts = np.pad(self._label_counts, [(0, 0), (0, 1), (0, 0)])

    def _count_votes(self, scores: np.ndarray, slots: np.ndarray) -> dict[int, float]:
        """Return the relative probability of each label, given each hypothesis's slot."""
        votes = defaultdict[int, float](float)
        probabilities = np.exp(scores - scores.max())
        for index in (probabilities > _MIN_VOTE_PROBABILITY).nonzero()[0].tolist():
            votes[self._map_slot(self._label_counts[index], slots[index])] += probabilities[index]
        new_label = self._label_counts.shape[2]
        if new_label in votes and new_label >= self._expected_count:
            # A cough or an echo must not become a speaker, since a label is never retracted.
            best = scores.argmax()
            row_count = self._label_counts[best, slots[best]].sum()
            min_votes = self._config.additional_speaker_probability * sum(votes.values())
            if (
                votes[new_label] < min_votes
                or row_count < self._config.min_additional_speaker_output_frames
            ):
                del votes[new_label]
        return votes or {int(self._label_counts[0].sum(axis=0).argmax()): 1.0}

    def _map_slot(self, label_counts: np.ndarray, slot: int) -> int:
        """Match slots and labels greedily by `label_counts`, and return the label of `slot`."""
        remaining, label_count = label_counts.copy(), label_counts.shape[1]
        free_labels = set(range(label_count))
        while free_labels:
            matched_slot, label = divmod(int(remaining.argmax()), label_count)
            if not remaining[matched_slot, label]:
                break
            if matched_slot == slot:
                return label
            remaining[matched_slot] = remaining[:, label] = 0
            free_labels.remove(label)
        # A label that no speaker matches was given by mistake.
        totals = label_counts.sum(axis=0)
        label = min(free_labels, key=totals.__getitem__, default=label_count)
        is_reusable = label_count == self._max_speakers or (
            bool(free_labels) and totals[label] < self._config.max_reused_label_output_frames
        )
        return label if is_reusable else label_count
