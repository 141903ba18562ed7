"""Speaker embeddings of a channel's speech: one per output frame, and their sums per segment."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from duologue.diarization.neural.channel_features import ChannelFeatures
from duologue.diarization.neural.config import NeuralConfig
from duologue.diarization.neural.model import NeuralModel
from duologue.features.masks import Mask
from duologue.features.mel import Floats
from duologue.features.vectors import compute_norms, normalize_length, sum_row_ranges

ENVELOPE_LEVEL_UNIT = 16  # An envelope bin sums 16 features, and a feature of 1 is 17 dB.
_SAMPLED_RUN_OUTPUT_FRAMES = 25
_INITIAL_PAUSE_OUTPUT_FRAMES = 100  # Makes the first speech frame follow a long pause.


@dataclass(frozen=True, eq=False)
class SpeechEmbeddings:
    """The output frames that contain speech, one row each, and their division into segments.

    Attributes:
        frame_indexes: The index of each row among the channel's output frames.
        pause_lengths: The number of non-speech output frames before each row.
        frame_embeddings: Shape (row_count, dim), with mean norm 1; the norm reflects reliability.
        spectral_envelopes: Coarse, mean-normalized log spectra, shape (row_count, bin_count).
        segment_starts: The first row of each segment.
        segment_lengths: The number of rows in each segment.
        segment_embeddings: The sum of each segment's embeddings, shape (segment_count, dim).
        projected_embeddings: `segment_embeddings` after the WCCN projection, at the same scale.
        is_contiguous: For each segment but the last, whether the next follows without a pause.
    """

    frame_indexes: np.ndarray
    pause_lengths: np.ndarray
    frame_embeddings: Floats
    spectral_envelopes: Floats
    segment_starts: np.ndarray
    segment_lengths: np.ndarray
    segment_embeddings: Floats
    projected_embeddings: Floats
    is_contiguous: Mask


def _find_segment_starts(follows_pause: Mask, segment_output_frames: int) -> np.ndarray:
    """Split at every pause, and each interval into equal segments of about the given length."""
    interval_starts = np.flatnonzero(follows_pause)
    interval_indexes = follows_pause.cumsum() - 1
    interval_lengths = np.diff(interval_starts, append=len(follows_pause))[interval_indexes]
    segment_counts = np.maximum(np.round(interval_lengths / segment_output_frames), 1)
    offsets = np.arange(len(follows_pause)) - interval_starts[interval_indexes]
    segment_indexes = offsets * segment_counts // interval_lengths
    return np.flatnonzero(follows_pause | (np.diff(segment_indexes, prepend=0) > 0))


def compute_spectral_envelopes(fbank: Floats, config: NeuralConfig) -> Floats:
    """Sum log features over each output frame and each group of mel bins."""
    pooling = _build_pooling(
        config.features.mel_bin_count,
        config.embedding.mel_bins_per_envelope_bin,
        config.features.subsampling_factor,
    )
    return fbank.reshape(-1, len(pooling)) @ pooling


@cache
def _build_pooling(mel_bin_count: int, group_size: int, frame_count: int) -> Floats:
    groups = np.eye(mel_bin_count // group_size, dtype=np.float32).repeat(group_size, axis=0)
    return np.tile(groups, (frame_count, 1))


def get_input_frames(features: ChannelFeatures, frame_indexes: np.ndarray) -> np.ndarray:
    """Return the indexes of the feature frames of the output frames `frame_indexes`."""
    factor = features.config.subsampling_factor
    input_frames = frame_indexes[:, None] * factor + np.arange(factor)
    return np.minimum(input_frames, features.frame_count - 1).ravel()


def extract_embeddings(
    features: ChannelFeatures, speech_mask: Mask, model: NeuralModel
) -> SpeechEmbeddings:
    """Run the embedder on the concatenated speech of one channel.

    Args:
        features: The channel.
        speech_mask: Shape (padded_frame_count,), with at least one true frame.
        model: Provides the embedder, the projection and the settings.
    """
    factor = model.config.features.subsampling_factor
    frame_indexes = np.flatnonzero(speech_mask.reshape(-1, factor).any(axis=1))
    features = features.select_speech(speech_mask)
    input_frames = get_input_frames(features, frame_indexes)
    bin_count = features.config.mel_bin_count // model.config.embedding.mel_bins_per_envelope_bin
    envelopes = np.empty((len(frame_indexes), bin_count), np.float32)

    def compute_input(chunk: slice) -> Floats:
        fbank = features.compute_log_fbank(input_frames[chunk])
        envelopes[chunk.start // factor : chunk.stop // factor] = compute_spectral_envelopes(
            fbank, model.config
        )
        return fbank

    embeddings = model.embedder.run(compute_input, len(input_frames))
    return segment_speech(frame_indexes, embeddings, envelopes, model)


def sample_rows(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` of `rows`, as runs of about two seconds spread evenly."""
    if len(rows) <= max_count:
        return rows
    run_length = min(_SAMPLED_RUN_OUTPUT_FRAMES, max_count)
    starts = np.linspace(0, len(rows) - run_length, max_count // run_length).astype(int)
    return rows[(starts[:, None] + np.arange(run_length)).ravel()]


def compute_voiceprint(fbank: Floats, model: NeuralModel) -> Floats:
    """Return the unit-length voiceprint of one speaker's concatenated speech.

    Args:
        fbank: Network input, shape (frame_count, mel_bin_count).
        model: Its identifier is used if it has one, or else its embedder.
    """
    total = (model.identifier or model.embedder).run(fbank.__getitem__, len(fbank)).sum(axis=0)
    return normalize_length(total if model.identifier else total @ model.wccn_projection)


def compute_channel_voiceprint(features: ChannelFeatures, model: NeuralModel) -> Floats:
    """Return the voiceprint of a channel whose every frame is one speaker's speech."""
    speech = features.select_speech(np.ones(features.frame_count, bool))
    return compute_voiceprint(speech.compute_log_fbank(slice(None)), model)


def segment_speech(
    frame_indexes: np.ndarray, embeddings: Floats, envelopes: Floats, model: NeuralModel
) -> SpeechEmbeddings:
    """Normalize `embeddings` and `envelopes` in place and divide their rows into segments."""
    config = model.config.embedding
    envelopes -= envelopes.mean(axis=0)
    embeddings /= compute_norms(embeddings).mean()
    pause_lengths = np.diff(frame_indexes, prepend=-_INITIAL_PAUSE_OUTPUT_FRAMES) - 1
    follows_pause = pause_lengths > config.max_contiguous_pause_output_frames
    segment_starts = _find_segment_starts(follows_pause, config.segment_output_frames)
    segment_lengths = np.diff(segment_starts, append=len(frame_indexes))
    segment_embeddings = sum_row_ranges(embeddings, segment_starts, segment_lengths)
    projected = segment_embeddings @ model.wccn_projection
    projected *= np.linalg.norm(segment_embeddings) / np.linalg.norm(projected)
    return SpeechEmbeddings(
        frame_indexes=frame_indexes,
        pause_lengths=pause_lengths,
        frame_embeddings=embeddings,
        spectral_envelopes=envelopes,
        segment_starts=segment_starts,
        segment_lengths=segment_lengths,
        segment_embeddings=segment_embeddings,
        projected_embeddings=projected,
        is_contiguous=~follows_pause[segment_starts[1:]],
    )
