import socket
import sys

import numpy as np
import pytest

import duologue
from duologue import DuologueWarning, UsageError, demo
from duologue.audio import open_audio
from duologue.core.types import Diarization, Speaker, Turn
from duologue.formats.rttm import format_rttm
from duologue.pipeline import whisper_files
from duologue.pipeline.recognizer import WhisperRecognizer
from duologue.pipeline.speech_windows import SAMPLE_RATE
from duologue.pipeline.whisper_decoder import DecodedWindow
from duologue.transcripts import AsrWord

TINY_MODEL = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def tiny_directory(library):
    """Download and convert the model, unless it is cached."""
    library("faster_whisper")
    library("torch")
    library("transformers")
    return whisper_files.find_model_directory(TINY_MODEL)


def test_split_channels_are_transcribed_separately_and_offline(
    tiny_directory, tmp_path, monkeypatch
):
    speech = open_audio(demo.AUDIO).read()[:, 0]
    samples = np.zeros((8000 * 50, 2), np.float32)
    samples[:, 0] = 0.05 * np.sin(np.arange(len(samples)) * 0.3) * (np.arange(len(samples)) < 3e5)
    samples[8000 * 40 : 8000 * 45, 0] = speech[: 8000 * 5]
    samples[8000 * 43 : 8000 * 48, 1] = speech[8000 * 5 : 8000 * 10]
    turns = [Turn(40.6, 44.5, "A"), Turn(43.1, 47.9, "B")]
    (path := tmp_path / "audio.rttm").write_text(format_rttm("audio", turns))
    monkeypatch.delattr(socket, "socket")
    call = duologue.diarize((samples, 8000), turns=path, transcribe=True, whisper=TINY_MODEL)
    texts = {
        role: " ".join(word.word for word in call.words if word.speaker == role).lower()
        for role in ("agent", "customer")
    }
    assert "help you" in texts["agent"]
    assert "internet" in texts["customer"]
    assert all(40.3 < word.start <= word.end < 48.2 for word in call.words)
    assert all(0 < word.confidence <= 1 for word in call.words)
    assert {(word.speaker, word.channel) for word in call.words} == {("agent", 0), ("customer", 1)}
    assert call.language == "en"
    assert len(call.provenance["inputs"]["whisper"]) == 64
    with pytest.raises(UsageError, match="language='english'"):
        duologue.diarize(demo.AUDIO, transcribe=True, whisper=tiny_directory, language="english")


class FakeDecoder:
    """Records its input and returns the given results in order, then empty ones."""

    digest = None

    def __init__(self, *results):
        self.results = iter(results)
        self.windows = []

    def decode_windows(self, windows, language, beam_size):
        self.windows += windows
        return [next(self.results, DecodedWindow([], "en")) for _ in windows]


RAMP = np.arange(SAMPLE_RATE * 200, dtype=np.float32) / (SAMPLE_RATE * 200)


def transcribe_ramp(decoder, *intervals):
    diarization = Diarization(200, tuple(Turn(*item, "a") for item in intervals), (Speaker("a"),))
    return WhisperRecognizer(decoder).transcribe(open_audio((RAMP, SAMPLE_RATE)), diarization)


def test_decoder_receives_all_speech_and_nothing_else():
    intervals = [(0.1, 9), (25, 35), (58, 61), (70, 80), (100, 145), (199, 200)]
    decoder = FakeDecoder()
    assert transcribe_ramp(decoder, *intervals).words == []
    expected = [
        RAMP[max(round((start - 0.2) * SAMPLE_RATE), 0) : round((end + 0.2) * SAMPLE_RATE)]
        for start, end in intervals
    ]
    assert np.array_equal(np.concatenate(decoder.windows), np.concatenate(expected))
    assert [round(len(window) / SAMPLE_RATE) for window in decoder.windows] == [23, 10, 20, 27]


def test_word_extended_over_a_pause_stays_in_its_own_clip():
    words = [AsrWord("one", 0.2, 0.5), AsrWord(" two", 0.5, 1.8)]
    transcript = transcribe_ramp(FakeDecoder(DecodedWindow(words, "es")), (10, 11), (50, 51))
    assert [(w.start, w.end) for w in transcript.words] == [
        pytest.approx((10, 10.3)),
        pytest.approx((49.8, 50.2)),
    ]
    assert transcript.language == "es"


def test_number_written_as_one_word_spans_its_clips():
    decoder = FakeDecoder(DecodedWindow([AsrWord("4111222233", 0.2, 6.9)], "en"))
    (word,) = transcribe_ramp(decoder, (10, 12), (13, 15), (16, 18)).words
    assert (word.start, word.end) == pytest.approx((10, 17.9))
    assert len(decoder.windows) == 1


def test_digits_of_distant_clips_are_separate_words():
    tokens = [AsrWord(" 41", 0.2, 1), AsrWord("11", 1, 2.2), AsrWord("22", 2.2, 3.6)]
    words = transcribe_ramp(FakeDecoder(DecodedWindow(tokens, "en")), (10, 12), (50, 52)).words
    assert [word.word for word in words] == ["4111", "22"]
    assert [(w.start, w.end) for w in words] == [pytest.approx((10, 12)), pytest.approx((49.8, 51))]


def test_single_token_does_not_span_distant_clips():
    decoder = FakeDecoder(DecodedWindow([AsrWord("4111", 0.2, 3)], "en"))
    (word,) = transcribe_ramp(decoder, (10, 12), (50, 51)).words
    assert (word.start, word.end) == pytest.approx((49.8, 50.4))


LOOP = DecodedWindow([AsrWord(" no", 1, 2)] * 50, "en", compression_ratio=9)


def test_looping_window_is_decoded_again_in_parts(recwarn):
    parts = [DecodedWindow([AsrWord(text, 1, 2)], "en") for text in ("one", "two")]
    transcript = transcribe_ramp(FakeDecoder(LOOP, *parts), (10, 20), (50, 60))
    assert [(w.word, round(w.start)) for w in transcript.words] == [("one", 11), ("two", 51)]
    assert not recwarn


def test_persistent_loop_is_flagged_with_its_times():
    with pytest.warns(DuologueWarning, match=r"between 9\.8 s and 20\.2 s") as caught:
        transcribe_ramp(FakeDecoder(LOOP, LOOP), (10, 20), (50, 60))
    assert [warning.message.code for warning in caught] == ["looping_decode"]


def test_skipped_clip_is_decoded_again():
    first = DecodedWindow([AsrWord("one", 1, 2), AsrWord(" three", 12, 13)], "en")
    decoder = FakeDecoder(first, DecodedWindow([AsrWord("two", 1, 2)], "en"))
    transcript = transcribe_ramp(decoder, (10, 15), (50, 55), (90, 95))
    assert [word.word for word in transcript.words] == ["one", "two", "three"]


def test_missing_extra_is_reported_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[transcribe\]'"):
        duologue.diarize(demo.AUDIO, transcribe=True, whisper="base")


def test_unconverted_directory_is_reported_with_the_converter_command(library, tmp_path):
    library("faster_whisper")
    with pytest.raises(UsageError, match="ct2-transformers-converter"):
        WhisperRecognizer.load(str(tmp_path))


def test_conversion_without_transformers_is_reported(library, tmp_path, monkeypatch):
    monkeypatch.setattr(library("faster_whisper"), "download_model", lambda *_, **__: tmp_path)
    monkeypatch.setattr(whisper_files, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install transformers torch"):
        WhisperRecognizer.load(TINY_MODEL)
