import csv
import hashlib
import json
import shutil

import numpy as np
import pytest

import duologue
from duologue import DuologueWarning, InputError, demo
from duologue.core.types import Turn
from duologue.formats.rttm import format_rttm, read_rttm

TURNS = read_rttm(demo.TURNS)["demo"]
WHISPERX = json.loads(demo.WORDS.read_text())
WORDS = [word for segment in WHISPERX["segments"] for word in segment["words"]]
SILENCE = np.zeros(8000 * 61, np.float32), 8000


def write_relabeled_rttm(path, agent, customer, recording="demo"):
    names = {"agent": agent, "customer": customer}
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(format_rttm(recording, [t._replace(speaker=names[t.speaker]) for t in TURNS]))
    return path


def list_roles(call):
    return [(speaker.id, speaker.role, speaker.role_evidence) for speaker in call.speakers]


def test_result_records_provenance():
    call = duologue.diarize(demo.AUDIO, method="ivector", transcript=demo.WORDS, hold_seconds=20)
    provenance = json.loads(call.render("json"))["provenance"]
    assert provenance["inputs"] == {
        kind: hashlib.sha256(path.read_bytes()).hexdigest()
        for kind, path in (("audio", demo.AUDIO), ("transcript", demo.WORDS))
    }
    assert (provenance["version"], provenance["model"]["method"]) == (
        duologue.__version__,
        "ivector",
    )
    assert provenance["options"]["hold_seconds"] == call.metrics["thresholds"]["hold_seconds"] == 20
    assert str(demo.AUDIO.parent) not in call.render("json")


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (("SPEAKER_01", "SPEAKER_00"), {}, "agent agent opening, customer customer opening"),
        (("A", "B"), {"first": "customer"}, "customer customer opening, agent agent opening"),
        (("Customer", "AGENT"), {}, "customer customer turns, agent agent turns"),
        (("customer", "Maria"), {}, "customer customer turns, Maria agent turns"),
        (("1042", "customer"), {}, "1042 agent turns, customer customer turns"),
        (("Ann", "Bo"), {}, "Ann agent opening, Bo customer opening"),
        (("agent", "customer"), {"first": "none"}, "speaker_1 None None, speaker_2 None None"),
        (("0", "1"), {"transcript": WHISPERX}, "agent agent words, customer customer words"),
    ],
)
def test_external_turns_keep_their_times_names_and_roles(tmp_path, labels, options, expected):
    path = write_relabeled_rttm(tmp_path / "t.rttm", *labels)
    call = duologue.diarize(SILENCE, recording="demo", turns=path, **options)
    assert ", ".join(" ".join(map(str, speaker)) for speaker in list_roles(call)) == expected
    assert np.allclose([turn[:2] for turn in call.turns], [turn[:2] for turn in TURNS])


def test_words_overruling_first_option_emit_warning(tmp_path):
    path = write_relabeled_rttm(tmp_path / "t.rttm", "A", "B")
    with pytest.warns(DuologueWarning, match="not first='customer'"):
        call = duologue.diarize(demo.AUDIO, turns=path, transcript=WHISPERX, first="customer")
    assert list_roles(call)[0] == ("agent", "agent", "words")


@pytest.mark.parametrize("name", ["json", "ctm", "srt", "vtt"])
def test_outputs_serve_as_turns_and_transcript(tmp_path, name):
    call = duologue.diarize(demo.AUDIO, turns=demo.TURNS, transcript=WHISPERX, agent_name="Ann")
    assert [word[2:] for word in call.words] == [(w["word"], w["speaker"]) for w in WORDS]
    assert json.loads(call.render("json"))["speakers"][0]["name"] == "Ann"
    call.write(turns := tmp_path / "turns.json")
    call.write(transcript := tmp_path / f"words.{name}")
    restored = duologue.diarize(SILENCE, recording="demo", turns=turns, transcript=transcript)
    assert restored.turns == call.turns
    assert [word[2:] for word in restored.words] == [word[2:] for word in call.words]


def test_labeled_transcript_serves_as_turns(tmp_path):
    segments = [
        {"start": 1, "end": 4, "text": "hello there", "speaker": "A"},
        {"start": 5, "end": 9, "text": "hi", "speaker": "B"},
    ]
    (path := tmp_path / "audio.json").write_text(json.dumps(segments))
    call = duologue.diarize(SILENCE, turns=path, transcript=path, first="agent")
    assert call.turns == (Turn(1, 4, "agent"), Turn(5, 9, "customer"))
    for name in ("audio.srt", "audio.vtt"):
        call.write(tmp_path / name)
        restored = duologue.diarize(SILENCE, turns=tmp_path / name)
        assert [turn.speaker for turn in restored.turns] == ["agent", "customer"]


def test_sidecar_directories_are_matched_by_id(tmp_path):
    write_relabeled_rttm(tmp_path / "mon" / "a b.rttm", "agent", "customer", "mon/a_b")
    write_relabeled_rttm(tmp_path / "tue" / "a b.rttm", "customer", "agent", "tue/a_b")
    shutil.copy(demo.WORDS, tmp_path / "tue" / "a b.wav.json")
    call = duologue.diarize(SILENCE, recording="tue/a b", turns=tmp_path, transcript=tmp_path)
    assert (call.words[0].speaker, len(call.words)) == ("customer", len(WORDS))
    with pytest.raises(InputError, match=r"has no transcript for it; add mon/a b\.json"):
        duologue.diarize(SILENCE, recording="mon/a b", turns=tmp_path, transcript=tmp_path)


def test_transcript_outranks_result_in_same_directory(tmp_path):
    options = {"recording": "demo", "turns": demo.TURNS}
    duologue.diarize(SILENCE, transcript=WHISPERX, **options).write(tmp_path / "demo.json")
    assert len(duologue.diarize(SILENCE, transcript=tmp_path, **options).words) == len(WORDS)
    (tmp_path / "demo.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nCorrected\n")
    call = duologue.diarize(SILENCE, transcript=tmp_path, **options)
    assert [word.word for word in call.words] == ["Corrected"]


def test_turns_of_another_recording_warn_or_raise():
    with pytest.warns(DuologueWarning, match="is of the recording demo, not other"):
        duologue.diarize(SILENCE, recording="other", turns=demo.TURNS)
    with pytest.raises(InputError, match="nothing for the recording other"):
        duologue.diarize(SILENCE, recording="other", turns=demo.TURNS, require_matching_id=True)
    with pytest.raises(InputError, match="its turns run to 60"):
        duologue.diarize((SILENCE[0], 16000), recording="demo", turns=demo.TURNS)


def test_speaker_count_over_limit_raises(tmp_path):
    turns = [Turn(n / 2, n / 2 + 0.4, f"utt{n}") for n in range(101)]
    (path := tmp_path / "audio.rttm").write_text(format_rttm("audio", turns))
    with pytest.raises(InputError, match="the limit is 100"):
        duologue.diarize(SILENCE, turns=path)


def test_changed_turns_file_is_reread(tmp_path):
    for labels in ("agent", "customer"), ("customer", "agent"):
        path = write_relabeled_rttm(tmp_path / "t.rttm", *labels)
        assert duologue.diarize(SILENCE, recording="demo", turns=path).turns[0].speaker == labels[0]


def test_external_turns_are_joined_and_clipped(tmp_path):
    turns = [Turn(1, 2, "agent"), Turn(2.2, 61.5, "agent"), Turn(61.2, 61.4, "customer")]
    (path := tmp_path / "audio.rttm").write_text(format_rttm("audio", turns))
    call = duologue.diarize(SILENCE, turns=path)
    assert (call.turns, len(call.speakers)) == ((Turn(1, 61, "agent"),), 1)


def test_agent_channel_works_with_external_turns(tmp_path):
    gains = np.ones((8000 * 61, 2))
    for turn in TURNS:  # A loud side whose echo is half as strong as the quiet side's voice
        sample_range = slice(round(turn.start * 8000), round(turn.end * 8000))
        gains[sample_range] += (2000, 30) if turn.speaker == "agent" else (0, 60)
    samples = gains * np.random.default_rng(0).normal(scale=1e-4, size=gains.shape)
    options = {"recording": "demo", "turns": write_relabeled_rttm(tmp_path / "t.rttm", "A", "B")}
    call = duologue.diarize((samples, 8000), agent_channel="right", **options)
    assert [(s.id, s.role_evidence, s.channel) for s in call.speakers] == [
        *[("customer", "channel", 0), ("agent", "channel", 1)]
    ]
    with pytest.warns(DuologueWarning, match="not on separate channels"):
        call = duologue.diarize((samples[:, [0, 0]], 8000), agent_channel="right", **options)
    assert list_roles(call)[0] == ("agent", "agent", "opening")


def test_words_over_silence_are_kept_with_a_warning(tmp_path):
    (tmp_path / "empty.rttm").touch()
    with pytest.warns(DuologueWarning, match="has no turns|no speech was found"):
        call = duologue.diarize(SILENCE, turns=tmp_path / "empty.rttm", transcript={"text": "Hi"})
    assert (call.turns, call.words[0][2:]) == ((), ("Hi", "speaker_1"))
    assert call.metrics["speakers"]["speaker_1"]["words_per_minute"] is None


def test_words_determine_roles_when_customer_speaks_first(data, tmp_path):
    paths = sorted((data / "calls" / "words").glob("spokenwoz_*.tsv"))
    errors = []
    for path in paths:
        words = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))
        audio = data / "calls" / "mono" / f"{path.stem}.flac"
        rttm = audio.with_suffix(".rttm").read_text()
        (turns := tmp_path / f"{path.stem}.rttm").write_text(
            rttm.replace("agent", "A").replace("customer", "B")
        )
        call = duologue.diarize(audio, turns=turns, transcript=words)
        assert list_roles(call) == [("customer", "customer", "words"), ("agent", "agent", "words")]
        errors += [w.speaker != r["speaker"] for w, r in zip(call.words, words, strict=True)]
    assert len(paths) == 6
    assert np.mean(errors) < 0.02
