"""Each output format is read back by an independent library."""

import csv
import io
import json
import subprocess
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import soundfile

from duologue.calls.call import Call
from duologue.core.errors import InputError, UsageError
from duologue.core.result import AudioInfo
from duologue.core.types import CallWarning, Redaction, Sound, Speaker, Turn, Word
from duologue.formats.catalog import SUFFIXES, WORD_FORMATS
from duologue.formats.result_schema import ResultDocument

NAME = '=Ann "<b>&'
CALL = Call(
    "my call",
    61.0,
    (Turn(0.5, 2.0, "agent", 0.9), Turn(1.5, 3.0, NAME), Turn(59.9996, 61.0, "agent")),
    (Speaker("agent", "agent", "opening", 0), Speaker(NAME, "customer", "opening", 1)),
    (Sound(5.0, 50.0, "music"),),
    (
        *(Word(0.5, 1.0, "=1+1", "agent"), Word(1.0, 2.0, '"R&D"', "agent")),
        *(Word(2.0, 2.5, "<i>-->", NAME), Word(2.5, 3.0, "你好", NAME)),
        Word(59.9996, 61.0, "a\n\x1bb", "agent"),
    ),
    "Maria",
    AudioInfo(8000, 2),
)
TEXTS = ['=1+1 "R&D"', "<i>--> 你好", "a  b"]


def write_call(tmp_path, name, call=CALL):
    call.write(tmp_path / name)
    return tmp_path / name


def test_json_round_trips(tmp_path):
    restored = Call.read(write_call(tmp_path, "a.json"))
    assert restored == CALL
    assert all(restored.render_files(name) == CALL.render_files(name) for name in SUFFIXES)
    document = json.loads(CALL.render("json"))
    assert (document["format"], document["metrics"]) == (1, CALL.metrics)
    assert document["turns"][0] == {"start": 0.5, "end": 2.0, "speaker": "agent", "confidence": 0.9}
    assert "words" not in json.loads(replace(CALL, words=None).render("json"))


def test_json_round_trips_optional_fields(tmp_path):
    call = replace(
        CALL,
        speakers=(Speaker("agent"), Speaker(NAME, "customer", "words", role_confidence=0.8)),
        words=(Word(0.5, 1.0, "hi", "agent", confidence=0.25, channel=1),),
        language="es",
        redactions=(Redaction(1.0, 2.0, "card_number"),),
        warnings=(CallWarning("clipping", "2% of the samples are clipped"),),
        interruptions_null_reason="no overlap detection",
    )
    restored = Call.read(write_call(tmp_path, "a.json", call))
    assert restored == call
    assert (restored.agent_name, restored.speakers[1].role_confidence) == ("Maria", 0.8)
    assert (restored.words[0].confidence, restored.words[0].channel) == (0.25, 1)
    assert restored.render("json") == call.render("json")
    assert restored.row()["warnings"] == "clipping: 2% of the samples are clipped"
    msgspec.json.decode(call.render("json"), type=ResultDocument)


def test_json_stays_utf8_when_a_file_name_is_not(tmp_path):
    path = write_call(tmp_path, "a.json", replace(CALL, recording="caf\udce9"))
    assert json.loads(path.read_text("utf-8"))["recording"] == "caf\udce9"
    assert Call.read(path).recording == "caf\udce9"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "newer"),
        ({"format": None}, "not a duologue result"),
        ({"turns": [{"start": 1, "end": 2}]}, "missing required field `speaker`"),
        ({"turns": [{"start": 3, "end": 2, "speaker": "a"}]}, "before the start"),
        ({"duration": float("nan")}, "duration"),
        ({"speakers": [{"id": "a", "role": "boss"}]}, "'boss'"),
        ({"sounds": [{"start": 1, "end": 2, "kind": 3}]}, "damaged"),
        ({"words": 7}, "damaged"),
    ],
)
def test_invalid_result_error_names_file_and_cause(tmp_path, change, cause):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(CALL.render("json")) | change))
    with pytest.raises(InputError, match=f"a.json: .*{cause}"):
        Call.read(tmp_path / "a.json")


def test_rttm_and_stm_in_pyannote(tmp_path, library):
    util = library("pyannote.database.util")
    call = replace(CALL, turns=CALL.turns[::2], words=(CALL.words[0], CALL.words[-1]))
    for load, name, end in (util.load_rttm, "a.rttm", 2.0), (util.load_stm, "a.stm", 1.0):
        tracks = load(write_call(tmp_path, name, call))["my_call"].itertracks(yield_label=True)
        assert [(*span, speaker) for span, _, speaker in tracks] == [
            (0.5, end, "agent"),
            (60, 61, "agent"),
        ]


def test_stm_and_ctm_agree_in_sclite(tmp_path, program):
    words = tuple(word._replace(word=f"w{n}") for n, word in enumerate(CALL.words))
    stm, ctm = (
        write_call(tmp_path, name, replace(CALL, words=words)) for name in ("a.stm", "a.ctm")
    )
    command = [
        program("sctk"),
        "sclite",
        "-r",
        stm,
        "stm",
        "-h",
        ctm,
        "ctm",
        "-o",
        "rsum",
        "stdout",
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (total,) = (line for line in report.splitlines() if "| Sum " in line)
    assert total.replace("|", " ").split()[1:7] == ["3", "5", "5", "0", "0", "0"]


def test_srt_in_pysubs2(tmp_path, library):
    cues = library("pysubs2").load(write_call(tmp_path, "a.srt"))
    assert [(cue.start, cue.end) for cue in cues] == [(500, 2000), (2000, 3000), (60000, 61000)]
    assert [cue.plaintext.replace("\u2060", "") for cue in cues] == [
        f"{name}: {text}" for name, text in zip(["Agent", NAME, "Agent"], TEXTS, strict=True)
    ]


def test_vtt_in_a_strict_parser():
    import webvtt

    cues = webvtt.from_string(CALL.render("vtt"), strict=True).captions
    assert [(cue.voice, cue.text) for cue in cues] == list(
        zip(["Agent", NAME, "Agent"], TEXTS, strict=True)
    )
    assert cues[2].start == "00:01:00.000"


def test_subtitles_obey_limits_and_keep_every_word(library):
    words = tuple(Word(n / 5, n / 5 + 0.2, f"word{n}", "agent") for n in range(300))
    cues = library("pysubs2").SSAFile.from_string(replace(CALL, words=words).render("srt"))
    assert all(cue.duration <= 7000 and len(cue.text) <= 84 + len("Agent: ") for cue in cues)
    assert [word for cue in cues for word in cue.text.split()[1:]] == [w.word for w in words]


def test_textgrid_in_praatio(tmp_path, library):
    read = library("praatio.textgrid").openTextgrid
    grid = read(
        write_call(tmp_path, "a.TextGrid"), includeEmptyIntervals=True, reportingMode="error"
    )
    assert grid.tierNames == ("agent", NAME)
    assert [tuple(entry) for entry in grid.getTier("agent").entries] == [
        *[(0, 0.5, ""), (0.5, 2, TEXTS[0]), (2, 60, ""), (60, 61, TEXTS[2])]
    ]
    silent = read(write_call(tmp_path, "b.TextGrid", Call("b", 3.0)), includeEmptyIntervals=True)
    assert [tuple(entry) for entry in silent.tiers[0].entries] == [(0, 3, "")]


def test_csv_escapes_formulas():
    rows = list(csv.DictReader(io.StringIO(CALL.render("csv"))))
    assert [row["text"] for row in rows] == ["'" + TEXTS[0], *TEXTS[1:]]
    assert (rows[1]["speaker"], rows[1]["role"], rows[1]["end"]) == ("'" + NAME, "customer", "3.0")


def test_plain_text_formats():
    assert CALL.render("audacity").splitlines()[0] == f"0.500\t2.000\tagent: {TEXTS[0]}"
    assert CALL.render("txt") == f"Agent: {TEXTS[0]}\n{NAME}: {TEXTS[1]}\nAgent: {TEXTS[2]}\n"
    timeline = [" ".join(line.split()) for line in CALL.render().splitlines()]
    assert {"0:05.0 0:50.0 (music)", "1:00.0 1:01.0 agent a b", "talk time 2.5 s 1.5 s"} <= {
        *timeline
    }


@pytest.fixture
def call_with_audio(tmp_path):
    soundfile.write(path := tmp_path / "call.wav", np.zeros((61 * 8000, 2)), 8000)
    return replace(CALL, audio=AudioInfo(8000, 2, (str(path),)))


def test_lhotse_loads_the_manifests_and_their_audio(tmp_path, library, call_with_audio):
    lhotse = library("lhotse")
    recordings = lhotse.load_manifest(write_call(tmp_path, "a.recordings.jsonl", call_with_audio))
    supervisions = lhotse.load_manifest(tmp_path / "a.supervisions.jsonl")
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    assert [(s.start, s.duration, s.channel, s.text) for s in supervisions][:2] == [
        *[(0.5, 1.5, 0, TEXTS[0]), (1.5, 1.5, 1, TEXTS[1])]
    ]


def test_lhotse_loads_the_kaldi_directory(tmp_path, library):
    soundfile.write(path := tmp_path / "call.wav", np.zeros(61 * 8000), 8000)
    directory = write_call(
        tmp_path, "a.kaldi", replace(CALL, audio=AudioInfo(8000, 1, (str(path),)))
    )
    recordings, supervisions, _ = library("lhotse.kaldi").load_kaldi_data_dir(directory, 8000)
    assert recordings["my_call"].duration == 61
    assert sorted((s.start, s.end) for s in supervisions) == [(0.5, 2), (1.5, 3), (60, 61)]
    assert {s.text for s in supervisions} == set(TEXTS)


@pytest.mark.parametrize(("subtype", "direct"), [("PCM_16", True), ("ULAW", False)])
def test_kaldi_gets_a_command_for_a_wav_that_it_cannot_read(tmp_path, subtype, direct):
    soundfile.write(path := tmp_path / "call.wav", np.zeros(61 * 8000), 8000, subtype)
    scp = replace(CALL, audio=AudioInfo(8000, 1, (str(path),))).render_files("kaldi")[
        ".kaldi/wav.scp"
    ]
    assert (scp == f"my_call {path}\n", scp.endswith("|\n")) == (direct, not direct)


def test_kaldi_utterance_order_matches_speaker_order():
    names = ["ann-marie", "ann", "ann_b", "Zoe", "ann-0", "speaker_1", "speaker_10"]
    turns = tuple(Turn(n, n + 1, name) for n, name in enumerate(names))
    files = Call("r", 9, turns, tuple(map(Speaker, names))).render_files("kaldi")
    pairs = [line.split() for line in files[".kaldi/utt2spk"].splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[1])
    assert all(utterance.startswith(speaker) for utterance, speaker in pairs)


def test_a_file_name_is_one_argument_of_kaldis_command():
    name = "/calls/it's; a $b |"
    scp = replace(CALL, audio=AudioInfo(8000, 1, (name,))).render_files("kaldi")[".kaldi/wav.scp"]
    command = "printf '%s\\n' " + scp.split(" ", 1)[1].removesuffix("|\n")
    assert name in subprocess.check_output(command, shell=True, text=True).splitlines()


@pytest.mark.parametrize("name", SUFFIXES)
def test_every_format_renders_a_silent_call(name):
    assert tuple(Call("quiet", 2.0, words=()).render_files(name)) == SUFFIXES[name]
    if name in WORD_FORMATS:
        with pytest.raises(UsageError, match="add transcript"):
            Call("quiet", 2.0).render_files(name)


def test_unknown_format_raises_and_writes_nothing(tmp_path):
    with pytest.raises(UsageError, match=r"\.rttm"):
        CALL.write(tmp_path / "a.doc")
    with pytest.raises(UsageError, match="several files"):
        CALL.render("kaldi")
    assert not list(tmp_path.iterdir())
