import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pytest
import soundfile
from synthetic_speech import build_conversation

import duologue
from duologue import DuologueWarning, Speaker, demo
from duologue.audio import open_audio
from duologue.core.diagnostics import collect_warnings
from duologue.diarization.model_file import get_shipped_model_path
from duologue.formats.rttm import read_rttm
from duologue.simulation.music import synthesize_music

RATE = 8000
SAMPLES = open_audio(demo.AUDIO).read()[:, 0]


@pytest.fixture(scope="module")
def diarizer():
    return duologue.Diarizer()


def list_warning_codes(diarizer, source):
    with collect_warnings() as emitted:
        call = diarizer.diarize(source)
    assert [warning.code for warning in emitted] == [warning.code for warning in call.warnings]
    return [warning.code for warning in call.warnings]


def test_option_keywords_match_options():
    assert list(duologue.OptionKeywords.__annotations__) == [
        field.name for field in fields(duologue.Options)
    ]


def test_threads_get_their_own_results_and_warnings(diarizer):
    sources = [(SAMPLES[: 20 * RATE], RATE), (np.zeros(RATE), RATE)] * 4
    with pytest.warns(DuologueWarning, match="no speech"), ThreadPoolExecutor(4) as pool:
        expected = [diarizer.diarize(source) for source in sources[:2]] * 4
        assert list(pool.map(diarizer.diarize, sources)) == expected
    assert expected[0].turns and "no_speech" not in dict(expected[0].warnings)


def test_overrides_share_the_loaded_model(tmp_path):
    path = shutil.copy(get_shipped_model_path("bayes"), tmp_path / "model.npz")
    diarizer = duologue.Diarizer(model=path)
    assert pickle.loads(pickle.dumps(diarizer)).options == diarizer.options
    path.unlink()
    call = diarizer.diarize(demo.AUDIO, speakers=1, agent_name="Ann")
    assert (len(call.speakers), call.agent_name) == (1, "Ann")
    assert len(diarizer.diarize(demo.AUDIO).speakers) == 2


def test_open_recording_keeps_its_path(diarizer):
    assert diarizer.diarize(open_audio(demo.AUDIO)).audio.locations == (str(demo.AUDIO),)


def test_clean_call_has_no_warnings(diarizer):
    assert list_warning_codes(diarizer, (SAMPLES / abs(SAMPLES).max(), RATE)) == []
    assert list_warning_codes(diarizer, (np.c_[SAMPLES, 0 * SAMPLES], RATE)) == []


def test_clipping_is_reported(diarizer):
    clipped_samples = np.clip(8 * SAMPLES / abs(SAMPLES).max(), -1, 1)
    assert "clipping" in list_warning_codes(diarizer, (clipped_samples, RATE))


def test_one_way_audio_is_reported(diarizer):
    samples = np.random.default_rng(0).normal(scale=1e-4, size=(len(SAMPLES), 2))
    for turn in read_rttm(demo.TURNS)["demo"]:
        if turn.speaker == "agent":
            sample_range = slice(round(turn.start * RATE), round(turn.end * RATE))
            samples[sample_range, 1] += SAMPLES[sample_range]
    assert "one_way_audio" in list_warning_codes(diarizer, (samples, RATE))


def test_stored_warning_has_no_path(diarizer, tmp_path):
    soundfile.write(path := tmp_path / "call.flac", SAMPLES, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(DuologueWarning, match="call.flac"):
        call = diarizer.diarize(path)
    assert "call.flac" not in dict(call.warnings)["truncated_audio"]


def test_interruptions_need_separate_channels_or_external_turns(diarizer):
    metrics = diarizer.diarize(demo.AUDIO).metrics
    assert metrics["interruptions"] is None
    assert "separate channels" in metrics["null_reasons"]["interruptions"]
    assert diarizer.diarize(demo.AUDIO, turns=demo.TURNS).metrics["interruptions"] == 0
    agent, customer = build_conversation(["agent", "customer"] * 2)[0].values()
    overlapping_channels = np.c_[agent, np.roll(customer, -2 * RATE)]
    assert diarizer.diarize((overlapping_channels, RATE)).metrics["interruptions"] > 0


@pytest.fixture(scope="module")
def hold_call(diarizer):
    """A call with 15 s of hold music, and its audio."""
    music = synthesize_music(15 * RATE, np.random.default_rng(0))
    split_index = 22 * RATE
    parts = SAMPLES[:split_index], music * SAMPLES.std() / music.std(), SAMPLES[split_index:]
    source = np.concatenate(parts, dtype=np.float32), RATE
    call = diarizer.diarize(source, agent_name="Ann")
    assert call.metrics["hold_estimate"] > 10
    return source, call


@pytest.mark.parametrize("suffix", ["rttm", "json"])
def test_unedited_turns_keep_sounds_confidences_and_name(diarizer, hold_call, tmp_path, suffix):
    source, call = hold_call
    call.write(tmp_path / "audio.rttm")
    call.write(tmp_path / "audio.json")
    restored = diarizer.diarize(source, turns=tmp_path / f"audio.{suffix}")
    assert (restored.turns, restored.sounds) == (call.turns, call.sounds)
    assert (restored.metrics, restored.agent_name) == (call.metrics, "Ann")


def test_rttm_alone_keeps_the_hold(diarizer, hold_call, tmp_path):
    source, call = hold_call
    call.write(path := tmp_path / "audio.rttm")
    restored = diarizer.diarize(source, turns=path)
    assert restored.metrics["hold_stretches"] == call.metrics["hold_stretches"]
    assert (restored.sounds[0].start, restored.sounds[-1].end) == pytest.approx((22, 37), abs=1.5)


def test_edited_rttm_keeps_roles_and_unedited_confidences(diarizer, hold_call, tmp_path):
    source, call = hold_call
    # The roles are the opposite of what the audio suggests, so only the JSON can supply them.
    ids = {"agent": "Ann Lee", "customer": "speaker_2"}
    turns = [turn._replace(speaker=ids[turn.speaker]) for turn in call.turns]
    speakers = Speaker("Ann Lee", "customer", "turns"), Speaker("speaker_2", "agent", "turns")
    original = replace(call, turns=tuple(turns), speakers=speakers)
    original.write(tmp_path / "audio.json")
    turns = [t._replace(speaker="7") if t.speaker == "speaker_2" else t for t in turns]
    turns[0] = turns[0]._replace(end=turns[0].end - 1, confidence=1.0)
    replace(original, turns=tuple(turns)).write(tmp_path / "audio.rttm")

    corrected = diarizer.diarize(source, turns=tmp_path)
    assert [(s.id, s.role) for s in corrected.speakers] == [("Ann Lee", "customer"), ("7", "agent")]
    assert [turn.confidence for turn in corrected.turns] == [turn.confidence for turn in turns]
