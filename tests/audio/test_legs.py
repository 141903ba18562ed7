import numpy as np
import pytest
from audio_formats import save_audio, synthesize_voice

from duologue.audio import Legs, find_leg_partner, open_audio
from duologue.audio.leg_check import describe_leg_mismatch
from duologue.core.errors import DuologueWarning


@pytest.mark.parametrize(
    ("name", "partner"),
    [
        ("a-in.wav", "a-out.wav"),
        ("x-in/log-in-out.gsm", "x-in/log-in-in.gsm"),
        ("A-IN.WAV", "A-OUT.WAV"),
        ("login.wav", None),
        ("a-in/b.wav", None),
    ],
)
def test_find_leg_partner(name, partner):
    assert find_leg_partner(name) == partner


def test_legs_of_different_rates_and_durations_become_two_channels(tmp_path):
    near, far = synthesize_voice(31), synthesize_voice(35, seed=1)
    first, second = (
        save_audio(".sln16", tmp_path, near, "a-in"),
        save_audio("FLAC", tmp_path, far, "a-out"),
    )
    call = open_audio(Legs(first, second))
    assert (call.rate, call.channels, call.stated_duration) == (16000, 2, 35)
    expected = np.c_[np.pad(near, (0, 4 * 8000)), far]
    assert np.abs(call.read() - expected).mean() < 1e-4
    assert call.digest() != open_audio(Legs(second, first)).digest()


def test_call_name_omits_direction(tmp_path):
    legs = [save_audio(".ulaw", tmp_path, synthesize_voice(1), stem) for stem in ("a-in", "a-out")]
    assert open_audio(Legs(*legs)).name == str(tmp_path / "a.ulaw")


def synthesize_legs(seconds, seed):
    """Return two parties that alternate in turns of 1 to 4 s, with pauses of 0.6 s."""
    rng = np.random.default_rng(seed)
    legs, start = np.zeros((2, seconds * 8000), "float32"), 0
    for index in range(seconds):
        turn = legs[index % 2, start : start + rng.integers(8000, 32000)]
        syllables = rng.uniform(0.1, 1, 50).repeat(800)[: len(turn)]
        turn[:] = synthesize_voice(4, seed * 1000 + index)[: len(turn)] * syllables
        start += len(turn) + 4800
    return legs


def find_mismatch(first, second):
    return describe_leg_mismatch(open_audio((first, 8000)), open_audio((second, 8000)))


@pytest.mark.parametrize(("seconds", "paired"), [(20, True), (17, True), (8, False)])
def test_legs_must_have_similar_durations(seconds, paired, tmp_path):
    near, far = synthesize_legs(20, 0)
    without_stated_duration = open_audio(
        save_audio("AAC, 24 kb/s", tmp_path, far[: seconds * 8000])
    )
    mismatch = describe_leg_mismatch(open_audio((near, 8000)), without_stated_duration)
    assert mismatch is None if paired else "durations differ" in mismatch


def test_legs_are_accepted_with_echo_silence_or_a_copy():
    near, far = synthesize_legs(40, 0)
    assert find_mismatch(near, far) is None
    assert find_mismatch(near + np.roll(far, 2000) / 2, far + np.roll(near, 2000) / 2) is None
    assert find_mismatch(near, np.zeros_like(near)) is None
    assert find_mismatch(near + far, near + far) is None


def test_unrelated_calls_are_rejected():
    calls = [synthesize_legs(40, seed).sum(axis=0) for seed in (1, 2)]
    assert "do not take turns" in find_mismatch(*calls)


@pytest.mark.parametrize(("speaker_count", "is_accepted"), [(1, True), (2, False)])
def test_speaker_count_decides_a_doubtful_pair(speaker_count, is_accepted):
    calls = [synthesize_legs(8, seed).sum(axis=0) for seed in (1, 2)]
    first, second = (open_audio((np.pad(call, (0, 60 * 8000)), 8000)) for call in calls)
    assert describe_leg_mismatch(first, second) is None
    assert (describe_leg_mismatch(first, second, lambda _: speaker_count) is None) == is_accepted


def test_warning_of_a_truncated_leg_is_emitted_once_and_kept(tmp_path):
    paths = [save_audio("WAV, 16-bit", tmp_path, synthesize_voice(2), stem) for stem in "ab"]
    paths[1].write_bytes(paths[1].read_bytes()[:-1000])
    recording = open_audio(Legs(*paths))
    with pytest.warns(DuologueWarning) as emitted:
        recording.read()
        recording.read()
    assert len(emitted) == 1
    assert [warning.code for warning in recording.warnings] == ["truncated_audio"]
