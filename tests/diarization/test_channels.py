import numpy as np
import pytest
from synthetic_speech import (
    RATE,
    TURNS,
    build_conversation,
    compute_der,
    diarize,
    load_demo_samples,
)

import duologue
from duologue.core.types import Turn
from duologue.simulation.channel import apply_codec, generate_colored_noise

TRACKS, SPLIT_TURNS = build_conversation(["agent", "customer"] * 5)
AGENT, CUSTOMER = TRACKS["agent"], TRACKS["customer"]


def delay_samples(samples, seconds):
    return np.pad(samples, (int(seconds * RATE), 0))[: len(samples)]


def get_channels(call):
    return [(speaker.id, speaker.channel) for speaker in call.speakers]


@pytest.mark.parametrize(
    ("gain", "crosstalk_gain", "delay"),
    [(1, 0, 0), (0.05, 0, 0), (1, 0.1, 0), (1, 0.2, 0.25), (1, 0.05, 0.6), (0.2, 0.05, 0.1)],
)
def test_split_channels_exclude_crosstalk_and_echo(gain, crosstalk_gain, delay):
    left = AGENT + crosstalk_gain * delay_samples(CUSTOMER, delay)
    right = gain * CUSTOMER + crosstalk_gain * delay_samples(AGENT, delay)
    call = diarize(left, right)
    assert get_channels(call) == [("agent", 0), ("customer", 1)]
    assert compute_der(SPLIT_TURNS, call, identity=True) < 0.03


def test_noise_on_one_channel_does_not_mask_speech_on_the_other():
    left_noise, right_noise = np.random.default_rng(0).standard_normal((2, len(AGENT)), np.float32)
    level = AGENT[AGENT != 0].std()
    is_customer_turn = np.zeros(len(AGENT), bool)
    for turn in SPLIT_TURNS[1::4]:
        is_customer_turn[int(turn.start * RATE) : int(turn.end * RATE)] = True
    left = AGENT + level * left_noise * np.where(is_customer_turn, 1.5, 0.1)
    call = diarize(left.astype(np.float32), CUSTOMER + level / 3 * right_noise)
    assert get_channels(call) == [("agent", 0), ("customer", 1)]
    assert compute_der(SPLIT_TURNS, call, identity=True) < 0.02


def test_overlap_is_kept_on_both_channels():
    turns = [
        Turn(t.start - 2, t.end - 2, t.speaker) if t.speaker == "customer" else t
        for t in SPLIT_TURNS
    ]
    call = diarize(AGENT, np.roll(CUSTOMER, -2 * RATE))
    single_channel_turns = [diarize(AGENT).turns, diarize(np.roll(CUSTOMER, -2 * RATE)).turns]
    assert compute_der(turns, call, identity=True) < 0.03
    for name, expected_turns in zip(("agent", "customer"), single_channel_turns, strict=True):
        talk_time = call.metrics["speakers"][name]["talk_time"]
        assert talk_time == pytest.approx(sum(turn.duration for turn in expected_turns), abs=0.2)


DUPLICATE_TRANSFORMS = {
    "equal": lambda x: x,
    "inverted": lambda x: -x,
    "attenuated": lambda x: x / 30,
    "delayed": lambda x: delay_samples(x, 0.04),
    "gsm": lambda x: apply_codec(x, "gsm", None),
    "low_pass": lambda x: np.convolve(x, np.full(3, 1 / 3, np.float32), "same"),
    "silent": np.zeros_like,
    "noise_only": lambda x: generate_colored_noise(len(x), np.random.default_rng(0)) / 300,
}


@pytest.mark.parametrize("mode", ["auto", "mix"])
@pytest.mark.parametrize("transform", DUPLICATE_TRANSFORMS)
def test_duplicate_or_unused_channel_gives_mono_result(transform, mode):
    call = diarize(
        DUPLICATE_TRANSFORMS[transform](load_demo_samples()), load_demo_samples(), channels=mode
    )
    assert get_channels(call) == [("agent", None), ("customer", None)]
    assert compute_der(TURNS, call, identity=True) < 0.02


@pytest.mark.parametrize("method", ["bayes", "ivector"])
def test_downmix_keeps_both_speakers(method):
    for left, right, turns in [
        (AGENT, CUSTOMER, SPLIT_TURNS),
        (load_demo_samples(), -load_demo_samples(), TURNS),
    ]:
        call = diarize(left, right, channels="mix", method=method)
        assert get_channels(call) == [("agent", None), ("customer", None)]
        assert compute_der(turns, call, identity=True) < 0.1


def test_transfer_within_a_channel_adds_a_speaker():
    tracks, turns = build_conversation(["agent", "customer"] * 5 + ["third", "customer"] * 5)
    call = diarize(tracks["customer"], tracks["agent"] + tracks["third"], agent_channel="right")
    assert [(s.id, s.role, s.role_evidence, s.channel) for s in call.speakers] == [
        ("agent", "agent", "channel", 1),
        ("customer", "customer", "channel", 0),
        ("speaker_1", "agent", "channel", 1),
    ]
    assert duologue.score_turns(turns, call).confusion < 1


def test_mix_channel_with_both_legs_keeps_speaker_count():
    call = diarize(AGENT, CUSTOMER, AGENT + CUSTOMER)
    assert len(call.speakers) == 2
    assert compute_der(SPLIT_TURNS, call, identity=True) < 0.03


def test_mix_channel_with_one_leg_keeps_speaker_count():
    call = diarize(AGENT, AGENT + CUSTOMER)
    assert len(call.speakers) == 2
    assert compute_der(SPLIT_TURNS, call, identity=True) < 0.03


@pytest.mark.parametrize("count", [1, 3])
def test_speaker_count_option_applies_across_channels(count):
    assert len(diarize(AGENT, CUSTOMER, speakers=count).speakers) == count


def test_real_two_channel_calls(data):
    directory = data / "calls/stereo"
    calls = [duologue.diarize(path) for path in sorted(directory.glob("*.flac"))]
    assert [len(call.speakers) for call in calls] == [2] * 4
    assert duologue.score_turns(directory, calls).der < 0.025
