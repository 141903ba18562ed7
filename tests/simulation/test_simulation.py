from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import correlate, welch
from synthetic_speech import RATE, TURNS, load_demo_samples, write_corpus

from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.cli.main import cli
from duologue.formats.rttm import read_rttm
from duologue.simulation.call import SimulationConfig, simulate_call
from duologue.simulation.channel import CODECS, TelephoneChannel, compute_active_level
from duologue.simulation.corpus import read_speakers, sample_speakers
from duologue.simulation.energy_vad import (
    LABEL_SHIFT_SAMPLES,
    compute_speech_mask,
    estimate_median_pitch,
    is_aligned,
)
from duologue.simulation.sounds import SoundLibrary


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("speech"))


@pytest.fixture(scope="module")
def speakers(manifest):
    return read_speakers(manifest)


def simulate(speakers, count=2, seed=0, **config):
    rng = np.random.default_rng(seed)
    return simulate_call(
        sample_speakers(speakers, count, False, rng),
        SimulationConfig(**config),
        SoundLibrary(),
        rng,
    )


@pytest.mark.parametrize("codec", CODECS)
def test_channel_keeps_alignment_and_sets_level(codec):
    speech = load_demo_samples()[: 8 * RATE + 13]
    output = TelephoneChannel(low_cutoff_hz=60, codec=codec, level_db=-28).apply(
        speech, np.random.default_rng(0)
    )
    assert len(output) == len(speech)
    assert abs(correlate(output, speech).argmax() - len(speech) + 1) <= 8
    assert 20 * np.log10(compute_active_level(output)) == pytest.approx(-28, abs=2)


def test_channel_is_band_limited():
    rng = np.random.default_rng(0)
    frequencies_hz, power = welch(
        TelephoneChannel(codec="none").apply(rng.standard_normal(80000, np.float32), rng), RATE
    )
    passband = power[(frequencies_hz > 500) & (frequencies_hz < 3100)]
    assert passband.max() < 2 * passband.min()
    assert power[(frequencies_hz < 130) | (frequencies_hz > 3750)].max() < passband.mean() / 100


def test_labels_are_aligned_only_with_their_own_leg():
    intervals = {
        name: [(t.start, t.end) for t in TURNS if t.speaker == name]
        for name in ("agent", "customer")
    }
    samples, leg = load_demo_samples(), np.zeros_like(load_demo_samples())
    for start, end in (np.array(intervals["agent"]) * RATE).astype(int):
        leg[start:end] = samples[start:end]
    assert is_aligned(leg, intervals["agent"])
    assert not is_aligned(leg, intervals["customer"])
    assert not is_aligned(leg, [])


def test_speech_and_its_pitch_are_found_in_clean_audio():
    time = np.arange(3 * RATE) / RATE
    voiced = sum(np.sin(2 * np.pi * 160 * harmonic * time) / harmonic for harmonic in range(1, 12))
    noise = np.random.default_rng(0).normal(0, 1e-3, len(time))
    samples = (0.1 * voiced * ((time > 1) & (time < 2)) + noise).astype(np.float32)
    samples[2000] = 0.9  # A click.
    mask = compute_speech_mask(samples)
    assert np.flatnonzero(mask)[[0, -1]] == pytest.approx([100, 199], abs=2)
    assert estimate_median_pitch(samples, mask) == pytest.approx(160, rel=0.03)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_labels_cover_the_energy_of_each_channel(speakers, count):
    call = simulate(speakers, count, seconds=60, stereo=True)
    assert call.speech.any(axis=0).tolist() == [True] * count
    assert min(call.turns).speaker == "agent"
    customer = np.arange(count) == 1
    for channel, is_on_channel in enumerate([~customer, customer][:count]):
        power = np.square(call.samples[:, channel]).reshape(-1, LABEL_SHIFT_SAMPLES).mean(axis=1)
        assert power[call.speech[:, is_on_channel].any(axis=1)].sum() > 0.95 * power.sum()


def test_overlap_follows_its_option(speakers):
    def measure_overlap(probability):
        active_counts = simulate(
            speakers, seconds=120, overlap=probability, line="hard"
        ).speech.sum(axis=1)
        return np.mean(active_counts > 1)

    assert measure_overlap(0) == 0 < measure_overlap(0.15) < measure_overlap(0.6) < 0.3


def test_ringback_and_hold_only_delay_the_speech(speakers):
    plain, with_hold = (simulate(speakers, seconds=30, ringback=s, hold=2 * s) for s in (0, 5))
    assert [(sound.kind, sound.end - sound.start) for sound in with_hold.sounds] == [
        ("tone", 5),
        ("music", pytest.approx(10)),
    ]
    inserted_frames = [
        np.arange(round(100 * start), round(100 * end)) for start, end, _ in with_hold.sounds
    ]
    assert np.array_equal(
        np.delete(with_hold.speech, np.concatenate(inserted_frames), axis=0), plain.speech
    )


def test_similar_speakers_share_corpus_and_language(speakers):
    candidates = [
        replace(
            speakers[0], speaker=str(n), corpus=str(n % 2), language=str(n % 3), pitch=90 + 2 * n
        )
        for n in range(90)
    ]
    for seed in range(20):
        one, other = sample_speakers(candidates, 2, True, np.random.default_rng(seed))
        assert (one.corpus, one.language) == (other.corpus, other.language)
        assert 0 < abs(np.log2(one.pitch / other.pitch)) < 0.25


def test_the_command_writes_the_same_calls_for_the_same_seed(manifest, tmp_path):
    def run_command(directory, *options):
        arguments = ["simulate", manifest, "-o", tmp_path / directory, "--calls=2", "--seconds=10"]
        result = CliRunner().invoke(cli, [*map(str, arguments), *options])
        return result.exit_code, [
            path.read_bytes() for path in sorted(tmp_path.glob(f"{directory}/*"))
        ]

    options = ["--stereo", "--first=customer", "--noise=20", "--hold=3"]
    assert (
        run_command("a", *options)
        == run_command("b", *options)
        != run_command("c", *options, "--seed=1")
    )
    audio = open_audio(tmp_path / "a/call_0001.flac")
    turns = read_rttm(tmp_path / "a/call_0001.rttm")["call_0001"]
    assert (audio.channels, turns[0].speaker) == (2, "customer")
    assert max(turn.end for turn in turns) + 2 >= 13 and turns[-1].end < audio.stated_duration


def test_command_replaces_only_its_own_recordings(manifest, tmp_path):
    def run_command(*options):
        arguments = ["simulate", str(manifest), "-o", str(tmp_path), "--calls=1", "--seconds=5"]
        return CliRunner().invoke(cli, [*arguments, *options]).exit_code

    write_audio(path := tmp_path / "call_0000.flac", load_demo_samples()[:RATE], RATE)
    content = path.read_bytes()
    assert (run_command(), path.read_bytes()) == (1, content)
    assert run_command("--force") == run_command("--seed=1") == 0
    assert path.read_bytes() != content
