import numpy as np
import pytest

from duologue import demo
from duologue.audio import open_audio
from duologue.core.intervals import IntervalSet
from duologue.core.types import Diarization, Sound, Turn, Word
from duologue.redaction import Redactor
from duologue.redaction.bursts import PowerMeter
from duologue.redaction.scan import AudioScan
from duologue.transcripts import load_transcript

RATE = 8000
WORDS = [Word(1 + index / 2, 1.5 + index / 2, "hello", "a") for index in range(6)]


def redact_with_unlabeled_audio(insert, sounds=(), scan=None):
    """Redact a call with one turn, at 1 to 4 s, and the samples `insert` from 12 s on."""
    samples = np.random.default_rng(0).normal(0, 1e-4, 25 * RATE).astype(np.float32)
    samples[RATE : 4 * RATE] += read_speech(1, 4)
    samples[12 * RATE :][: len(insert)] += insert
    diarization = Diarization(25, (Turn(1, 4, "a"),), (), sounds)
    transcript = load_transcript(WORDS, "call")
    return Redactor(language="en").redact_call(
        open_audio((samples, RATE)), diarization, transcript, WORDS, scan=scan
    )[1]


def read_speech(start, end):
    return open_audio(demo.AUDIO).read()[start * RATE : end * RATE, 0]


@pytest.mark.parametrize("scan", [None, AudioScan()], ids=["no scan", "incomplete scan"])
def test_speech_outside_the_turns_is_silenced(scan):
    redactions = redact_with_unlabeled_audio(read_speech(5, 9) / 2, scan=scan)
    assert IntervalSet(redactions).get_overlap_seconds(12, 16) == pytest.approx(4)
    assert all(item.start >= 4 and item.kind == "untranscribed" for item in redactions)


def test_steady_noise_clicks_faint_sound_and_music_are_not_redacted():
    noise = np.random.default_rng(1).normal(0, 0.05, 5 * RATE)
    clicks = noise * (np.arange(len(noise)) % 2000 < 80) * 5
    for insert in (noise, clicks, read_speech(5, 9) / 100):
        assert redact_with_unlabeled_audio(insert) == []
    assert redact_with_unlabeled_audio(read_speech(5, 9), (Sound(12, 16, "music"),)) == []


def test_powers_do_not_depend_on_block_boundaries():
    samples = np.random.default_rng(2).normal(size=(3300, 2)).astype(np.float32)
    meter = PowerMeter()
    for block in np.split(samples, [100, 640, 1000]):
        meter.update(block)
    expected = [np.square(samples[start : start + 320]).sum() for start in range(0, 3200, 320)]
    assert meter.get_powers() == pytest.approx(expected, rel=1e-4)
