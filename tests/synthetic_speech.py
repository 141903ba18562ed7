"""Test speech and test calls, built from the demo call."""

from functools import cache

import numpy as np
import soxr

import duologue
from duologue import demo
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.core.types import Turn
from duologue.formats.rttm import read_rttm

RATE = 8000
TURNS = read_rttm(demo.TURNS)["demo"]


@cache
def load_demo_samples():
    return open_audio(demo.AUDIO).read()[:, 0]


def build_speaker_mask(speaker):
    mask = np.zeros(len(load_demo_samples()), bool)
    for turn in TURNS:
        if turn.speaker == speaker:
            mask[int((turn.start - 0.05) * RATE) : int((turn.end + 0.05) * RATE)] = True
    return mask


@cache
def get_speaker_samples(speaker):
    """Return a speaker's non-overlapped speech; `third` is the customer's at 1.35 times speed."""
    if speaker == "third":
        return soxr.resample(get_speaker_samples("customer"), RATE, RATE / 1.35)
    other = "agent" if speaker == "customer" else "customer"
    return load_demo_samples()[build_speaker_mask(speaker) & ~build_speaker_mask(other)]


def build_conversation(speakers, seconds=3.0):
    """Return a signal per speaker and the reference turns, with a turn per item of `speakers`."""
    length, pause = int(seconds * RATE), RATE // 2
    tracks = {name: np.zeros(len(speakers) * (length + pause), np.float32) for name in speakers}
    turns = []
    for index, name in enumerate(speakers):
        start, offset = index * (length + pause) + pause, speakers[:index].count(name) * length
        tracks[name][start : start + length] = np.roll(get_speaker_samples(name), -offset)[:length]
        turns.append(Turn(start / RATE, (start + length) / RATE, name))
    return tracks, turns


def diarize(*channels, **options):
    return duologue.diarize((np.stack(channels, axis=1), RATE), **options)


def compute_der(turns, call, **options):
    return duologue.score_turns(turns, call, **options).der


def write_corpus(directory, speeds=(1.0, 0.9, 1.12)):
    """Write single-speaker files and their manifest; each speed counts as another speaker."""
    rows = ["file\tspeaker\n"]
    for voice in ("agent", "customer"):
        for speed in speeds:
            name = f"{voice}-{speed}"
            samples = np.insert(
                get_speaker_samples(voice), np.arange(1, 6).repeat(4000) * 3 * RATE, 0
            )
            write_audio(directory / f"{name}.wav", soxr.resample(samples, RATE, RATE / speed), RATE)
            rows.append(f"{name}.wav\t{name}\n")
    (directory / "speech.tsv").write_text("".join(rows))
    return directory / "speech.tsv"
