import numpy as np
import pytest
from synthetic_speech import RATE, build_conversation, get_speaker_samples

import duologue
from duologue.audio.encoder import write_audio
from duologue.core.diagnostics import collect_warnings
from duologue.core.progress import skip_progress
from duologue.finetuning import collection
from duologue.finetuning.music import MusicMatcher
from duologue.finetuning.site_call import SiteCall
from duologue.formats.rttm import format_rttm
from duologue.simulation.channel import TelephoneChannel

TRACKS, TURNS = build_conversation(["agent", "customer"] * 3)
STEREO = np.stack(list(TRACKS.values()), axis=1)
MONO = STEREO.sum(axis=1)


def collect_calls(directory, turns=None, matcher=None):
    with collect_warnings() as warnings:
        result = collection.collect_calls(
            directory,
            calls=None,
            turns=turns,
            options=duologue.Options(),
            matcher=matcher,
            seed=0,
            progress=skip_progress,
        )
    return result, warnings


def collect(directory, turns=None, matcher=None):
    (calls, errors, _), warnings = collect_calls(directory, turns, matcher)
    return {call.recording: call for call in calls}, errors, warnings


def write_calls(directory, **samples_by_name):
    for name, samples in samples_by_name.items():
        write_audio(directory / f"{name}.wav", samples, RATE)
    return directory


def test_speakers_of_unlabeled_calls_are_counted(tmp_path):
    write_calls(tmp_path, stereo=STEREO, mono=MONO, voicemail=STEREO * [0, 1], silence=0 * MONO)
    result, _ = collect_calls(tmp_path)
    assert sorted(result.unlabeled_speaker_counts) == [1, 2]


def test_channels_give_labels_and_other_files_are_named(tmp_path):
    copies = np.stack([MONO, MONO / 2], axis=1)
    legs = {"legs-in": STEREO[:, 0], "legs-out": STEREO[:, 1]}
    write_calls(tmp_path, stereo=STEREO, mono=MONO, copies=copies, **legs)
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    calls, errors, warnings = collect(tmp_path)
    assert list(calls) == ["legs", "stereo"]
    for call in calls.values():
        assert duologue.score_turns(TURNS, call.turns).der < 0.1
    assert [error.path for error in errors] == [str(tmp_path / "broken.wav")]
    skipped = {w.path for w in warnings if w.code == "unlabeled_call"}
    assert skipped == {str(tmp_path / "mono.wav"), str(tmp_path / "copies.wav")}


def test_turns_label_mono_calls_and_channels_label_the_rest(tmp_path):
    write_calls(tmp_path / "calls", mono=MONO, stereo=STEREO)
    (tmp_path / "mono.rttm").write_text(format_rttm("mono", TURNS))
    calls, errors, _ = collect(tmp_path / "calls", turns=tmp_path)
    assert (list(calls), errors) == (["mono", "stereo"], [])
    assert duologue.score_turns(TURNS, calls["mono"].turns, identity=True).der == 0


@pytest.mark.parametrize(
    "turns",
    [
        [turn._replace(start=10 * turn.start, end=10 * turn.end) for turn in TURNS],
        TURNS[:1],
        [turn._replace(start=turn.start + 1.5, end=turn.end + 0.1) for turn in TURNS],
    ],
    ids=["too_long", "incomplete", "shifted"],
)
def test_turns_that_do_not_fit_are_named(tmp_path, turns):
    write_calls(tmp_path / "calls", mono=MONO)
    (tmp_path / "mono.rttm").write_text(format_rttm("mono", turns))
    calls, (error,), _ = collect(tmp_path / "calls", turns=tmp_path)
    assert not calls
    assert error.path == str(tmp_path / "mono.rttm")
    assert "mono.wav" in error.cause


@pytest.mark.parametrize("is_rerun", [False, True])
def test_only_corrected_results_are_labels(tmp_path, is_rerun):
    directory = write_calls(tmp_path / "calls", corrected=MONO, untouched=MONO)
    results = tmp_path / "results"
    with collect_warnings():
        list(duologue.diarize_many(directory, results, jobs=1))
        (results / "corrected.rttm").write_text(format_rttm("corrected", TURNS))
        if is_rerun:
            list(duologue.diarize_many(directory, results, jobs=1))
    calls, errors, warnings = collect(directory, turns=results)
    assert (list(calls), errors) == (["corrected"], [])
    assert duologue.score_turns(TURNS, calls["corrected"].turns).der == 0
    assert [w.path for w in warnings if "uncorrected" in w.cause] == [
        str(directory / "untouched.wav")
    ]


def test_known_prompt_is_not_labeled_as_speech(tmp_path):
    prompt = get_speaker_samples("third")[: 8 * RATE]
    received = TelephoneChannel(codec="gsm", signal_to_noise=20).apply(
        prompt[1234:], np.random.default_rng(0)
    )
    hold = np.stack([received, np.zeros_like(received)], axis=1)
    write_calls(tmp_path, call=np.concatenate([STEREO, np.zeros((RATE, 2)), hold]))
    plain, matched = (
        collect(tmp_path, matcher=m)[0]["call"] for m in (None, MusicMatcher([prompt]))
    )
    hold_start = len(STEREO) // 160
    assert plain.activity[:, hold_start:].sum() > 250
    assert matched.activity[:, hold_start:].sum() < 25
    assert matched.activity[:, :hold_start].sum() == plain.activity[:, :hold_start].sum()


def test_stored_audio_does_not_grow_with_the_call_count(tmp_path, monkeypatch):
    monkeypatch.setattr(collection, "MAX_TOTAL_FRAMES", 2000)
    monkeypatch.setattr(collection, "MAX_CALL_COUNT", 4)
    calls, _, _ = collect(write_calls(tmp_path, **{f"call{n}": STEREO for n in range(6)}))
    assert [call.frames.shape[:2] for call in calls.values()] == [(2, 500)] * 4
    assert all(call.frames.base is None for call in calls.values())


def test_excerpt_skips_an_opening_with_one_speaker():
    activity = np.zeros((2, 1000), bool)
    activity[0, :700], activity[1, 700:800] = True, True
    frames = np.arange(1000, dtype=np.float16).reshape(1, -1, 1)
    speakers = duologue.Speaker("a"), duologue.Speaker("b")
    excerpt = SiteCall("call", frames, speakers, activity, {}).select_excerpt(200)
    assert excerpt.frames[0, 0, 0] == 600
    assert excerpt.turns == [duologue.Turn(0, 2, "a"), duologue.Turn(2, 4, "b")]
