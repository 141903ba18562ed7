"""Embedding the speech of one channel of a stream, in segments."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from duologue.diarization.neural.assignment import AssignmentModel, find_segment_starts
from duologue.diarization.neural.assignment_features import Segment
from duologue.diarization.neural.channel_features import normalize_power
from duologue.diarization.neural.embedding import compute_spectral_envelopes
from duologue.diarization.neural.model import NeuralModel
from duologue.features.masks import Mask
from duologue.features.mel import POWER_FLOOR, Floats


class EmbeddedSegment(NamedTuple):
    """A segment and its output frames, a row each."""

    segment: Segment
    frame_indexes: np.ndarray
    embeddings: Floats
    envelopes: Floats


class Extraction(NamedTuple):
    """New segments, the network input of each, and the speech that follows them so far."""

    segments: list[EmbeddedSegment]
    fbanks: list[Floats]
    lookahead: Segment | None


class SegmentExtractor:
    """Divides speech into segments, and embeds each once: when it is complete or needs a label."""

    def __init__(self, model: NeuralModel, assignment: AssignmentModel) -> None:
        self._model, self._assignment = model, assignment
        features = model.config.features
        shape = (0, features.subsampling_factor, features.mel_bin_count)
        self._context_power = np.empty(shape, np.float32)
        self._end_frame = 0
        self._energy_sum = self._weighted_log_energy_sum = 0.0

    def extract_segments(
        self, speech_mask: Mask, power: Floats, first_frame: int, final_count: int
    ) -> Extraction | None:
        """Return the new segments, if there are any. All frames are output frames.

        Args:
            speech_mask: Which frames from `first_frame` on are speech, as far as the VAD has run.
            power: Their mel power, shape (frame_count, subsampling_factor, mel_bin_count), which
                extends further by the VAD's look-ahead.
            first_frame: The first frame without a label.
            final_count: The speech in this many frames must be in a segment.
        """
        config = self._model.config
        max_length = config.online.segment_output_frames
        skipped_count = max(self._end_frame - first_frame, 0)
        rows = speech_mask[skipped_count:].nonzero()[0] + skipped_count
        end = len(rows)
        if not end or (end < max_length and rows[0] >= final_count):
            return None
        starts = find_segment_starts(
            rows, max_length, config.embedding.max_contiguous_pause_output_frames
        ).tolist()
        if speech_mask[-1]:  # The speech probably continues into the VAD's look-ahead.
            rows = np.concatenate([rows, np.arange(len(speech_mask), len(power))])
        if end - starts[-1] < max_length and rows[starts[-1]] >= final_count:
            end = starts.pop()  # The last segment can still grow.
        else:
            end = min(max(end, starts[-1] + config.online.min_segment_output_frames), len(rows))
        rows = rows[: end + max_length]
        self._end_frame = first_frame + int(rows[end - 1]) + 1

        offset = len(self._context_power)
        power = np.concatenate([self._context_power, power[rows]])
        context = power[: offset + end][-config.embedding.context_output_frames :]
        self._context_power = context.copy()
        level = self._update_level(power[offset : offset + end])
        fbank = normalize_power(power, level, config.features)
        embeddings = self._model.embedder.run_chunk(fbank.reshape(-1, fbank.shape[2]))[0]
        fbank, embeddings = fbank[offset:], embeddings[offset:]
        # Speakers are compared by their absolute levels, since the running level changes.
        log_level = config.features.log_scale * math.log(level)
        envelopes = compute_spectral_envelopes(fbank + log_level, config)
        bounds = [*starts, end, len(rows)] if end < len(rows) else [*starts, end]
        statistics = self._assignment.compute_statistics(embeddings, envelopes, np.array(bounds))
        frames, segments, fbanks, lookahead = first_frame + rows, [], [], None
        for row, (start, stop) in zip(statistics, pairwise(bounds), strict=True):
            segment = Segment(row, frames[start], frames[stop - 1] + 1)
            if start == end:
                lookahead = segment
            else:  # Views would retain the context.
                vectors = embeddings[start:stop].copy(), envelopes[start:stop].copy()
                segments.append(EmbeddedSegment(segment, frames[start:stop], *vectors))
                fbanks.append(fbank[start:stop])
        return Extraction(segments, fbanks, lookahead)

    def _update_level(self, power: Floats) -> float:
        """Add `power`; return the energy-weighted geometric mean energy of the speech so far."""
        energy = power.sum(axis=2, dtype=np.float64).ravel() + POWER_FLOOR
        self._energy_sum += energy.sum()
        self._weighted_log_energy_sum += float(energy @ np.log(energy))
        level = math.exp(self._weighted_log_energy_sum / self._energy_sum)
        return max(level, self._model.config.features.min_signal_power)
