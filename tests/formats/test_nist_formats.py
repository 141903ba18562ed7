import pytest

from duologue import InputError, Turn, Word
from duologue.formats.ctm import format_ctm, read_ctm
from duologue.formats.glm import read_glm
from duologue.formats.rttm import format_rttm, read_rttm
from duologue.formats.stm import StmSegment, format_stm, read_stm
from duologue.formats.uem import read_uem

SAMPLES = {
    read_rttm: "SPEAKER x 1 0.5 2 <NA> <NA> a <NA> <NA>\nSPEAKER x 1 3 1 <NA> <NA> b <NA>\n",
    read_uem: "x 1 0 5\nx 1 7 9\n",
    read_ctm: "x A 0 1 a 0.5\nx A * * <ALT_BEGIN>\nx A 1 1 b\nx A * * <ALT>\nx A * * <ALT_END>\n",
    lambda path: [s[:-1] for s in read_stm(path).segments]: "x 1 a 0 1 <o,f> one\nx 1 b 1 2\n",
}


@pytest.fixture
def write_file(tmp_path):
    def write(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(("read", "text"), SAMPLES.items())
def test_bom_newlines_and_whitespace_are_ignored(read, text, write_file):
    expected = read(write_file(text))
    for variant in [
        "\ufeff" + text.replace("\n", "\r\n\ufeff"),
        text.replace("\n", "\r").rstrip(),
        ";; note\n\n" + text.replace(" ", " \t").replace("\n", "  \n\n "),
    ]:
        assert read(write_file(variant)) == expected


@pytest.mark.parametrize(
    ("read", "line", "cause"),
    [
        (read_rttm, "SPEAKER x 1 0 -1 <NA> <NA> a <NA> <NA>", "duration is '-1'"),
        (read_rttm, "SPEAKER x 1 nan 1 <NA> <NA> a <NA> <NA>", "start is 'nan'"),
        (read_rttm, "SPEAKER x 1 0,5 1 <NA> <NA> a <NA> <NA>", "start is '0,5'"),
        (read_rttm, "SPEAKER x 1 0 1 <NA> <NA> Sam Lee <NA>", "_ for spaces"),
        (read_rttm, "SPEAKER x 1 0 1 <NA> <NA> Speaker 2 <NA> <NA>", "_ for spaces"),
        (read_rttm, "0.0\t1.0\tagent", "not an RTTM line"),
        (read_uem, "x 1 5 2", "before the start"),
        (read_stm, "x 1 a 0", "not an STM line"),
        (read_ctm, "x 1 0 1 two words", "one word per line"),
        (read_ctm, "x 1 0 -1 a", "negative"),
        (read_ctm, "x 1 * * <ALT_BEGIN>", "not closed"),
        (read_ctm, "x 1 * * <ALT>", "no <ALT_BEGIN>"),
        (read_glm, "A -> B", "not a GLM rule"),
    ],
)
def test_error_names_line_and_cause(read, line, cause, write_file):
    with pytest.raises(InputError, match=f"file:2: .*{cause}"):
        read(write_file(f";;\n{line}"))


def test_round_trip(write_file):
    turns = [Turn(0.0004, 1.0006, "Sam Lee"), Turn(1.0006, 2, "b")]
    assert read_rttm(write_file(format_rttm("my call", turns))) == {
        "my_call": [Turn(0, 1.001, "Sam_Lee"), Turn(1.001, 2, "b")]
    }
    (segment,) = read_stm(
        write_file(format_stm([StmSegment("x", "1", "a", 0, 1, "<unk>\nyes")]))
    ).segments
    assert segment.text == "<unk> yes"
    assert read_ctm(write_file(format_ctm("x", [Word(1, 3, " hi")]))) == {
        ("x", "1"): [(1, 2, "hi", None, None)]
    }


def test_speaker_names_with_a_space_are_not_merged(write_file):
    line = "SPEAKER x 1 {} 1 <NA> <NA> {}\n"
    for suffix in "", " <NA>":
        text = line.format(0, f"Speaker 1{suffix}") + line.format(1, f"Speaker 2{suffix}")
        with pytest.raises(InputError, match="file:2: 'Speaker 1' and 'Speaker 2'"):
            read_rttm(write_file(text))
    for confidences in ("0.9", "1"), ("1", "1"):
        text = "".join(line.format(k, f"a {value}") for k, value in enumerate(confidences))
        assert [turn.speaker for turn in read_rttm(write_file(text))["x"]] == ["a", "a"]
