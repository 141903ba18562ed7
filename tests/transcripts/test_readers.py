"""Each layout is written by hand from its maker's documentation, with the same two words."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from duologue.core.errors import InputError
from duologue.core.types import Turn, Word
from duologue.formats.ctm import format_ctm
from duologue.transcripts import (
    AsrSegment,
    AsrWord,
    attribute_words,
    convert_transcripts,
    list_labeled_turns,
    list_labeled_words,
    load_transcript,
    read_transcripts,
)

TIMED = [AsrWord("Hi,", 1.0, 1.5), AsrWord("café", 1.5, 2.0)]
UNTIMED = [AsrWord("Hi,"), AsrWord("café")]
WORDS = [{"word": f" {word.word}", "start": word.start, "end": word.end} for word in TIMED]
SEGMENT = {"start": 1.0, "end": 2.0, "text": " Hi, café"}


def read_transcript(tmp_path, content, name="a.json"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content, ensure_ascii=False).encode("utf-8", "surrogateescape")
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (transcript,) = read_transcripts(path).values()
    return transcript


def annotate(words, **columns):
    """Return `words` with each keyword's pair of values set."""
    return [
        word._replace(**{name: values[index] for name, values in columns.items()})
        for index, word in enumerate(words)
    ]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"text": "x", "segments": [SEGMENT | {"words": WORDS}]}, TIMED),
        ({"segments": [SEGMENT | {"words": WORDS}], "word_segments": WORDS}, TIMED),
        ({"segments": [SEGMENT], "words": WORDS}, TIMED),
        ([SEGMENT | {"words": WORDS}], TIMED),
        (WORDS, TIMED),
        ({"segments": [SEGMENT | {"words": []}]}, UNTIMED),
        ([SEGMENT | {"words": None}], UNTIMED),
        (SEGMENT, UNTIMED),
        ({"text": "Hi, café"}, UNTIMED),
        ([SEGMENT | {"words": [{"word": "Hi,"}, {"word": "café", "start": np.nan}]}], UNTIMED),
        ({"text": "", "segments": []}, []),
        ([], []),
    ],
)
def test_whisper_layouts_from_file_and_memory(tmp_path, document, expected):
    text = json.dumps(document, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    assert read_transcript(tmp_path, text.encode("utf-8-sig"), "a.JSON").words == expected
    assert convert_transcripts(document)[None].words == expected


def test_faster_whisper_objects():
    words = [SimpleNamespace(**word, probability=np.float32(0.5)) for word in WORDS]
    result = iter([SimpleNamespace(**SEGMENT, words=words)]), SimpleNamespace(language="en")
    transcript = convert_transcripts(result)[None]
    assert transcript.segments == [AsrSegment(annotate(TIMED, confidence=(0.5, 0.5)), 1.0, 2.0)]
    assert transcript.language == "en"


def test_word_records_keep_their_attributes():
    word = Word(1, 2, "Hi", "agent", confidence=0.5, channel=1)
    assert convert_transcripts([word])[None].words == [AsrWord("Hi", 1, 2, 0.5, "agent", 1)]


def test_openai_sdk_objects(library):
    types = library("openai.types.audio")
    words = [{"word": "Hi", "start": 1, "end": 1.5}, {"word": "café", "start": 1.5, "end": 2}]
    verbose = types.TranscriptionVerbose(
        duration=2, language="french", text="Hi, café", words=words
    )
    assert convert_transcripts(verbose)[None].words == TIMED
    segment = SEGMENT | {"id": "0", "speaker": "A", "type": "transcript.text.segment"}
    diarized = types.TranscriptionDiarized(
        duration=2, task="transcribe", text="", segments=[segment]
    )
    assert convert_transcripts(diarized)[None].words == annotate(UNTIMED, speaker="AA")


def build_amazon_item(content, start=None, end=None, confidence="0.0", **labels):
    item = {"alternatives": [{"confidence": confidence, "content": content}], **labels}
    if start is None:
        return item | {"type": "punctuation"}
    return item | {"type": "pronunciation", "start_time": start, "end_time": end}


def build_speechmatics_item(content, start, end, confidence, speaker, **fields):
    best = {"content": content, "confidence": confidence, "language": "fr", "speaker": speaker}
    return {"type": "word", "start_time": start, "end_time": end, "alternatives": [best]} | fields


def build_azure_word(key, text, start, confidence):
    ticks = {"offsetInTicks": start * 1e7, "durationInTicks": 5e6}
    return {key: text, "confidence": confidence} | ticks


CONFIDENT = annotate(TIMED, confidence=(0.9, 0.8))
NUMBERED = annotate(CONFIDENT, speaker=("speaker_1", "speaker_2"))
AMAZON_ITEMS = [
    build_amazon_item("Hi", "1.0", "1.5", "0.9"),
    build_amazon_item(","),
    build_amazon_item("café", "1.5", "2.0", "0.8"),
]
GOOGLE_WORDS = [
    {"word": "Hi,", "startTime": "1s", "endTime": "1.500s", "confidence": 0.9},
    {
        "word": "café",
        "startTime": {"seconds": "1", "nanos": 5e8},
        "endTime": "2s",
        "confidence": 0.8,
    },
]
GOOGLE_V2_WORDS = [
    {"word": "Hi,", "start_offset": "1s", "end_offset": "1.5s", "speaker_label": "1"},
    {"word": "café", "start_offset": "1.5s", "end_offset": "2s", "speaker_label": "2"},
]
GOOGLE_V2_RESULTS = {"results": [{"alternatives": [{"words": GOOGLE_V2_WORDS}]}]}
DEEPGRAM_WORDS = [
    {"word": "hi", "punctuated_word": "Hi,", "start": 1, "end": 1.5, "confidence": 0.9},
    {"word": "café", "start": 1.5, "end": 2, "confidence": 0.8},
]
VOSK_WORDS = [
    {"conf": 0.9, "start": 1, "end": 1.5, "word": "Hi,"},
    {"conf": 0.8, "start": 1.5, "end": 2, "word": "café"},
]
# name: (document, expected words, expected language)
LAYOUTS = {
    "WhisperX": (
        {
            "language": "fr",
            "segments": [
                SEGMENT
                | {
                    "speaker": "SPEAKER_00",
                    "words": [
                        {"word": "Hi,", "start": 1, "end": 1.5, "score": 0.9},
                        {"word": "café", "start": 1.5, "end": 2, "score": 0.8, "speaker": "B"},
                    ],
                }
            ],
        },
        annotate(CONFIDENT, speaker=("SPEAKER_00", "B")),
        "fr",
    ),
    "Transformers words": (
        {
            "text": " Hi, café",
            "chunks": [
                {"text": " Hi,", "timestamp": [1, 1.5]},
                {"text": " caf", "timestamp": [1.5, 1.8]},
                {"text": "é", "timestamp": [1.8, 2]},
            ],
        },
        TIMED,
        None,
    ),
    "Transformers open segment": (
        {"text": "Hi, café", "chunks": [{"text": " Hi, café", "timestamp": [1, None]}]},
        UNTIMED,
        None,
    ),
    "Vosk": ({"result": VOSK_WORDS, "text": "Hi, café"}, CONFIDENT, None),
    "Vosk stream": (
        [
            {"partial": ""},
            {"result": VOSK_WORDS[:1]},
            {"alternatives": [{"result": VOSK_WORDS[1:]}]},
        ],
        CONFIDENT,
        None,
    ),
    "Amazon speakers": (
        {
            "jobName": "a",
            "status": "COMPLETED",
            "results": {
                "language_code": "fr-FR",
                "transcripts": [{"transcript": "Hi, café"}],
                "items": AMAZON_ITEMS,
                "speaker_labels": {
                    "segments": [
                        {"items": [{"start_time": "1.0", "speaker_label": "spk_0"}]},
                        {"items": [{"start_time": "1.5", "speaker_label": "spk_1"}]},
                    ]
                },
            },
        },
        annotate(CONFIDENT, speaker=("spk_0", "spk_1")),
        "fr-FR",
    ),
    "Amazon channels": (
        {
            "results": {
                "transcripts": [],
                "channel_labels": {
                    "channels": [
                        {"channel_label": "ch_0", "items": AMAZON_ITEMS[2:]},
                        {"channel_label": "ch_1", "items": AMAZON_ITEMS[:2]},
                    ]
                },
            }
        },
        annotate(CONFIDENT, channel=(1, 0)),
        None,
    ),
    "Deepgram": (
        {
            "metadata": {},
            "results": {
                "channels": [
                    {
                        "alternatives": [{"words": [word | {"speaker": 0}]}],
                        "detected_language": "fr",
                    }
                    for word in DEEPGRAM_WORDS
                ]
            },
        },
        annotate(CONFIDENT, speaker=("speaker_0",) * 2, channel=(0, 1)),
        "fr",
    ),
    "AssemblyAI": (
        {
            "id": "a",
            "status": "completed",
            "error": None,
            "language_code": "fr",
            "text": "Hi, café",
            "words": [
                {"text": "Hi,", "start": 1000, "end": 1500, "confidence": 0.9, "channel": "2"},
                {"text": "café", "start": 1500, "end": 2000, "confidence": 0.8, "channel": "1"},
            ],
        },
        annotate(CONFIDENT, channel=(1, 0)),
        "fr",
    ),
    "Google V1 with repeated words": (
        {
            "name": "1",
            "done": True,
            "response": {
                "results": [
                    {"alternatives": [{"words": GOOGLE_WORDS}], "languageCode": "fr-fr"},
                    {
                        "alternatives": [
                            {
                                "words": [
                                    w | {"speakerTag": n} for n, w in enumerate(GOOGLE_WORDS, 1)
                                ]
                            }
                        ]
                    },
                ]
            },
        },
        NUMBERED,
        "fr-fr",
    ),
    "Google V2 inline": (
        {"results": {"gs://bucket/a.wav": {"inline_result": {"transcript": GOOGLE_V2_RESULTS}}}},
        annotate(NUMBERED, confidence=(None, None)),
        None,
    ),
    "Google without word times": (
        {"results": [{"alternatives": [{"transcript": "Hi, café"}], "resultEndTime": "2s"}]},
        UNTIMED,
        None,
    ),
    "Azure batch": (
        {
            "recognizedPhrases": [
                {
                    "speaker": speaker,
                    "channel": 0,
                    "locale": "fr-FR",
                    "offsetInTicks": start * 1e7,
                    "durationInTicks": 5e6,
                    "nBest": [
                        {"display": text, "words": [build_azure_word("word", word, start, score)]}
                    ],
                }
                for text, word, start, score, speaker in [
                    ("café", "café", 1.5, 0.8, 2),
                    ("Hi,", "hi", 1, 0.9, 1),
                ]
            ]
        },
        NUMBERED,
        "fr-FR",
    ),
    "Azure fast": (
        {
            "combinedPhrases": [{"text": "Hi, café"}],
            "phrases": [
                {
                    "offsetMilliseconds": 1000,
                    "durationMilliseconds": 1000,
                    "text": "Hi, café",
                    "words": [
                        {"text": "Hi,", "offsetMilliseconds": 1000, "durationMilliseconds": 500},
                        {"text": "café", "offsetMilliseconds": 1500, "durationMilliseconds": 500},
                    ],
                }
            ],
        },
        TIMED,
        None,
    ),
    "Speechmatics": (
        {
            "format": "2.9",
            "job": {"id": "a"},
            "results": [
                build_speechmatics_item("Hi", 1, 1.5, 0.9, "S1"),
                build_speechmatics_item(",", 1.5, 1.5, 1, "S1", type="punctuation"),
                build_speechmatics_item("¿", 1.5, 1.5, 1, "S2", attaches_to="next"),
                build_speechmatics_item("café", 1.5, 2, 0.8, "S2"),
            ],
        },
        annotate(CONFIDENT, speaker=("S1", "S2"), word=("Hi,", "¿café")),
        "fr",
    ),
    "Speechmatics V1": (
        {
            "job": {"lang": "fr"},
            "speakers": [
                {"name": n, "time": t, "duration": "1"} for n, t in [("F1", 1), ("M1", 1.5)]
            ],
            "words": [
                {"name": "Hi", "time": "1.0", "duration": "0.5", "confidence": "0.9"},
                {"name": ",", "time": "1.5", "duration": "0", "confidence": None},
                {"name": "café", "time": "1.5", "duration": "0.5", "confidence": "0.8"},
            ],
        },
        annotate(CONFIDENT, speaker=("F1", "M1")),
        "fr",
    ),
    "SegLST": (
        [
            {"session_id": "a", "speaker": "B", "start_time": "2", "end_time": 3, "words": "café"},
            {"session_id": "a", "speaker": "A", "start_time": 1, "end_time": 2, "words": "Hi,"},
        ],
        annotate(UNTIMED, speaker="AB"),
        None,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_keeps_words_times_and_labels(tmp_path, name):
    document, expected, language = LAYOUTS[name]
    transcript = read_transcript(tmp_path, document)
    assert (transcript.words, transcript.language) == (expected, language)
    assert transcript.has_times


@pytest.mark.parametrize("name", LAYOUTS)
def test_truncated_file_is_rejected(tmp_path, name):
    text = json.dumps(LAYOUTS[name][0])
    for length in range(0, len(text), 23):
        with pytest.raises(InputError, match=r"a\.json"):
            read_transcript(tmp_path, text[:length])


def iterate_mutations(value):
    """Yield copies of `value` in which one item is removed or has another type."""
    yield from (None, "text", 7, [], {}, [None])
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: mutation} for mutation in iterate_mutations(item))
    elif isinstance(value, list) and value:
        yield from ([mutation, *value[1:]] for mutation in iterate_mutations(value[0]))


@pytest.mark.parametrize("name", LAYOUTS)
def test_invalid_field_raises_only_input_error(name):
    error_count = 0
    for document in iterate_mutations(LAYOUTS[name][0]):
        try:
            list_labeled_words(load_transcript(document, "a"))
        except InputError:
            error_count += 1
    assert error_count >= 10


def test_consecutive_json_objects_are_one_list(tmp_path):
    for indent in (None, 2):
        text = "\n".join(json.dumps({"result": [word]}, indent=indent) for word in VOSK_WORDS)
        assert read_transcript(tmp_path, text + "\n").words == CONFIDENT


def build_piece(text, start=None, end=None, **fields):
    return {"text": text, **fields} | ({"offsets": {"from": start, "to": end}} if end else {})


def read_whisper_cpp(tmp_path, *segments):
    return read_transcript(tmp_path, {"transcription": segments})


def test_whisper_cpp_joins_word_pieces_and_split_characters(tmp_path):
    tokens = [
        build_piece("[_BEG_]"),
        build_piece(" Hi", 1000, 1500),
        build_piece(",", 1500, 1500),
        build_piece(" caf\udcc3", 1500, 1800),
        build_piece("\udca9", 1800, 2000),
        build_piece("[_TT_100]"),
    ]
    transcript = read_whisper_cpp(tmp_path, build_piece(" Hi, café", 1000, 2000, tokens=tokens))
    assert transcript.segments == [AsrSegment(TIMED, 1.0, 2.0)]
    for fields in ({}, {"tokens": [build_piece(token["text"]) for token in tokens]}):
        transcript = read_whisper_cpp(tmp_path, build_piece(" Hi, café", 0, 900, **fields))
        assert transcript.segments == [AsrSegment(UNTIMED, 0.0, 0.9)]


def test_whisper_cpp_splits_characters_and_words_between_segments(tmp_path):
    pieces = build_piece("你\udce5\udca5", 0, 500), build_piece("\udcbd", 500, 900)
    assert read_whisper_cpp(tmp_path, *pieces).words == [AsrWord("你"), AsrWord("好")]
    texts = ["", " Wi", "-", "Fi", " $1", ".50", ".", "\udce5", "Yes"]
    pieces = [build_piece(text, 100 * n, 100 * n + 100) for n, text in enumerate(texts)]
    segments = read_whisper_cpp(tmp_path, *pieces).segments
    assert [(s.words[0].word, s.start, s.end) for s in segments] == [
        ("Wi-Fi", 0.1, 0.4),
        ("$1.50.", 0.4, 0.6),
        ("Yes", 0.8, 0.9),
    ]


def test_whisper_cpp_vad_token_times_are_mapped_to_the_segment(tmp_path):
    tokens = [build_piece(" Hi,", 100, 300), build_piece(" café", 300, 500)]
    segment = build_piece(" Hi, café", 1000, 2000, tokens=tokens)
    assert read_whisper_cpp(tmp_path, segment).words == TIMED


def test_own_ctm_returns_words_that_resemble_markup(tmp_path):
    texts = ["yes;", "f***", "@"]
    content = format_ctm("a", [Word(index, index + 1, text) for index, text in enumerate(texts)])
    assert [word.word for word in read_transcript(tmp_path, content, "a.ctm").words] == texts


def test_ctm_channels_are_merged_by_time(tmp_path):
    text = ";; two channels\nr A 1 .5 one 0.9\nr A 3 .5 three\nr B 2 .5 two -4.5\n"
    words = read_transcript(tmp_path, text, "a.ctm").words
    assert [(w.word, w.channel, w.confidence) for w in words] == [
        ("one", 0, 0.9),
        ("two", 1, None),
        ("three", 0, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"segments": [\n', "a.json:2: not .*JSON"),
        ("[" * 100_000, "nest"),
        ('{"turns": []}', "not a transcript"),
        ('"hello"', "not a transcript"),
        ('{"segments": 3}', "not a transcript"),
        ('[{"text": "a", "start": "soon"}]', r"not a transcript.*segments\[0\]\.start"),
        ('[{"text": "a", "start": Infinity}]', "not a transcript"),
        ('[{"text": "café", "start": 0, "end": 1}]'.encode("cp1252"), "not UTF-8"),
        ('[{"text": "a"}]'.encode("utf-16"), "UTF-8"),
        ('{"text": "a", "pieces": [{"at": 1, "text": "a"}]}', "in a known layout"),
        ('[{"text": "a", "startTime": 1, "endTime": 2}]', "no segment or word has `start`"),
        ('[{"text": "a", "start": 1, "duration": 2}]', "no segment or word has `start`"),
        ('{"recording": "a", "turns": []}', "has no words"),
        ('{"error": {"message": "Invalid key", "code": 401}}', r"error response \(Invalid key\)"),
        ('{"err_code": "INVALID_AUTH", "err_msg": "Invalid key"}', "error response .Invalid key"),
        (
            '{"id": "a", "status": "error", "error": "No audio", "words": null}',
            "response .No audio",
        ),
        ('{"code": "InvalidRequest", "message": "No audio"}', "error response .No audio"),
        ('{"id": "a", "status": "processing", "words": null}', "unfinished job .status processing"),
        ('{"TranscriptionJob": {"TranscriptionJobStatus": "IN_PROGRESS"}}', "unfinished job"),
        ('{"TranscriptionJob": {"TranscriptionJobStatus": "COMPLETED"}}', "describes a .* job"),
        ('{"name": "1", "metadata": {"progressPercent": 40}}', "unfinished job"),
        ('{"job": {"id": "a", "status": "running"}}', "unfinished job"),
        ('{"self": "a", "links": {}, "status": "NotStarted"}', "unfinished job"),
        ('{"request_id": "a"}', "unfinished job"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_json_is_rejected_with_path_and_hint(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_transcript(tmp_path, content)
    assert "a.json" in str(caught.value)
    assert "; " in str(caught.value)


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"give a \.json"):
        read_transcript(tmp_path, "words", "a.txt")


def test_text_without_times_cannot_be_attributed():
    with pytest.raises(InputError, match="has text but no times"):
        attribute_words(
            load_transcript({"text": "Hi, café"}, "a"), [Turn(0, 1, "a"), Turn(1, 2, "b")], 2
        )


def test_recording_is_selected_from_a_segment_list():
    document = [
        {"session_id": name, "start_time": 0, "end_time": 1, "words": name} for name in "ab"
    ]
    assert load_transcript(document, "b").words == [AsrWord("b")]


def test_turns_follow_speaker_labels_or_channels():
    def list_turns(name):
        return list_labeled_turns(load_transcript(LAYOUTS[name][0], "a"))

    assert list_turns("SegLST") == [Turn(1, 2, "A"), Turn(2, 3, "B")]
    assert list_turns("AssemblyAI") == [Turn(1, 1.5, "channel_2"), Turn(1.5, 2, "channel_1")]
    assert len({turn.speaker for turn in list_turns("Deepgram")}) == 2
    with pytest.raises(InputError, match="has no speaker labels"):
        list_turns("Vosk")


def test_package_imports_neither_numpy_nor_audio():
    code = (
        "import sys, duologue.transcripts as t\n"
        "words = [{'word': 'b', 'start': 0, 'end': 1}]\n"
        "t.attribute_words(t.load_transcript({'text': 'a', 'words': words}, 'a'), [], 1)\n"
        "sys.exit('numpy' in sys.modules or 'duologue.audio' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
