from types import SimpleNamespace

import numpy as np

from duologue.diarization.methods import load_model
from duologue.diarization.neural.assignment import AssignmentModel
from duologue.diarization.neural.assignment_features import Segment
from duologue.diarization.neural.embedding import segment_speech
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.tracking import SpeakerTracker

SEGMENT_COUNT, ROW_COUNT, PAUSE_COUNT = 20, 8, 4


def sample_call(speaker_count, dim, rng):
    """Return each segment's speaker, and Gaussian embeddings and envelopes of its rows."""
    speakers = (rng.random(SEGMENT_COUNT) < 0.4).cumsum() % speaker_count
    means = rng.normal(size=(speaker_count, dim))[speakers.repeat(ROW_COUNT)]
    embeddings = (means + 2 * rng.normal(size=means.shape)).astype(np.float32)
    return speakers, embeddings, rng.normal(size=(len(means), 16)).astype(np.float32)


def test_fitted_tracker_separates_gaussian_speakers(training):
    model, rng = load_model("bayes", None).weights, np.random.default_rng(0)
    dim, period = model.embedder.output_dim, ROW_COUNT + PAUSE_COUNT
    frames = np.flatnonzero(np.arange(SEGMENT_COUNT * period) % period < ROW_COUNT)
    activity = SimpleNamespace(features=SimpleNamespace(config=model.config.features))
    trials = []
    for speaker_count in [1, 2, 2, 3] * 6:
        speakers, embeddings, envelopes = sample_call(speaker_count, dim, rng)
        reference = speakers.repeat(4 * period) == np.arange(speaker_count)[:, None]
        speech = segment_speech(frames, embeddings, envelopes, model)
        trials.append(training("calibration").EmbeddedTrial(reference, activity, speech))
    fitted = training("online_calibration").calibrate_online(trials, model, step_count=20)
    assignment = AssignmentModel.from_arrays(NeuralModel.from_arrays(fitted.to_arrays()).arrays)

    for speaker_count in (1, 2):
        speakers, embeddings, envelopes = sample_call(speaker_count, dim, rng)
        bounds = ROW_COUNT * np.arange(SEGMENT_COUNT + 1)
        statistics = assignment.compute_statistics(7 * embeddings, envelopes, bounds)
        tracker, labels = SpeakerTracker(assignment, model.config.online), []
        for row, start in zip(statistics, frames[::ROW_COUNT], strict=True):
            tracker.add_segments([Segment(row, start, start + ROW_COUNT)], None, is_mono=True)
            labels.append(tracker.pop_label(ROW_COUNT))
        assert labels == (speakers != speakers[0]).tolist()
