import math

import numpy as np
import pytest

from duologue import InputError
from duologue.audio.encoder import write_audio
from duologue.simulation.manifest import Utterance, read_manifest, read_sessions

TABLE = "file\tstart\tend\tspeaker\na b.wav\t0.5\t2\tAnn\nc.wav\t\t\tBo\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\t", ",").replace("a b.wav", '"a b.wav"') + ",,,\n\n",
        '"file"\t"start"\t"end"\t"speaker"\n"a b.wav"\t"0.5"\t"2"\t"Ann"\n"c.wav"\t\t\t"Bo"',
        "\n" + TABLE.replace("\t", ";").replace("file", "File ").replace("speaker", "SPEAKER"),
    ],
)
def test_table_variants_give_the_same_utterances(tmp_path, text):
    (tmp_path / "list.tsv").write_text(text, newline="")
    assert read_manifest(tmp_path / "list.tsv") == [
        Utterance(tmp_path / "a b.wav", 0.5, 2, "Ann"),
        Utterance(tmp_path / "c.wav", 0, math.inf, "Bo"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no `file` and `speaker` columns"),
        ("file\tspeaker\n", "lists no utterances"),
        (TABLE.replace("Ann", ""), "list.tsv:2: no file or no speaker"),
        (TABLE.replace("0.5", "0,5"), "list.tsv:2: '0,5' to '2' is not an interval"),
        (TABLE.replace("0.5", "3"), "list.tsv:2: '3' to '2' is not an interval"),
    ],
)
def test_malformed_table_reports_its_line(tmp_path, text, message):
    (tmp_path / "list.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path / "list.tsv")


def test_a_kaldi_command_is_never_run(tmp_path):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/ran |\n")
    (tmp_path / "utt2spk").write_text("a Ann\n")
    with pytest.raises(InputError, match=r"wav\.scp:1: commands are never run"):
        read_manifest(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_session_contains_the_listed_samples(tmp_path):
    ramp = np.arange(24000, dtype=np.float32) / 32768
    for name in ("a b.wav", "c.wav"):
        write_audio(tmp_path / name, ramp, 8000)
    (tmp_path / "list.tsv").write_text(TABLE)
    ann, bo = read_sessions(tmp_path / "list.tsv")
    assert np.allclose(ann.samples, ramp[4000:16000], atol=1e-4)
    assert np.allclose(bo.samples, ramp, atol=1e-4)
    (tmp_path / "list.tsv").write_text(TABLE.replace("0.5\t2", "4\t5"))
    with pytest.raises(InputError, match=r"ends at 3\.00 s"):
        list(read_sessions(tmp_path / "list.tsv"))
