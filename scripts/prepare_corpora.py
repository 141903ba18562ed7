"""Convert the public corpora to the training input of the default model.

The output is 8 kHz Opus with four manifests: `speech.tsv` and `calls.tsv` to train on, and
`held_out_speech.tsv` and `held_out_calls.tsv` to validate and calibrate on. docs/method.md lists
the corpora. Existing audio files are kept, so an interrupted run resumes.
"""

import argparse
import csv
import json
import random
import shutil
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from duologue.audio import open_audio
from duologue.audio.encoder import encode_audio
from duologue.audio.mixing import downmix
from duologue.core.files import write_atomically
from duologue.features.masks import find_intervals
from duologue.simulation.energy_vad import compute_speech_mask, is_aligned

SAMPLE_RATE = 8000
SPEECH_BIT_RATE, CALL_BIT_RATE = 14000, 20000
# Harper Valley speakers who called on several days and often with each other.
HELD_OUT_CALLERS = {"8", "24", "29", "30", "31", "41", "47", "55", "57", "60"}
MAX_CALLS_PER_SPEAKER_DAY = 16
ROBOCALL_COUNT = 120
# The noises of the public data. Its music is never trained on, since the benchmarks use it.
NOISE_NAMES = (
    *("baby_cry", "chainsaw", "clock_tick", "dog_bark", "fire_crackling", "helicopter"),
    *("person_sneeze", "rain", "rooster", "sea_waves"),
)


class Row(NamedTuple):
    file: str
    start: float
    end: float
    speaker: str
    session: str
    language: str


class Session(NamedTuple):
    """The clips of one speaker that go into one output file."""

    corpus: str
    speaker: str
    name: str
    language: str
    paths: list[Path]


def get_speaker_bucket(speaker):
    """Return 0 for a calibration speaker, 1 for a benchmark speaker, or 2 to 9 for training."""
    return zlib.crc32(speaker.encode()) % 10


def read_table(path, delimiter="\t"):
    quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter, quoting=quoting))


def read_clip(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate, SAMPLE_RATE, "MQ")


def write_opus(path, samples, bit_rate):
    if not path.exists():
        with write_atomically(path) as file:
            blocks = [samples[:, None]]
            encode_audio(file, ".opus", blocks, SAMPLE_RATE, 1, bit_rate=bit_rate, effort=1)


def normalize_peak(samples):
    return 0.7 * samples / max(np.abs(samples).max(), 1e-4)


def group_sessions(corpus, language, clips, max_clip_count):
    """Group (speaker, session, path) triples, keeping a seeded sample of each session's clips."""
    paths = defaultdict(list)
    for speaker, session, path in sorted(set(clips)):
        if get_speaker_bucket(speaker) != 1:
            paths[speaker, session].append(path)
    for (speaker, session), session_paths in paths.items():
        random.Random(speaker).shuffle(session_paths)
        name = f"{speaker}-{session}"
        yield Session(corpus, speaker, name, language, session_paths[:max_clip_count])


def list_common_voice(directory, excluded_speakers):
    for row in [
        *read_table(directory / "validated.tsv"),
        *read_table(directory / "invalidated.tsv"),
    ]:
        speaker, path = f"cv-{row['client_id'][:16]}", directory / "clips" / row["path"]
        if speaker not in excluded_speakers and path.exists():
            yield speaker, "1", path


def list_sessions(corpora, test_speakers):
    for language, directory in (
        ("en", "Accent_Classification/Data"),
        ("zh-CN", "mychinesemultipa/zh-CN"),
    ):
        clips = list_common_voice(corpora / directory, test_speakers)
        yield from group_sessions("commonvoice", language, clips, 24)
    paths = corpora.glob("audio_classification/speech_commands/[a-z]*/*.wav")
    clips = ((path.name.split("_")[0], "1", path) for path in paths)
    yield from group_sessions("speech_commands", "en", clips, 28)
    clips = ((path.parent.name, "1", path) for path in corpora.glob("AudioMNIST/data/*/*.wav"))
    yield from group_sessions("audiomnist", "en", clips, 100)
    paths = corpora.glob("C-VAU/common/sig/**/*.wav")
    yield from group_sessions("c_vau", "de", ((p.name[:3], p.parent.name, p) for p in paths), 30)


def convert_session(session, output):
    clips = [clip for clip in map(read_clip, session.paths) if len(clip) > SAMPLE_RATE // 4]
    if sum(map(len, clips)) < 3 * SAMPLE_RATE:
        return []
    file = f"speech/{session.corpus}/{session.name}.opus"
    write_opus(output / file, normalize_peak(np.concatenate(clips)), SPEECH_BIT_RATE)
    ends = (np.cumsum([len(clip) for clip in clips]) / SAMPLE_RATE).round(3).tolist()
    return [
        Row(file, start, end, session.speaker, session.name, session.language)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def select_bank_legs(directory, test_speakers):
    """Return (call id, role, speaker) by time, preferring calls with both legs in one split."""
    calls = []
    for path in sorted(directory.glob("metadata/*.json")):
        metadata = json.loads(path.read_text())
        speakers = {role: str(metadata[role]["speaker_id"]) for role in ("agent", "caller")}
        splits = {(s in test_speakers, s in HELD_OUT_CALLERS) for s in speakers.values()}
        calls.append((len(splits), path.stem, metadata["start_time_ms"], speakers))
    call_counts = defaultdict(int)
    selected_legs = []
    for split_count, call_id, start_ms, speakers in sorted(calls):
        day = start_ms // 86_400_000
        legs = {role: s for role, s in speakers.items() if s not in test_speakers}
        selected = {r for r, s in legs.items() if call_counts[s, day] < MAX_CALLS_PER_SPEAKER_DAY}
        for role in legs if selected and split_count == 1 else sorted(selected):
            call_counts[legs[role], day] += 1
            selected_legs.append((start_ms, call_id, role, legs[role]))
    return [leg[1:] for leg in sorted(selected_legs)]


def convert_bank_leg(directory, call_id, role, speaker, output):
    """Write one leg on the call's clock, and return its words as the recognizer timed them."""
    segments = json.loads((directory / f"transcript/{call_id}.json").read_text())
    segments = [segment for segment in segments if segment["speaker_role"] == role]
    if not segments:
        return []
    delay_ms = segments[0]["offset_ms"] - segments[0]["start_ms"]
    samples = read_clip(directory / f"audio/{role}/{call_id}.wav")
    delay = delay_ms * SAMPLE_RATE // 1000
    samples = np.pad(samples, (max(delay, 0), 0))[max(-delay, 0) :]
    file, intervals = f"calls/harper_valley/{call_id}-{role}.opus", []
    for segment in segments:
        if all(word[0] in "[<" for word in segment["human_transcript"].split()):
            continue
        offsets, durations = segment["word_offsets_ms"], segment["word_durations_ms"]
        # A segment with a word that the recognizer missed has no word times.
        for offset, duration in zip(
            offsets or [0], durations or [segment["duration_ms"]], strict=True
        ):
            start = (segment["start_ms"] + delay_ms + offset) / 1000
            if intervals and start - intervals[-1][1] <= 0.3:
                intervals[-1][1] = max(intervals[-1][1], start + duration / 1000)
            elif duration and 0 <= start < len(samples) / SAMPLE_RATE - 0.1:
                intervals.append([start, start + duration / 1000])
    # The two files of a few calls are exchanged, so they hold the other speaker.
    if not is_aligned(samples, intervals):
        return []
    write_opus(output / file, samples, CALL_BIT_RATE)
    return [Row(file, a, round(b, 3), f"hv-{speaker}", call_id, "en") for a, b in intervals]


def convert_robocall(path, output):
    samples, file = read_clip(path)[: 45 * SAMPLE_RATE], f"calls/robocalls/{path.stem}.opus"
    write_opus(output / file, samples, CALL_BIT_RATE)
    intervals = find_intervals(compute_speech_mask(samples), min_gap_frames=30) / 100
    return [Row(file, a, b, f"robocall-{path.stem}", path.stem, "") for a, b in intervals.tolist()]


def convert_sound(paths, output_path, seconds):
    if not output_path.exists():
        clips = []
        for path in paths:
            blocks = zip(range(seconds // 30 + 1), open_audio(path).blocks(), strict=False)
            clips += [downmix(block) for _, block in blocks]
        samples = np.concatenate(clips)[-seconds * SAMPLE_RATE :]
        write_opus(output_path, normalize_peak(samples), SPEECH_BIT_RATE)
    return []


def list_sounds(corpora, data):
    """Yield the arguments of `convert_sound`, with a relative output path."""
    tracks = sorted(p for p in (corpora / "music").rglob("*") if p.is_file())
    for index, path in enumerate(tracks):
        yield [path], f"music/{index:03}.opus", 50
    for name in NOISE_NAMES:
        yield [data / f"noise/{name}.opus"], f"noise/{name}.opus", 100
    for path in corpora.glob("audio_classification/speech_commands/_background_noise_/*.wav"):
        yield [path], f"noise/{path.stem}.opus", 60
    cries = sorted(corpora.glob("donateacry-corpus/*/*/*.wav"))
    for index in range(2):
        yield cries[index::32], f"noise/infant_cries_{index}.opus", 100


def write_manifest(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in [Row._fields, *rows]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the public data's directory")
    parser.add_argument("corpora", type=Path, help="a directory with a clone of each corpus")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    data, corpora, output = arguments.data, arguments.corpora, arguments.output

    dev_speakers = {row["speaker"] for row in read_table(data / "speech/dev.tsv")}
    sessions = list(list_sessions(corpora, dev_speakers))
    # The corpora have more clips of some speakers of the public data, and the same ones too.
    listed_speakers = {session.speaker for session in sessions}
    speech_rows = []
    for row in read_table(data / "speech/train.tsv"):
        speaker, file = row["speaker"], row["file"].replace("train/", "speech/", 1)
        is_benchmark_speaker = speaker.startswith("cv-") and get_speaker_bucket(speaker) == 1
        if not is_benchmark_speaker and speaker not in listed_speakers:
            (output / file).parent.mkdir(parents=True, exist_ok=True)
            if not (output / file).exists():
                shutil.copyfile(data / "speech" / row["file"], output / file)
            speech_rows.append(Row(file, *(row[name] for name in Row._fields[1:])))

    bank = corpora / "gridspace-stanford-harper-valley/data"
    test_calls = read_table(data / "bank/speakers.csv", ",")
    test_speakers = {call[column] for call in test_calls for column in ("agent_id", "customer_id")}
    robocalls = corpora / "robocall-audio-dataset"
    by_text = {
        r["transcript"][:40]: r["file_name"] for r in read_table(robocalls / "metadata.csv", ",")
    }
    robocall_paths = [robocalls / name for name in by_text.values() if (robocalls / name).exists()]
    with ProcessPoolExecutor() as pool:
        legs = select_bank_legs(bank, test_speakers)
        calls = [pool.submit(convert_bank_leg, bank, *leg, output) for leg in legs]
        for path in random.Random(0).sample(robocall_paths, ROBOCALL_COUNT):
            calls.append(pool.submit(convert_robocall, path, output))
        others = [pool.submit(convert_session, session, output) for session in sessions]
        for paths, name, seconds in list_sounds(corpora, data):
            others.append(pool.submit(convert_sound, paths, output / name, seconds))
        call_rows = [row for future in calls for row in future.result()]
        speech_rows += [row for future in others for row in future.result()]

    def is_held_out(speaker):
        if speaker.startswith("hv-"):
            return speaker.removeprefix("hv-") in HELD_OUT_CALLERS
        return speaker.startswith("robocall-") or get_speaker_bucket(speaker) == 0

    for name, rows in ("speech", speech_rows), ("calls", call_rows):
        write_manifest(output / f"{name}.tsv", [r for r in rows if not is_held_out(r.speaker)])
        write_manifest(output / f"held_out_{name}.tsv", [r for r in rows if is_held_out(r.speaker)])


if __name__ == "__main__":
    main()
