import json
import subprocess
import sys

import numpy as np
import pytest
from synthetic_speech import (
    RATE,
    TURNS,
    build_conversation,
    compute_der,
    diarize,
    get_speaker_samples,
    load_demo_samples,
)

import duologue
from duologue import demo
from duologue.audio.encoder import write_audio
from duologue.core.types import Turn
from duologue.simulation.channel import HARD_CHANNEL, generate_colored_noise, scale_to_level
from duologue.simulation.music import synthesize_music
from duologue.simulation.sounds import synthesize_ringback

METHODS = pytest.mark.parametrize("method", ["bayes", "ivector"])


def delay_turns(turns, seconds, after=0.0):
    offsets = [seconds * (turn.start >= after) for turn in turns]
    return [Turn(t.start + s, t.end + s, t.speaker) for t, s in zip(turns, offsets, strict=True)]


@pytest.mark.parametrize("gain", [0.01, 1.0])
def test_demo_call_at_any_gain(gain):
    call = diarize(gain * load_demo_samples())
    assert [speaker.id for speaker in call.speakers] == ["agent", "customer"]
    assert compute_der(TURNS, call, identity=True) < 0.02
    assert list(call.turns) == sorted(call.turns)
    assert all(0 <= t.start < t.end <= call.duration for t in call.turns)
    assert all(0 <= turn.confidence <= 1 for turn in call.turns)


def test_narrowband_noisy_channel():
    rng = np.random.default_rng(0)
    noisy = scale_to_level(load_demo_samples(), -22) + scale_to_level(
        generate_colored_noise(len(load_demo_samples()), rng, 1), -37
    )
    assert compute_der(TURNS, diarize(HARD_CHANNEL.apply(noisy, rng)), identity=True) < 0.04


@METHODS
@pytest.mark.parametrize("sample_count", [1, 159, 1281, 10 * RATE])
def test_silence_has_no_turns(method, sample_count):
    call = diarize(np.zeros(sample_count, np.float32), method=method)
    assert (call.turns, call.speakers) == ((), ())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "synthesize", [synthesize_music, synthesize_ringback, generate_colored_noise]
)
def test_music_tones_and_noise_have_no_turns(synthesize, seed):
    call = diarize(
        scale_to_level(synthesize(20 * RATE, np.random.default_rng(seed)), -24), speakers=2
    )
    assert call.turns == ()
    expected_kinds = {
        synthesize_music: {"music"},
        synthesize_ringback: {"tone"},
        generate_colored_noise: set(),
    }
    assert {sound.kind for sound in call.sounds} == expected_kinds[synthesize]


def test_held_out_music_has_no_turns(data):
    tracks = sorted(data.glob("noise/music_*"))
    assert len(tracks) == 4
    assert [duologue.diarize(track).turns for track in tracks] == [()] * 4


@METHODS
@pytest.mark.parametrize("voice", ["agent", "customer"])
def test_two_seconds_of_speech_are_one_speaker_without_a_role(method, voice):
    call = diarize(np.pad(get_speaker_samples(voice)[: 2 * RATE], RATE), method=method)
    assert [(speaker.id, speaker.role) for speaker in call.speakers] == [("speaker_1", None)]
    assert compute_der([Turn(1, 3, voice)], call) < 0.2


def test_ringback_and_hold_music_are_sounds_not_speakers():
    rng = np.random.default_rng(5)
    ringback, music = (
        scale_to_level(synthesize_ringback(12 * RATE, rng), -24),
        scale_to_level(synthesize_music(40 * RATE, rng), -26),
    )
    hold_start = TURNS[8].start - 0.1
    before, after = np.split(load_demo_samples(), [int(hold_start * RATE)])
    call = diarize(np.concatenate([ringback, before, music, after]))
    assert (
        compute_der(delay_turns(delay_turns(TURNS, 40, hold_start), 12), call, identity=True) < 0.02
    )
    tone, hold = json.loads(call.render("json"))["sounds"]
    assert (tone["kind"], hold["kind"]) == ("tone", "music")
    assert tone["start"] < 0.2 < 6 < tone["end"] < 12.2
    assert (hold["start"], hold["end"]) == pytest.approx((12 + hold_start, 52 + hold_start), abs=1)


def test_speech_over_quiet_music_is_speech():
    music = scale_to_level(
        synthesize_music(len(load_demo_samples()), np.random.default_rng(1)), -42
    )
    assert (
        compute_der(TURNS, diarize(scale_to_level(load_demo_samples(), -22) + music), identity=True)
        < 0.04
    )


def test_long_initial_noise_adds_no_speaker():
    rng = np.random.default_rng(0)
    noise = scale_to_level(generate_colored_noise(180 * RATE, rng), -34)
    noise *= np.interp(np.arange(len(noise)), np.arange(180) * RATE, rng.uniform(0.2, 2, 180))
    call = diarize(np.concatenate([noise, load_demo_samples()]))
    assert len(call.speakers) == 2
    assert compute_der(delay_turns(TURNS, 180), call, identity=True) < 0.02


@pytest.mark.parametrize(
    "speakers",
    [["agent"] * 8, ["agent", "customer"] * 4, ["agent", "customer"] * 5 + ["third", "agent"] * 4],
)
def test_speaker_count_is_estimated(speakers):
    tracks, turns = build_conversation(speakers)
    call = diarize(sum(tracks.values()))
    assert len(call.speakers) == len(tracks)
    assert duologue.score_turns(turns, call).confusion < 1


@pytest.mark.parametrize(
    ("options", "count"),
    [
        *(({"speakers": count}, count) for count in (1, 2, 3, 8)),
        ({"min_speakers": 3}, 3),
        ({"max_speakers": 1}, 1),
        ({"min_speakers": 1, "max_speakers": 9}, 2),
    ],
)
def test_speaker_count_respects_bounds(options, count):
    assert len(diarize(load_demo_samples(), **options).speakers) == count


@pytest.mark.parametrize("position_seconds", [0, 14])
@pytest.mark.parametrize("peak", [0.05, 0.003])
@pytest.mark.parametrize("sample_count", [8, RATE // 2])
def test_loud_beep_or_click_costs_no_speech(sample_count, peak, position_seconds):
    samples = load_demo_samples() * (peak / np.abs(load_demo_samples()).max())
    sound = np.pad(0.7 * np.sin(np.arange(sample_count) * 0.8), (0, RATE - sample_count))
    call = diarize(np.insert(samples, position_seconds * RATE, sound))
    assert compute_der(delay_turns(TURNS, 1, position_seconds), call) < 0.03


def test_beep_on_both_channels_does_not_merge_them():
    tracks, turns = build_conversation(["agent", "customer"] * 3)
    beep = np.pad(0.9 * np.sin(np.arange(RATE // 2) * 0.8), (0, RATE // 2)).astype(np.float32)
    call = diarize(*(np.concatenate([beep, 0.1 * track]) for track in tracks.values()))
    assert sorted(speaker.channel for speaker in call.speakers) == [0, 1]
    assert compute_der(delay_turns(turns, 1), call) < 0.02


def build_overlapped_call():
    """Return a call in which the customer starts 2 s before each turn of the agent ends."""
    tracks, turns = build_conversation(["agent", "customer"] * 5, seconds=5.0)
    samples = tracks["agent"] + np.roll(tracks["customer"], int(-2.5 * RATE))
    return samples, [(turn.end - 2, turn.end) for turn in turns[::2]]


def test_overlapped_speech_gets_both_speakers():
    samples, overlaps = build_overlapped_call()
    call = diarize(samples, speakers=2)
    times = np.arange(0, call.duration, 0.02)
    is_detected = sum((turn.start <= times) & (times < turn.end) for turn in call.turns) > 1
    is_expected = sum((start <= times) & (times < end) for start, end in overlaps) > 0
    assert is_detected[is_expected].mean() > 0.3
    assert is_expected[is_detected].mean() > 0.8


def test_confidence_is_high_for_right_turns_and_low_for_a_forced_split():
    def compute_mean_confidence(call):
        return np.mean([turn.confidence for turn in call.turns])

    assert compute_mean_confidence(diarize(load_demo_samples())) > 0.9
    assert compute_mean_confidence(diarize(get_speaker_samples("agent"), speakers=3)) < 0.7


def test_a_speaker_keeps_one_label_through_a_long_recording():
    call = diarize(np.tile(load_demo_samples(), 20))
    turns = [t for n in range(20) for t in delay_turns(TURNS, n * len(load_demo_samples()) / RATE)]
    assert len(call.speakers) == 2
    assert compute_der(turns, call, identity=True) < 0.02


@METHODS
def test_output_is_deterministic(method):
    command = [sys.executable, "-m", "duologue", "diarize", demo.AUDIO, "--format=json"]
    outputs = {subprocess.check_output([*command, "--method", method], text=True) for _ in range(2)}
    assert outputs == {duologue.diarize(demo.AUDIO, method=method).render("json")}


@METHODS
def test_mp3_result_matches_wav(tmp_path, method):
    for name in ("call.wav", "call.mp3"):
        write_audio(tmp_path / name, load_demo_samples(), RATE)
    wav, mp3 = (duologue.diarize(tmp_path / n, method=method) for n in ("call.wav", "call.mp3"))
    assert compute_der(wav, mp3, identity=True) < 0.02


def test_real_calls(data):
    directory = data / "calls/mono"
    calls = [duologue.diarize(path) for path in sorted(directory.glob("*.flac"))]
    score = duologue.score_turns(directory, calls)
    assert sum(len(call.speakers) == 2 for call in calls) >= 12
    assert score.der < 0.055
    assert score.confusion / score.scored < 0.005


@pytest.mark.parametrize(
    ("method", "unused_modules"), [("bayes", {"numba", "scipy"}), ("ivector", {"onnxruntime"})]
)
def test_method_imports_only_its_dependencies(method, unused_modules):
    script = f"import duologue, sys; duologue.diarize(sys.argv[1], {method=}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, demo.AUDIO], text=True)
    assert not unused_modules & set(modules.split())
