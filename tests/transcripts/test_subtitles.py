import pytest

from duologue.core.errors import InputError
from duologue.core.text import Line, join_words
from duologue.core.types import Turn
from duologue.formats.subtitles import format_srt, format_vtt
from duologue.transcripts import AsrWord, list_labeled_turns, read_transcripts

SRT = "1\n00:00:01,000 --> 00:00:02,000\n<i>Hi,</i>\ncafé\n\n2\n01:00:03,000 --> 01:00:04,500\n42\n"
VTT = (
    "WEBVTT title\n\nSTYLE\n::cue { color: red }\n\nfirst\n00:01.000 --> 00:02.000 align:start\n"
    "<v Ann>Hi, caf&#233;\n\nNOTE not said\n\n01:00:03.000 --> 01:00:04.500\n42"
)


@pytest.fixture
def read_subtitles(tmp_path):
    def read_text(text):
        path = tmp_path / ("a.vtt" if "WEBVTT" in text else "a.srt")
        path.write_bytes(text.encode())
        return read_transcripts(path)[None]

    return read_text


def build_vtt(*texts):
    cues = (f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in enumerate(texts))
    return "WEBVTT\n\n" + "".join(cues)


def list_lines(transcript):
    return [
        Line(s.start, s.end, s.speaker, join_words(word.word for word in s.words))
        for s in transcript.segments
    ]


@pytest.mark.parametrize(
    "text",
    [
        SRT,
        SRT.replace("\n\n", "\n\n\n \n") + "\n3\n01:00:05,000 --> 01:00:06,000\n\n",
        SRT.replace("42", "[SPEAKER_01]: 42"),
        SRT.replace("\n\n", "\n \n"),
        SRT.replace("\ncafé", "\n \ncafé"),
        VTT,
        f"\n{VTT}\n\n  \n",
        VTT.replace("\n\n", "\n \n"),
        VTT.replace("\n42", "\n \n42"),
    ],
)
def test_cues_are_read_without_markup(read_subtitles, text):
    for variant in (text, "\ufeff" + text.replace("\n", "\r\n")):
        lines = [(line.start, line.end, line.text) for line in list_lines(read_subtitles(variant))]
        assert lines == [(1, 2, "Hi, café"), (3603, 3604.5, "42")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "a.srt:1: starts with neither"),
        (SRT.replace("01:00:03", "01:00:0x"), "a.srt:6: not a cue"),
        (SRT.replace("03,000 -->", "03,000 ->"), "a.srt:7: cannot read the cue's times"),
        (SRT[: SRT.index("04,500")], "a.srt:6: not a cue"),
        (VTT + "\n\nstray words\n", "a.vtt:15: not a cue"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_cue_is_rejected_with_its_line(read_subtitles, text, message):
    with pytest.raises(InputError, match=message):
        read_subtitles(text)


@pytest.mark.parametrize("format_subtitles", [format_srt, format_vtt])
@pytest.mark.parametrize("name", ["customer", "speaker_3", "Maria", "dr. who: 2", "王 <芳>"])
def test_own_output_reads_back_unchanged(read_subtitles, format_subtitles, name):
    texts = ["Note: <b>bold</b> & {\\an8} --> x", "Agent: yes", "Agent: yes", "&amp; 您好"]
    speakers = [name, "agent", "agent", name]
    lines = [Line(2 * n, 2 * n + 1, speakers[n], text) for n, text in enumerate(texts)]
    assert list_lines(read_subtitles(format_subtitles(lines))) == lines

    transcript = read_subtitles(format_subtitles([line._replace(text="") for line in lines]))
    assert transcript.words == []
    assert list_labeled_turns(transcript) == [Turn(*line[:3]) for line in lines]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Ann Lee: a", "bo: b"], [("Ann Lee", "a"), ("bo", "b")]),
        (["Ann: a", "b", "c", "Ann: d"], [("Ann", text) for text in "abcd"]),
        (["Listen: a", "b"], [(None, "Listen:"), (None, "a"), (None, "b")]),
        (["a", "at 10: b"], [(None, text) for text in ("a", "at", "10:", "b")]),
        (["<v Ann>a</v> <v Bo>b</v>"], [("Ann", "a"), ("Bo", "b")]),
    ],
)
def test_prefix_is_a_speaker_only_where_the_file_labels_speakers(read_subtitles, texts, expected):
    words = read_subtitles(build_vtt(*texts)).words
    assert [(word.speaker, word.word) for word in words] == expected


def test_highlighted_repetitions_give_word_times(read_subtitles):
    texts = ["<u>No</u> way", "No way", "No <u>way</u>", "<u>No</u> way", "No <u>way</u>"]
    words = read_subtitles(build_vtt(*(f"[SPEAKER_00]: {text}" for text in texts))).words
    expected = [("No", 0, 1), ("way", 2, 3), ("No", 3, 4), ("way", 4, 5)]
    assert words == [AsrWord(*word, speaker="SPEAKER_00") for word in expected]
    assert len(read_subtitles(build_vtt("Yes.", "Yes.")).words) == 2


def test_scrolling_captions_are_read_once(read_subtitles):
    texts = [" \ngood<00:00.400><c> day</c>", "good day\n ", "good day\nto<00:02.500><c> you</c>"]
    expected = [("good", 0, 0.4), ("day", 0.4, 1), ("to", 2, 2.5), ("you", 2.5, 3)]
    assert read_subtitles(build_vtt(*texts)).words == [AsrWord(*word) for word in expected]
