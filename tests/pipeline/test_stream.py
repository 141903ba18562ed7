import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from synthetic_speech import RATE, TURNS, build_conversation, get_speaker_samples, load_demo_samples

import duologue
from duologue import InputError, Turn, UsageError, demo
from duologue.cli.main import cli
from duologue.core.diagnostics import collect_warnings
from duologue.core.types import join_turns
from duologue.simulation.music import synthesize_music

SAMPLES = load_demo_samples()
PCM = np.round(SAMPLES[: 20 * RATE] * 32767).astype("<i2")


@pytest.fixture(scope="module")
def diarizer():
    return duologue.Diarizer()


def run_stream(diarizer, samples, packet_size=160, **options):
    """Return every event, checking that none claims more audio than was fed."""
    events = []
    with diarizer.open_stream(**options) as stream:
        for start in range(0, len(samples), packet_size):
            new_events = stream.feed(samples[start : start + packet_size])
            assert all(event.audio_time <= stream.duration + 1e-6 for event in new_events)
            events += new_events
        return [*events, *stream.flush(), stream.build_result_event()]


def select_events(events, event_type):
    return [event for event in events if event.type == event_type]


def join_segments(events):
    return join_turns(Turn(e.start, e.end, e.speaker) for e in select_events(events, "segment"))


def compute_live_der(reference_turns, events):
    return duologue.score_turns({"call": reference_turns}, {"call": join_segments(events)}).der


@pytest.fixture(scope="module")
def demo_events(diarizer):
    return run_stream(diarizer, SAMPLES)


def test_segments_match_the_reference(demo_events):
    assert compute_live_der(TURNS, demo_events) < 0.15


def test_result_equals_offline_result(diarizer, demo_events):
    (event,) = select_events(demo_events, "result")
    assert event is demo_events[-1]
    assert event.result == diarizer.diarize((SAMPLES, RATE), recording="stream")
    assert event.speaker_ids == {"speaker_1": "agent", "speaker_2": "customer"}
    assert json.loads(event.to_json())["result"] == json.loads(event.result.render("json"))


def test_speakers_are_announced_first_and_get_roles(demo_events):
    roles = {}
    for event in demo_events:
        if event.type == "speaker":
            roles[event.speaker] = event.role
        assert event.type != "segment" or event.speaker in roles
    assert roles == {"speaker_1": "agent", "speaker_2": "customer"}


def test_last_metrics_sum_the_segments(demo_events):
    *earlier_events, last_event = select_events(demo_events, "metrics")
    assert len(earlier_events) >= 10
    for speaker, metrics in last_event.metrics["speakers"].items():
        durations = [t.duration for t in join_segments(demo_events) if t.speaker == speaker]
        assert metrics["talk_time"] == pytest.approx(sum(durations))


@pytest.mark.parametrize(("rate", "latency"), [(8000, 1.0), (44100, 1.0), (16000, 0.5), (8000, 3)])
def test_segments_meet_the_latency_for_any_packet_size(diarizer, rate, latency):
    samples = soxr.resample(SAMPLES[: 12 * RATE + 77], RATE, rate)
    options = {"sample_rate": rate, "latency": latency}
    events = run_stream(diarizer, samples, 113, **options)
    assert run_stream(diarizer, samples, len(samples), **options) == events
    segments_by_speaker = defaultdict(list)
    for event in select_events(events, "segment"):
        assert event.start < event.end <= event.audio_time + 1e-3
        assert event.audio_time - event.start <= latency + 1e-9
        segments_by_speaker[event.speaker].append(event)
    assert segments_by_speaker
    for segments in segments_by_speaker.values():
        assert all(first.end <= second.start for first, second in pairwise(segments))


def test_bytes_integers_and_floats_give_the_same_events(diarizer):
    expected = run_stream(diarizer, PCM / 32768)
    assert run_stream(diarizer, PCM) == expected
    assert run_stream(diarizer, PCM.tobytes(), 333, raw="s16le:8000:1") == expected


def test_two_channel_stream_uses_its_channels(diarizer):
    signals, turns = build_conversation(["agent", "customer"] * 3)
    samples = np.stack(list(signals.values()), axis=1)
    events = run_stream(diarizer, samples, channel_count=2, agent_channel="right")
    roles = {event.channel: event.role for event in select_events(events, "speaker")}
    assert roles == {0: "customer", 1: "agent"}
    assert compute_live_der(turns, events) < 0.2


def test_new_voice_can_appear_late(diarizer):
    signals, turns = build_conversation(["agent", "customer"] * 3 + ["third", "agent"] * 3)
    events = run_stream(diarizer, sum(signals.values()))
    assert len({turn.speaker for turn in join_segments(events)}) == 3
    assert compute_live_der(turns, events) < 0.3


def test_enrolled_voice_is_named(tmp_path):
    soundfile.write(tmp_path / "maria.wav", get_speaker_samples("agent"), RATE)
    duologue.enroll("Maria", tmp_path / "maria.wav", voices=tmp_path / "voices.npz")
    events = run_stream(duologue.Diarizer(voices=tmp_path / "voices.npz"), SAMPLES)
    names = {event.speaker: event.name for event in select_events(events, "speaker")}
    assert names == {"speaker_1": "Maria", "speaker_2": None}


def test_hold_music_gives_sound_events(diarizer):
    music = synthesize_music(15 * RATE, np.random.default_rng(0))
    samples = np.concatenate([SAMPLES[: 10 * RATE], music * SAMPLES.std() / music.std()])
    sounds = select_events(run_stream(diarizer, samples), "sound")
    assert sum(sound.end - sound.start for sound in sounds if sound.kind == "music") > 10


@pytest.mark.parametrize("sample_count", [0, 1, 2560, 3 * RATE])
def test_silent_stream_has_a_result_without_turns(diarizer, sample_count):
    with collect_warnings():
        *events, last_event = run_stream(diarizer, np.zeros(sample_count))
    assert select_events(events, "segment") == []
    assert last_event.result.turns == ()
    assert "no_speech" in dict(last_event.result.warnings)


@pytest.mark.parametrize(
    ("packet", "cause"),
    [(np.array([0, np.nan]), "NaN"), (np.zeros((9, 2)), "shape"), (np.array([2**30]), "16 bits")],
)
def test_invalid_packet_is_discarded(diarizer, packet, cause):
    with diarizer.open_stream() as stream:
        stream.feed(PCM)
        with pytest.raises(InputError, match=cause):
            stream.feed(packet)
        assert stream.finish().duration == 20


@pytest.mark.parametrize(
    "options",
    [
        {"latency": 0.01},
        {"latency": float("nan")},
        {"method": "ivector"},
        {"turns": demo.TURNS},
        {"raw": "ulaw:8000:1", "sample_rate": 16000},
        {"sample_rate": "8000"},
    ],
)
def test_invalid_options_raise_usage_error(diarizer, options):
    with pytest.raises(UsageError):
        diarizer.open_stream(**options)


def test_closed_stream_rejects_packets(diarizer):
    with diarizer.open_stream() as stream, pytest.raises(UsageError, match="unknown format"):
        stream.feed(b"\0\0")
    with pytest.raises(UsageError, match="has ended"):
        stream.feed(PCM)
    with pytest.raises(UsageError, match="is closed"):
        stream.finish()


def test_command_ends_with_the_result_of_diarize(diarizer):
    output = CliRunner().invoke(cli, ["stream", str(demo.AUDIO)], catch_exceptions=False).stdout
    events = [json.loads(line) for line in output.splitlines()]
    assert {event["type"] for event in events} == {"speaker", "segment", "metrics", "result"}
    assert events[-1]["result"] == json.loads(diarizer.diarize(demo.AUDIO).render("json"))


@pytest.mark.parametrize("container", ["RAW", "WAV"])
def test_command_prints_events_before_its_pipe_ends(tmp_path, container):
    soundfile.write(path := tmp_path / "audio", PCM, RATE, "ULAW", format=container)
    data = path.read_bytes()
    command = [sys.executable, "-m", "duologue", "stream", "-"]
    command += ["--raw", "ulaw:8000:1"] if container == "RAW" else []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data[: 4 * RATE])
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["audio_time"] <= 4
        output, _ = process.communicate(data[4 * RATE :])
    assert process.returncode == 0
    assert json.loads(output.splitlines()[-1])["result"]["duration"] == 20


def test_command_warns_that_piped_opus_is_not_live():
    result = CliRunner().invoke(cli, ["stream", "-"], input=demo.AUDIO.read_bytes())
    assert "before any event" in result.stderr
    assert json.loads(result.stdout.splitlines()[-1])["result"]["turns"]
