from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from synthetic_speech import build_conversation, load_demo_samples

from duologue import Turn, UsageError, score_turns
from duologue.diarization.methods import load_model
from duologue.diarization.neural.assignment import (
    AssignmentModel,
    find_segment_starts,
    select_candidates,
)
from duologue.diarization.neural.assignment_features import (
    Beam,
    Segment,
    compute_assignment_features,
)
from duologue.diarization.neural.classifier import Classifier
from duologue.diarization.neural.config import TurnConfig
from duologue.diarization.neural.online import OnlineDiarizer
from duologue.diarization.neural.online_channel import bridge_pauses
from duologue.diarization.neural.online_config import OnlineConfig
from duologue.diarization.neural.tracking import SpeakerTracker
from duologue.diarization.neural.vad import compute_speech_mask

DIM, BIN_COUNT, ROW_COUNT = 6, 3, 8


@pytest.fixture(scope="module")
def model():
    return load_model("bayes", None).weights


def build_random_assignment(rng):
    classifier = Classifier(rng.normal(0, 0.3, (42, 5)), rng.normal(0, 0.5, 47))
    return AssignmentModel(np.eye(DIM), np.eye(BIN_COUNT), classifier)


def build_random_segments(assignment, count, seed, scale=1.0):
    rng = np.random.default_rng(seed)
    embeddings, envelopes = (rng.normal(size=(count * ROW_COUNT, n)) for n in (DIM, BIN_COUNT))
    bounds = ROW_COUNT * np.arange(count + 1)
    statistics = assignment.compute_statistics(scale * embeddings, envelopes, bounds)
    starts = bounds[:-1] + rng.integers(0, 9, count).cumsum()
    return list(map(Segment, statistics, starts, starts + ROW_COUNT, strict=True))


def compute_path_features(segments, slots):
    """Return the features of the assignments `slots`, one hypothesis at a time."""
    beam, rows = Beam.from_segment(segments[0], len(segments) + 1), []
    for segment, slot in zip(segments[1:], slots[1:], strict=True):
        rows.append(compute_assignment_features(beam, segment, np.array(True), DIM)[0, slot])
        beam = beam.assign_segment(segment, (np.array([0]),), np.array([slot]))
    return np.array(rows)


def run_engine(model, samples, **options):
    engine = OnlineDiarizer(model, 1, **options)
    hop_count = len(samples) // engine.hop_samples
    hops = samples[: hop_count * engine.hop_samples].reshape(hop_count, -1, 1)
    return [segment for hop in hops for segment in engine.process(hop).segments]


@pytest.mark.parametrize("seed", range(3))
def test_unpruned_search_finds_the_best_partition(seed, monkeypatch):
    monkeypatch.setattr("duologue.diarization.neural.tracking._MIN_VOTE_PROBABILITY", 0.999)
    assignment = build_random_assignment(np.random.default_rng(seed))
    segments = build_random_segments(assignment, 5, seed)
    partitions = [
        slots
        for slots in product(range(5), repeat=5)
        if all(slot <= max(slots[:index], default=-1) + 1 for index, slot in enumerate(slots))
    ]
    expected = max(
        partitions,
        key=lambda slots: assignment.classifier.compute_log_odds(
            compute_path_features(segments, slots)
        ).sum(),
    )
    config = OnlineConfig(
        beam_size=len(partitions),
        additional_speaker_penalty=0,
        min_additional_speaker_output_frames=0,
    )
    tracker = SpeakerTracker(assignment, config)
    tracker.add_segments(segments, None, is_mono=True)
    assert tuple(tracker.pop_label(ROW_COUNT) for _ in segments) == expected


@pytest.mark.parametrize("max_speakers", [1, 2, 3])
def test_labels_are_consecutive_and_within_the_bound(max_speakers):
    for seed in range(5):
        assignment = build_random_assignment(np.random.default_rng(seed))
        tracker, labels = SpeakerTracker(assignment, OnlineConfig(), 1, max_speakers), []
        for segment in build_random_segments(assignment, 40, seed):
            tracker.add_segments([segment], None, is_mono=True)
            labels.append(tracker.pop_label(ROW_COUNT))
        first_appearances = list(dict.fromkeys(labels))
        assert first_appearances == list(range(max_speakers))[: len(first_appearances)]


def test_features_do_not_depend_on_the_embedding_scale():
    assignment = build_random_assignment(np.random.default_rng(0))
    small, large = (
        compute_path_features(build_random_segments(assignment, 6, 0, scale), [0, 0, 1, 0, 2, 1])
        for scale in (0.05, 20)
    )
    assert np.allclose(small, large, atol=1e-3)


def test_batched_features_equal_separate_features():
    assignment = build_random_assignment(np.random.default_rng(0))
    calls = [build_random_segments(assignment, 3, seed) for seed in range(2)]
    first, second, third = (
        Segment(*map(np.array, zip(*segments, strict=True)))
        for segments in zip(*calls, strict=True)
    )
    parents = np.array([[0], [1]]), np.array([[0], [0]])
    beam = Beam.from_segment(first, 4).assign_segment(second, parents, np.array([[1], [0]]))
    features = compute_assignment_features(beam, third, np.array([True, True]), DIM)
    for segments, slot, actual in zip(calls, [1, 0], features[:, 0, 1], strict=True):
        assert np.allclose(actual, compute_path_features(segments, [0, slot, 1])[-1], atol=1e-5)


def test_selection_reserves_neighboring_speaker_counts():
    scores, counts = -np.arange(8.0), np.array([2, 2, 2, 2, 2, 3, 4, 1])
    assert select_candidates(scores, counts, 5).tolist() == [0, 1, 5, 7, 2]


def test_segments_start_after_a_pause_or_a_full_segment():
    frame_indexes = np.array([4, 5, 7, 8, 9, 12, 13, 14, 15])
    assert find_segment_starts(frame_indexes, 3, 1).tolist() == [0, 3, 5, 8]


@pytest.mark.parametrize(
    ("pause_frames", "probability", "expected"),
    [(18, 0.0, True), (19, 0.0, False), (33, 0.1, True), (34, 0.1, False)],
)
def test_short_or_breathy_pause_is_bridged(pause_frames, probability, expected):
    mask = np.repeat([False, True, False, True, False], [3, 9, pause_frames, 9, 3])
    turn_mask = bridge_pauses(mask, np.where(mask, 1, probability), TurnConfig())
    assert turn_mask.tolist() == [
        *mask[:12],
        *[expected] * pause_frames,
        *mask[12 + pause_frames :],
    ]


def test_speech_detection_equals_the_offline_rule(model, monkeypatch):
    samples = load_demo_samples()[: 30 * 8000]
    segments = run_engine(model, samples)
    monkeypatch.setattr(
        OnlineDiarizer,
        "_detect_speech",
        lambda _, channel, __: compute_speech_mask(channel.probabilities, model.config.vad),
    )
    assert segments
    assert segments == run_engine(model, samples)


@pytest.mark.parametrize(
    ("voices", "bounds", "expected_count"),
    [
        (["agent", "customer"] * 2, {"max_speakers": 1}, 1),
        (["agent", "customer", "third"] * 2, {"max_speakers": 2}, 2),
        (["agent"] * 8, {}, 1),
        (["agent"] * 16, {"min_speakers": 2}, 2),
    ],
)
def test_speaker_bounds_are_met(model, voices, bounds, expected_count):
    signals, _ = build_conversation(voices)
    segments = run_engine(model, sum(signals.values()), **bounds)
    assert len({segment.speaker_index for segment in segments}) == expected_count


def test_model_without_stream_calibration_is_refused(model):
    arrays = {name: array for name, array in model.arrays.items() if "online" not in name}
    with pytest.raises(UsageError, match="no calibration for streams"):
        OnlineDiarizer(replace(model, arrays=arrays), 1)


def test_brief_first_voice_does_not_count_as_a_party(model):
    prompt = build_conversation(["third"])[0]["third"]
    prompt = prompt[np.flatnonzero(prompt)[0] :][:10000]
    signals, turns = build_conversation(["agent", "customer"] * 4)
    segments = run_engine(model, np.concatenate([prompt, sum(signals.values())]))
    offset = len(prompt) / 8000
    hypothesis = [Turn(s.start - offset, s.end - offset, str(s.speaker_index)) for s in segments]
    score = score_turns(turns, [turn for turn in hypothesis if turn.start >= 0])
    assert score.confusion < 0.1 * score.scored
    assert {segment.speaker_index for segment in segments} == {0, 1}


@pytest.mark.parametrize("latency_seconds", [1.0, 4.0])
def test_clustering_splits_speakers_that_the_search_merged(model, latency_seconds):
    arrays = {**model.arrays, "online_hidden_weights": np.zeros((42, 0))}
    # Rewarding the cosine similarity and a known slot finds the best speaker, but never a new one.
    arrays["online_weights"] = 10 * np.eye(42)[8] + 30 * np.eye(42)[28]
    signals, turns = build_conversation(["agent", "customer"] * 8)
    segments = run_engine(
        replace(model, arrays=arrays), sum(signals.values()), latency_seconds=latency_seconds
    )
    start, end = turns[len(turns) // 2].start, segments[-1].end
    assert {segment.speaker_index for segment in segments if segment.end < 8} == {0}
    score = score_turns(
        [turn for turn in turns if start <= turn.start and turn.end <= end],
        [Turn(s.start, s.end, str(s.speaker_index)) for s in segments if s.start >= start],
    )
    assert score.confusion < 0.05 * score.scored


def test_faint_background_before_the_first_turn_is_not_amplified(model):
    samples = load_demo_samples()[: 8 * 8000]
    background = 10 ** (-80 / 20) * samples[: 4 * 8000]
    segments = run_engine(model, np.concatenate([background, samples]))
    assert min(segment.start for segment in segments) > 3.8


def test_quiet_stream_is_amplified(model):
    samples = load_demo_samples()[: 40 * 8000]
    loud, quiet = (
        sum(segment.end - segment.start for segment in run_engine(model, gain * samples))
        for gain in (1, 10 ** (-30 / 20))
    )
    assert quiet == pytest.approx(loud, rel=0.05)


def test_second_voice_on_one_channel_gets_a_label(model):
    signals, _ = build_conversation(["agent", "customer"] * 3 + ["third", "customer"] * 4)
    samples = np.stack([signals["agent"] + signals["third"], signals["customer"]], axis=1)
    engine = OnlineDiarizer(model, 2)
    for end in range(engine.hop_samples, len(samples), engine.hop_samples):
        engine.process(samples[end - engine.hop_samples : end])
    assert [speaker.channel_index for speaker in engine.get_speakers()] == [0, 1, 0]
