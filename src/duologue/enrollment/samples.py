"""Building enrollment samples from audio, and rebuilding their voiceprints for another model."""

import io
from collections.abc import Sequence

import numpy as np

from duologue.audio import Recording, open_audio
from duologue.audio.mixing import downmix
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds, Turn
from duologue.diarization.methods import LoadedModel
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.embedding import compute_channel_voiceprint
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import diarize_features
from duologue.enrollment.voices_file import EnrollmentSample, read_voices_file
from duologue.features.masks import build_mask
from duologue.features.mel import SAMPLE_RATE, Floats

MAX_SAMPLE_SECONDS: Seconds = 60.0


def _convert_to_samples(turns: Sequence[Turn]) -> np.ndarray:
    times = np.array([(turn.start, turn.end) for turn in turns]).reshape(-1, 2)
    return np.round(times * SAMPLE_RATE).astype(np.intp)


def cut_speech(
    audio: Recording,
    turns: Sequence[Turn],
    *,
    excluded_turns: Sequence[Turn] = (),
    channel_index: int | None = None,
    max_seconds: Seconds = MAX_SAMPLE_SECONDS,
) -> Floats:
    """Return the speech of `turns`, concatenated, as mono 8 kHz samples.

    Args:
        audio: The recording.
        turns: The intervals to keep.
        excluded_turns: Intervals to leave out, such as another speaker's overlapping speech.
        channel_index: The channel to read; by default the downmix.
        max_seconds: The maximum duration of the result.
    """
    intervals, excluded_intervals = _convert_to_samples(turns), _convert_to_samples(excluded_turns)
    max_sample_count = int(max_seconds * SAMPLE_RATE)
    chunks, offset, sample_count = [], 0, 0
    for block in audio.blocks(SAMPLE_RATE):
        mask = build_mask(intervals - offset, len(block))
        mask &= ~build_mask(excluded_intervals - offset, len(block))
        chunks.append((downmix(block) if channel_index is None else block[:, channel_index])[mask])
        offset += len(block)
        sample_count += len(chunks[-1])
        if sample_count >= max_sample_count:
            break
    return np.concatenate(chunks)[:max_sample_count]


def compute_sample_voiceprint(speech: bytes, model: NeuralModel) -> Floats:
    """Return the voiceprint of the Ogg Opus `speech`, from all of it if the VAD rejects it."""
    blocks = open_audio(io.BytesIO(speech), name="enrolled speech").blocks(SAMPLE_RATE)
    features, _ = extract_features(blocks, model.config.features)
    speakers, _ = diarize_features(features, model, max_speakers=1)
    if speakers:
        return speakers[0].voiceprint
    return compute_channel_voiceprint(features[0], model)


def load_samples(path: StrPath, model: LoadedModel[NeuralModel]) -> list[EnrollmentSample]:
    """Return the samples of a voices file, recomputing the voiceprints of another model.

    Raises:
        InputError: The file cannot be read.
    """
    samples, model_digest = read_voices_file(path)
    if model_digest == model.digest:
        return samples
    try:
        return [
            sample._replace(voiceprint=compute_sample_voiceprint(sample.speech, model.weights))
            for sample in samples
        ]
    except InputError as error:
        raise InputError(
            f"contains damaged speech ({error.cause})", path=path, hint="restore it from a backup"
        ) from error
