"""The call sets of the diarization benchmarks: real, derived from real calls, and simulated."""

import csv
import shutil
import sys
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile
from timing import time_command

from duologue.audio import open_audio
from duologue.core.types import Turn
from duologue.features.masks import find_intervals
from duologue.formats.rttm import format_rttm, read_rttm
from duologue.simulation.channel import TelephoneChannel, scale_to_level
from duologue.simulation.energy_vad import LABEL_FRAME_RATE, compute_speech_mask, is_aligned

DUOLOGUE = Path(sys.executable).with_name("duologue")
SAMPLE_RATE = 8000
# The seed and the options of `duologue simulate`. Half of each set has similar voices.
SIMULATED_SETS = {
    "two": (9001, "--seconds 60"),
    "hard": (9002, "--seconds 60 --line hard"),
    "hold": (9001, "--seconds 60 --ringback 15 --hold 45"),
    "one": (9003, "--seconds 40 --speakers 1"),
    "three": (9004, "--seconds 120 --speakers 3"),
}
PUBLIC_SETS = {"real": "calls/mono", "real_stereo": "calls/stereo", "meetings": "meetings"}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
BEEP_CALL_COUNT = 32
BEEP_SECONDS = (0.5, 0.02, 0.2, 1.0)  # The shortest is a click.


def format_percent(part: float, whole: float = 1.0) -> str:
    return f"{100 * part / whole:.2f}"


def simulate_call_set(name: str, data: Path, work: Path, seed_offset: int = 0) -> Path:
    """Return the directory of a set's 100 calls, simulating them unless `work` has them."""
    directory = work / name
    if not (directory / "call_0099.rttm").exists():
        seed, options = SIMULATED_SETS[name]
        command = [DUOLOGUE, "simulate", data / "speech/dev.tsv", "-o", directory, "--calls=100"]
        command += [f"--seed={seed + seed_offset}", *options.split()]
        if "--hold" in options:
            command += [f"--music-from={track}" for track in sorted(data.glob("noise/music_*"))]
        time_command(command)
    return directory


def concatenate_calls(directory: Path) -> np.ndarray:
    """Return the calls of `directory`, concatenated at 8 kHz."""
    return np.concatenate([open_audio(path).read() for path in sorted(directory.glob("*.flac"))])


def read_references(directory: Path) -> dict[str, list[Turn]]:
    """Return the turns of the RTTM files in `directory`, by recording."""
    paths = sorted(directory.glob("*.rttm"))
    return {name: turns for path in paths for name, turns in read_rttm(path).items()}


def shift_turns(turns, seconds):
    """Delay `turns` by `seconds`, clipping them to the start of the recording."""
    return [
        turn._replace(start=max(turn.start + seconds, 0), end=turn.end + seconds)
        for turn in turns
        if turn.end + seconds > 0
    ]


@dataclass(frozen=True)
class BankCall:
    """A two-channel call; `speakers` maps each role to a speaker id."""

    path: Path
    speakers: dict[str, str]
    day: str
    agent_channel: int
    turns: list[Turn]

    @property
    def id(self):
        return self.path.stem

    def read_mix(self):
        return soundfile.read(self.path, dtype="float32")[0].mean(axis=1)

    def read_leg(self, role):
        channel = self.agent_channel if role == "agent" else 1 - self.agent_channel
        return soundfile.read(self.path, dtype="float32")[0][:, channel]


@dataclass(frozen=True)
class CallSets:
    """Builds each set on first use, in a directory of its own under `work`.

    Attributes:
        data: The public data's directory.
        corpora: The directory of the corpora, for the isolated words.
        bank: Two-channel calls with `speakers.csv`, from which most sets are derived.
        is_development: Use the calibration speakers and other seeds, not those of the test sets.
    """

    data: Path
    corpora: Path | None
    bank: Path
    work: Path
    is_development: bool = False

    @cached_property
    def bank_calls(self) -> list[BankCall]:
        references = read_references(self.bank)
        with (self.bank / "speakers.csv").open(newline="") as file:
            return [
                BankCall(
                    self.bank / f"{row['id']}.flac",
                    {"agent": row["agent_id"], "customer": row["customer_id"]},
                    row["day"],
                    ["left", "right"].index(row["agent_channel"]),
                    references[row["id"]],
                )
                for row in csv.DictReader(file)
            ]

    @cached_property
    def misaligned_ids(self) -> set[str]:
        """The bank calls whose reference does not fit the audio, as their legs are exchanged."""
        return {
            call.id
            for call in self.bank_calls
            if not is_aligned(
                call.read_leg("agent"),
                [(turn.start, turn.end) for turn in call.turns if turn.speaker == "agent"],
            )
        }

    def is_selected_speaker(self, speaker: str) -> bool:
        """Return whether `speaker` is held out of training: bucket 0 calibrates, and 1 tests."""
        return zlib.crc32(speaker.encode()) % 10 == (0 if self.is_development else 1)

    def get_directory(self, name: str) -> Path:
        """Return the directory of the set `name`, with an RTTM file beside each recording."""
        if name == "stereo":
            return self.bank
        if name in PUBLIC_SETS:
            return self.data / PUBLIC_SETS[name]
        if name in SIMULATED_SETS:
            return simulate_call_set(name, self.data, self.work, 100 * self.is_development)
        directory = self.work / name
        if not directory.exists():
            partial_directory = directory.with_suffix(".partial")
            shutil.rmtree(partial_directory, ignore_errors=True)
            partial_directory.mkdir(parents=True)
            for recording, samples, turns in getattr(self, f"_build_{name}")():
                soundfile.write(partial_directory / f"{recording}.flac", samples, SAMPLE_RATE)
                (partial_directory / f"{recording}.rttm").write_text(format_rttm(recording, turns))
            partial_directory.rename(directory)
        return directory

    def _build_mono(self):
        for call in self.bank_calls:
            yield call.id, call.read_mix(), call.turns

    def _build_legs(self):
        for call in self.bank_calls:
            for role in call.speakers:
                turns = [turn for turn in call.turns if turn.speaker == role]
                yield f"{call.id}_{role[0]}0", call.read_leg(role), turns

    def _build_transfers(self):
        """Append to each call the next one with the same customer and day and another agent."""
        for index, call in enumerate(self.bank_calls):
            for other in self.bank_calls[index + 1 :]:
                if (
                    other.day == call.day
                    and other.speakers["customer"] == call.speakers["customer"]
                    and other.speakers["agent"] != call.speakers["agent"]
                ):
                    samples = call.read_mix()
                    later_turns = [
                        turn._replace(speaker=turn.speaker.replace("agent", "second_agent"))
                        for turn in shift_turns(other.turns, len(samples) / SAMPLE_RATE)
                    ]
                    yield call.id, np.append(samples, other.read_mix()), call.turns + later_turns
                    break

    def _build_customer_opens(self, lead_seconds=0.0):
        """Start each call `lead_seconds` before the customer's first turn of 1.5 s or more."""
        for call in self.bank_calls:
            starts = [t.start for t in call.turns if t.speaker == "customer" and t.duration >= 1.5]
            if starts:
                start = max(min(starts) - lead_seconds, 0)
                samples = call.read_mix()[round(start * SAMPLE_RATE) :]
                yield call.id, samples, shift_turns(call.turns, -start)

    def _build_customer_opens_after_pause(self):
        return self._build_customer_opens(lead_seconds=0.5)

    def _build_quiet(self):
        """Scale each call to a peak of -25 dBFS, with 1.5 s of silence at its start and end."""
        for call in self.bank_calls[:BEEP_CALL_COUNT]:
            samples = call.read_mix()
            samples = np.pad(samples * 10 ** (-25 / 20) / np.abs(samples).max(), 12000)
            yield call.id, samples, shift_turns(call.turns, 1.5)

    def _build_beeps(self):
        """Add a tone at -3 dBFS to the silence before, or after, each of the quiet calls."""
        for index, (recording, samples, turns) in enumerate(self._build_quiet()):
            time = np.arange(round(BEEP_SECONDS[index % 4] * SAMPLE_RATE)) / SAMPLE_RATE
            tone = 10 ** (-3 / 20) * np.sin(2 * np.pi * (440, 1000, 1400)[index % 3] * time)
            start = len(samples) - len(tone) - 800 if index % 5 == 4 else 800
            samples[start : start + len(tone)] = tone
            yield recording, samples, turns

    def _build_music(self):
        for path in sorted(self.data.glob("noise/music_*")):
            yield path.stem, open_audio(path).read()[:, 0], []

    def _build_digits(self):
        """Join one speaker's isolated words with pauses, and pass them through a noisy channel."""
        if not self.corpora:
            raise SystemExit("the isolated words need --corpora")
        clips = defaultdict(list)
        for digit in DIGITS:
            for path in self.corpora.glob(f"audio_classification/speech_commands/{digit}/*.wav"):
                clips[path.name.split("_")[0], "commands"].append(path)
        for path in self.corpora.glob("AudioMNIST/data/*/*.wav"):
            clips[path.parent.name, f"mnist{int(path.stem.split('_')[2]) % 3}"].append(path)
        for path in self.corpora.glob("C-VAU/common/sig/s*/*.wav"):
            clips[path.name[:3], path.parent.name].append(path)
        for (speaker, session), paths in sorted(clips.items()):
            if self.is_selected_speaker(speaker) and len(paths) >= 8:
                rng = np.random.default_rng(zlib.crc32(f"{speaker}{session}".encode()))
                parts = []
                for index in rng.permutation(len(paths))[: rng.integers(10, 31)]:
                    word = open_audio(sorted(paths)[index]).read()[:, 0]
                    pause = np.zeros(int(rng.uniform(0.1, 1.2) * SAMPLE_RATE), np.float32)
                    parts += [pause, scale_to_level(word, rng.normal(-24, 2))]
                samples = np.concatenate(parts)
                intervals = find_intervals(compute_speech_mask(samples), min_gap_frames=30)
                turns = [
                    Turn(*times, "caller") for times in (intervals / LABEL_FRAME_RATE).tolist()
                ]
                channel = replace(TelephoneChannel.random(rng), signal_to_noise=rng.uniform(12, 30))
                yield f"{session}_{speaker}_0", channel.apply(samples, rng), turns
