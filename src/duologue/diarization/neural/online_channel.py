"""From the speech frames of one channel of a stream to labeled intervals."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from duologue.diarization.neural.assignment import AssignmentModel
from duologue.diarization.neural.config import TurnConfig
from duologue.diarization.neural.embedding import compute_voiceprint
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.online_clustering import SegmentHistory
from duologue.diarization.neural.online_embedding import EmbeddedSegment, SegmentExtractor
from duologue.diarization.neural.tracking import SpeakerTracker
from duologue.diarization.neural.vad import OVERLAP
from duologue.features.masks import Mask
from duologue.features.mel import Floats


def bridge_pauses(speech_mask: Mask, speech_probabilities: Floats, config: TurnConfig) -> Mask:
    """Return `speech_mask` with the pauses that belong to a turn, by the offline rule.

    A pause that has not ended within the look-ahead is left open.
    """
    turn_mask = speech_mask.copy()
    edges = (speech_mask[1:] != speech_mask[:-1]).nonzero()[0] + 1
    for start, end in pairwise(edges.tolist()):
        if not speech_mask[start] and end - start < config.min_breath_pause_frames:
            breath_mask = speech_probabilities[start:end] > config.breath_threshold
            turn_mask[start:end] = (
                end - start < config.min_silent_pause_frames
                or breath_mask.mean() > config.min_breath_fraction
            )
    return turn_mask


class ChannelLabeler:
    """Labels one channel's speech. Its memory does not grow with the duration.

    Args:
        model: A model with a causal VAD.
        min_speakers: Lower bound on the number of speakers, met if there is enough speech.
        max_speakers: Upper bound on the number of labels.
    """

    def __init__(self, model: NeuralModel, min_speakers: int, max_speakers: float) -> None:
        self._model = model
        max_speakers = min(max_speakers, max(model.config.online.max_speaker_count, min_speakers))
        assignment = AssignmentModel.from_arrays(model.arrays)
        self._extractor = SegmentExtractor(model, assignment)
        self._tracker = SpeakerTracker(assignment, model.config.online, min_speakers, max_speakers)
        self._pending_segments = deque[tuple[EmbeddedSegment, Floats]]()  # With their features.
        self._history = SegmentHistory(model, min_speakers, max_speakers)
        self._label: int | None = None
        self._previous_label: int | None = None
        max_length = model.config.embedding.max_voiceprint_output_frames
        self._fbanks = defaultdict[int, deque[np.ndarray]](lambda: deque(maxlen=max_length))

    def compute_voiceprint(self, label: int) -> Floats:
        """Return the voiceprint of the most recent speech with `label`."""
        fbank = np.concatenate(self._fbanks[label], dtype=np.float32)
        return compute_voiceprint(fbank, self._model)

    def add_speech(
        self, speech_mask: Mask, power: Floats, first_frame: int, final_count: int, *, is_mono: bool
    ) -> None:
        """Search for the speakers of the frames from `first_frame` on.

        Args:
            speech_mask: Which of those frames are speech, as far as the VAD has run.
            power: Their mel power, which extends further by the VAD's look-ahead.
            first_frame: The first frame without a label.
            final_count: The number of frames that need their label now.
            is_mono: Whether this channel carries all parties, so that a second one is expected.
        """
        factor = self._model.config.features.subsampling_factor
        extraction = self._extractor.extract_segments(
            speech_mask.reshape(-1, factor).any(axis=1),
            power.reshape(-1, factor, power.shape[1]),
            first_frame // factor,
            final_count // factor,
        )
        if extraction is None:
            return
        self._pending_segments += zip(extraction.segments, extraction.fbanks, strict=True)
        new_segments = extraction.segments
        if self._history.is_clustering_due:
            partition = self._history.cluster_segments(is_mono=is_mono)
            if self._tracker.is_contradicted_by(partition):
                self._tracker.restart_search(partition)
                new_segments = [segment for segment, _ in self._pending_segments]
        self._tracker.add_segments(
            [new.segment for new in new_segments], extraction.lookahead, is_mono=is_mono
        )

    def label_frames(
        self, turn_mask: Mask, probabilities: Floats, first_frame: int
    ) -> Iterator[tuple[int, int, int]]:
        """Yield the start frame, end frame and label of each interval of `turn_mask`.

        Overlapped speech also gets the label of the previous speaker. `turn_mask` and the class
        `probabilities` start at `first_frame`, and `add_speech` must have seen their frames.
        """
        is_overlap = probabilities[:, OVERLAP] > self._model.config.turns.overlap_threshold
        factor, pending = self._model.config.features.subsampling_factor, self._pending_segments
        frame_labels = []
        flags = zip(turn_mask.tolist(), is_overlap.tolist(), strict=True)
        for frame, (is_in_turn, has_overlap) in enumerate(flags, first_frame):
            while pending and pending[0][0].segment.start_frame <= frame // factor:
                self._label_segment(*pending.popleft())
            other_label = self._previous_label if has_overlap else None
            frame_labels.append((self._label, other_label) if is_in_turn else (None, None))
        for track in zip(*frame_labels, strict=True):
            start_frame = first_frame
            for label, frames in groupby(track):
                end_frame = start_frame + len(list(frames))
                if label is not None:
                    yield start_frame, end_frame, label
                start_frame = end_frame

    def _label_segment(self, segment: EmbeddedSegment, fbank: Floats) -> None:
        label = self._tracker.pop_label(len(fbank))
        if label != self._label:
            self._label, self._previous_label = label, self._label
        self._history.append(segment, label)
        self._fbanks[label].extend(fbank.astype(np.float16))
