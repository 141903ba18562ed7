"""Redaction of numbers that are planted in real calls, of keypad tones, and its cost.

python benchmarks/redaction.py DATA SPEECH_COMMANDS [--whisper MODEL] [--calls N]

SPEECH_COMMANDS is the directory of Speech Commands v0.01 (Warden 2017, CC BY 4.0). Each bank call
gets two numbers, assembled from one speaker's recorded digits and sent over a simulated line.
"""

import argparse
import re
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import print_table
from whisper_runs import transcribe_call

import duologue
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.audio.silencing import silence_recording
from duologue.core.intervals import IntervalSet
from duologue.core.types import Diarization
from duologue.formats.rttm import read_rttm
from duologue.redaction import Redactor
from duologue.redaction.keypad import FREQUENCIES_HZ, detect_keypad_tones
from duologue.simulation.channel import TelephoneChannel, compute_active_level
from duologue.transcripts import attribute_words, load_transcript

RATE = 8000
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ANY_DIGIT = "|".join(DIGITS)
UNPROMPTED_GROUPS = [(4, 4, 4, 4), (3, 2, 4), (4,), (4, 4)]
PHONE_GROUPS = (3, 3, 4)
# Real identifiers in the calls: they are neither planted numbers nor other speech.
NATIVE_NUMBER = re.compile(rf"(\b({ANY_DIGIT}|oh)\b ?){{3}}|^(({ANY_DIGIT}) ?)+$")
QUANTITY = re.compile(r"dollars|[ap] m\b|o'clock")


class Segment(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


class PlantedCall(NamedTuple):
    """`numbers` has each number's digit intervals, and `shift` maps the original call's times."""

    samples: np.ndarray
    numbers: dict[str, list[tuple[float, float]]]
    insertions: list[tuple[float, float]]

    def shift_interval(self, start, end):
        offset = sum(duration for position, duration in self.insertions if position <= start)
        return start + offset, end + offset


def read_segments(directory):
    segments = defaultdict(list)
    for line in (directory / "reference.stm").read_text().splitlines():
        recording, _, speaker, start, end, text = line.split(maxsplit=5)
        segments[recording].append(Segment(float(start), float(end), speaker, text))
    return segments


def list_digit_speakers(directory, is_tuning):
    """Return each speaker's files. Tuning speakers have ten digits, test speakers 7 to 9."""
    files = defaultdict(lambda: defaultdict(list))
    for digit in DIGITS:
        for path in sorted((directory / digit).glob("*.wav")):
            files[path.name.partition("_")[0]][digit].append(path)
    digit_counts = (10,) if is_tuning else (7, 8, 9)
    return [
        list(chain(*paths.values()))
        for _, paths in sorted(files.items())
        if len(paths) in digit_counts
    ]


def read_digits(paths):
    """Yield the recordings that have a word, at one level and trimmed to within 25 dB of its peak.

    Some recordings in the corpus are only noise or silence: nothing rises 15 dB above the rest.
    """
    for path in paths:
        samples = open_audio(path).read()[:, 0]
        power = np.square(samples[: len(samples) // 80 * 80]).reshape(-1, 80).mean(axis=1)
        if power.max() > max(np.percentile(power, 10) * 10**1.5, 1e-6):
            frames = np.flatnonzero(power >= power.max() / 10**2.5)
            yield samples[frames[0] * 80 : (frames[-1] + 1) * 80] * 0.15 / power.max() ** 0.5


def synthesize_number(groups, digits, rng):
    """Return a spoken number after a telephone line, and each digit's interval."""
    parts, intervals, length = [], [], 0
    for size in groups:
        for index in range(size):
            pause = rng.uniform(0.03, 0.25) if index else rng.uniform(0.5, 1.5)
            digit = digits[rng.integers(len(digits))]
            parts += [np.zeros(int(pause * RATE), np.float32), digit]
            length += len(parts[-2]) + len(digit)
            intervals.append(((length - len(digit)) / RATE, length / RATE))
    samples = np.concatenate([*parts, np.zeros(RATE, np.float32)])
    return TelephoneChannel.random(rng).apply(samples, rng), intervals


def get_channel(samples, segments, speaker):
    own = (
        samples[int(s.start * RATE) : int(s.end * RATE)] for s in segments if s.speaker == speaker
    )
    return int(np.square(np.concatenate(list(own))).sum(axis=0).argmax())


def list_requests(directory, segments):
    """Return the recordings of agents who ask for a phone number."""
    requests = []
    for recording, items in segments.items():
        for item in items:
            if item.speaker == "agent" and re.search("what.* your phone number$", item.text):
                samples = open_audio(directory / f"{recording}.flac").read()
                excerpt = samples[int((item.start - 0.2) * RATE) : int((item.end + 0.3) * RATE)]
                requests.append(excerpt[:, get_channel(samples, items, "agent")])
    return requests


def plant_numbers(audio, segments, speakers, requests, index, rng):
    """Insert an unprompted number at one pause, and a request with its reply at a later one."""
    samples = open_audio(audio).read()
    channel = get_channel(samples, segments, "customer")
    gaps = IntervalSet(segments).find_gaps(0)[1:]
    pauses = [(start + end) / 2 for start, end in gaps if end - start >= 0.4]
    positions = [pauses[len(pauses) // 5], pauses[-1 - len(pauses) // 5]]
    recordings = (list(read_digits(paths)) for paths in speakers[4 * index % len(speakers) :])
    digits = next(items for items in recordings if len(items) >= 7)
    parts, numbers, insertions, previous = [], {}, [], 0
    for name, position in zip(("unprompted", "requested"), positions, strict=True):
        is_requested = name == "requested"
        groups = PHONE_GROUPS if is_requested else UNPROMPTED_GROUPS[index // 2 % 4]
        number, intervals = synthesize_number(groups, digits, rng)
        request = requests[rng.integers(len(requests))] if is_requested else np.zeros(0)
        scene = np.zeros((len(request) + len(number), 2), np.float32)
        scene[: len(request), 1 - channel], scene[len(request) :, channel] = request, number
        parts += [samples[previous : int(position * RATE)], scene]
        offset = (sum(map(len, parts)) - len(number)) / RATE
        numbers[name] = [(offset + start, offset + end) for start, end in intervals]
        insertions.append((position, len(scene) / RATE))
        previous = int(position * RATE)
    stereo = np.concatenate([*parts, samples[previous:]])
    return PlantedCall(stereo.mean(axis=1) if index % 2 else stereo, numbers, insertions)


def is_silenced(silenced, intervals):
    return all(silenced.get_overlap_seconds(a, b) >= b - a - 0.002 for a, b in intervals)


def redact_call(path, arguments):
    """Return the redactions, from the current turns and the cached words of `--transcribe`."""
    transcript = load_transcript(
        transcribe_call(path, arguments.whisper, arguments.cache), path.stem
    )
    call = duologue.diarize(path)
    diarization = Diarization(call.duration, call.turns, call.speakers, call.sounds)
    words = attribute_words(transcript, call.turns, call.duration)
    return Redactor().redact_call(
        open_audio(path), diarization, transcript, words, is_own_transcript=True
    )[1]


def count_remaining_digits(path, redactions, planted, arguments):
    """Transcribe the redacted audio, and count the digits within a second of a planted number."""
    digest = zlib.crc32(repr([item[:2] for item in redactions]).encode())
    clean_path = path.with_stem(f"{path.stem}-{digest:08x}")
    write_audio(clean_path, silence_recording(open_audio(path), redactions).read(), RATE)
    near = IntervalSet((item[0][0] - 1, item[-1][1] + 1) for item in planted.numbers.values())
    return sum(
        bool(re.search(rf"\d|\b({ANY_DIGIT})\b", word["word"].lower()))
        for word in transcribe_call(clean_path, arguments.whisper, arguments.cache)["words"]
        if near.get_overlap_seconds(word["start"], word["end"]) > 0
    )


def print_speech_table(arguments):
    segments = read_segments(arguments.calls_directory)
    speakers = list_digit_speakers(arguments.digits, arguments.tune)
    requests = list_requests(arguments.calls_directory, segments)
    hits, totals = Counter(), Counter()

    def record(name, hit, total=1):
        hits[name] += hit
        totals[name] += total

    arguments.cache.mkdir(parents=True, exist_ok=True)
    for index, audio in arguments.transcribed_calls:
        rng = np.random.default_rng([int(arguments.tune), index])
        planted = plant_numbers(audio, segments[audio.stem], speakers, requests, index, rng)
        path = arguments.cache / f"planted-{audio.stem}.flac"
        write_audio(path, planted.samples, RATE)
        try:
            redactions = redact_call(path, arguments)
        except duologue.InputError as error:
            print(error)
            record("calls refused", 1)
            continue
        record("calls refused", 0)
        silenced = IntervalSet(redactions)
        for name, intervals in planted.numbers.items():
            record(f"{name} numbers wholly silenced", is_hit := is_silenced(silenced, intervals))
            if not is_hit:
                print(f"{path}: missed part of {intervals[0][0]:.1f} to {intervals[-1][1]:.1f} s")
        (turns,) = read_rttm(audio.with_suffix(".rttm")).values()
        for segment in segments[audio.stem]:
            own_turns = (turn for turn in turns if turn.speaker == segment.speaker)
            clipped = [(max(t.start, segment.start), min(t.end, segment.end)) for t in own_turns]
            intervals = [planted.shift_interval(a, b) for a, b in clipped if b > a]
            lost_seconds = sum(silenced.get_overlap_seconds(*item) for item in intervals)
            if NATIVE_NUMBER.search(segment.text):
                continue
            record("seconds of other speech lost", lost_seconds, sum(b - a for a, b in intervals))
            if QUANTITY.search(segment.text):
                record("sentences with a price or time kept", lost_seconds < 0.3)
            if arguments.tune and lost_seconds > 0.3:
                print(f"{path}: lost {lost_seconds:.1f} s at {intervals[0][0]:.1f}: {segment.text}")
        if arguments.second_pass:
            digit_count = count_remaining_digits(path, redactions, planted, arguments)
            record("calls with no planted digit when transcribed again", digit_count == 0)
    rows = [[n, f"{hits[n]:.0f} of {totals[n]:.0f}", f"{hits[n] / totals[n]:.1%}"] for n in totals]
    print_table([Path(arguments.whisper).name, "count", "share"], rows)


def print_keypad_table(arguments):
    """Key 16 digits into each call: in white noise, or starting with a speaker's longest turn."""
    conditions = {
        "40 ms, 10 dB above noise": (0.04, None),
        "100 ms, at the level of speech": (0.1, 0),
        "40 ms, at the level of speech": (0.04, 0),
        "100 ms, 10 dB below speech": (0.1, -10),
        "40 ms, 10 dB below speech": (0.04, -10),
    }
    hits, false_alarm_count, seconds = Counter(), 0, 0.0
    rng = np.random.default_rng(2 + arguments.tune)
    for audio in arguments.audio_paths:
        stereo = open_audio(audio).read()
        false_alarm_count += len(detect_keypad_tones([stereo]))
        seconds += len(stereo) / RATE
        (turns,) = read_rttm(audio.with_suffix(".rttm")).values()
        turn = max(turns, key=lambda item: item.duration)
        speech = np.resize(stereo[int(turn.start * RATE) : int(turn.end * RATE)].sum(1), 8 * RATE)
        for name, (duration, level_db) in conditions.items():
            if level_db is None:
                samples, amplitude = rng.normal(0, 0.01, len(speech)), 0.01 * 10**0.5
            else:
                samples, amplitude = (
                    speech.copy(),
                    compute_active_level(speech) * 10 ** (level_db / 20),
                )
            starts = 1.5 + np.cumsum(rng.uniform(0.15, 0.4, 16))
            times = np.arange(int(duration * RATE)) / RATE
            for start in starts:
                frequencies = FREQUENCIES_HZ[[rng.integers(4), 4 + rng.integers(3)]]
                tone = np.sin(2 * np.pi * np.outer(times, frequencies) + rng.uniform(0, 7, 2))
                samples[int(start * RATE) :][: len(times)] += amplitude * tone.sum(axis=1)
            silenced = IntervalSet(detect_keypad_tones([samples.astype(np.float32)[:, None]]))
            hits[name] += sum(is_silenced(silenced, [(t, t + duration)]) for t in starts)
    total = 16 * len(arguments.audio_paths)
    rows = [[name, f"{hits[name]} of {total}", f"{hits[name] / total:.1%}"] for name in conditions]
    print_table(["keypad tones", "silenced", "share"], rows)
    print(f"{false_alarm_count} false alarms in {seconds / 3600:.1f} h of two-channel calls\n")


def print_cost_table(arguments):
    """Time whole calls in Python, with the transcripts that the speech table has cached."""
    seconds = Counter()
    diarizer = duologue.Diarizer()
    for _, audio in arguments.transcribed_calls:
        path = arguments.cache / f"planted-{audio.stem}.flac"
        document = transcribe_call(path, arguments.whisper, arguments.cache)
        for repeat_index in range(2):  # The first pass warms the caches.
            times = [time.process_time()]
            diarizer.diarize(path)
            times.append(time.process_time())
            try:
                call = diarizer.diarize(path, transcript=document, redact=True)
            except duologue.InputError:
                break
            duologue.write_redacted_audio(path, call, arguments.cache / "clean.flac", force=True)
            times.append(time.process_time())
            if repeat_index:
                seconds.update(dict(zip(("diarize", "redact"), np.diff(times), strict=True)))
                seconds["transcribe"] += document["cpu_seconds"]
    rows = [
        [name, f"{value:.2f}", f"{value / seconds['diarize']:.2f}"]
        for name, value in seconds.items()
    ]
    print_table(["job", "CPU s", "relative to diarize"], rows)


TABLES = {"speech": print_speech_table, "keypad": print_keypad_table, "cost": print_cost_table}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("digits", type=Path)
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--whisper", default="openai/whisper-base", help="the model")
    parser.add_argument("--calls", type=int, default=64, help="how many calls to transcribe")
    parser.add_argument("--skip", type=int, default=32, help="how many calls to omit first")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "whisper-output"))
    parser.add_argument("--tune", action="store_true", help="use the tuning speakers and seeds")
    parser.add_argument("--second-pass", action="store_true", help="transcribe the redacted audio")
    arguments = parser.parse_args()
    arguments.calls_directory = arguments.data / "bank"
    arguments.audio_paths = sorted(arguments.calls_directory.glob("*.flac"))
    arguments.transcribed_calls = list(enumerate(arguments.audio_paths))[arguments.skip :][
        : arguments.calls
    ]
    for name in arguments.tables:
        TABLES[name](arguments)


if __name__ == "__main__":
    main()
