"""Fine-tunes on 20 unlabeled two-channel calls of three simulated sites; tests on other calls.

No site speaker is in the shipped model's training data. The test calls have the same agents, with
other utterances, and other customers. They are scored as mono, against the simulator's labels.
Further test calls have one or three speakers, which none of the training calls has.
"""

import argparse
import csv
import shutil
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from call_sets import DUOLOGUE, SAMPLE_RATE, format_percent, read_references
from scipy.ndimage import maximum_filter1d
from scipy.signal import stft
from timing import print_table, time_command

import duologue
from duologue.audio import open_audio
from duologue.core.types import Turn, join_turns
from duologue.formats.rttm import format_rttm
from duologue.simulation.call import SimulationConfig, simulate_call
from duologue.simulation.channel import scale_to_level
from duologue.simulation.corpus import prepare_speakers, sample_speakers
from duologue.simulation.manifest import Session, load_sessions, read_manifest
from duologue.simulation.sounds import SoundLibrary

TRAINING_CALL_COUNT, TEST_CALL_COUNT, OTHER_CALL_COUNT = 20, 40, 10
TRAINING_SECONDS, TEST_SECONDS = 90, 60
OTHER_SPLITS = {"one_speaker": (1, 30), "three_speakers": (3, 90)}  # Speaker count and seconds.
MIN_CLIP_COUNT, MAX_CLIP_COUNT = 6, 20  # Of a Common Voice speaker.
TRACK_SECONDS = 60
PENTATONIC_SEMITONES = (0, 2, 4, 7, 9, 12)
COLUMNS = (
    "Confusion %",
    "DER %",
    "DER % as streams",
    f"Right count of {TEST_CALL_COUNT}",
    *(f"With {count}, of {OTHER_CALL_COUNT}" for count, _ in OTHER_SPLITS.values()),
    "DER % on calls/mono",
)


@dataclass(frozen=True)
class Site:
    language: str
    agent_count: int
    conditions: SimulationConfig


SITES = {
    "gsm": Site("en", 4, SimulationConfig(line="hard", noise=10)),
    "mandarin": Site("zh-CN", 3, SimulationConfig(line="shared")),
    "singing": Site("en", 4, SimulationConfig(line="own", hold=25)),
}


def read_common_voice(data, corpora):
    """Yield the English speakers whom `scripts/prepare_corpora.py` reserves for benchmarks."""
    manifests = (read_manifest(data / f"speech/{name}.tsv") for name in ("train", "dev"))
    known_speakers = {row.speaker for manifest in manifests for row in manifest}
    directory, paths = corpora / "Accent_Classification/Data", defaultdict(list)
    with (directory / "validated.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            speaker, path = f"cv-{row['client_id'][:16]}", directory / "clips" / row["path"]
            is_reserved = zlib.crc32(speaker.encode()) % 10 == 1 and speaker not in known_speakers
            if is_reserved and path.exists():
                paths[speaker].append(path)
    for speaker in sorted(paths):
        if len(paths[speaker]) >= MIN_CLIP_COUNT:
            clips = [open_audio(path).read()[:, 0] for path in paths[speaker][:MAX_CLIP_COUNT]]
            ends = np.cumsum([len(clip) for clip in clips]).tolist()
            ranges = list(zip([0, *ends], ends, strict=False))
            yield Session(speaker, "commonvoice", "en", np.concatenate(clips), ranges)


@cache
def read_sessions(data, corpora, language):
    """Return the longest session of each speaker of `language`."""
    rows = [row for row in read_manifest(data / "speech/dev.tsv") if row.language == language]
    sessions = sorted(load_sessions(rows), key=lambda session: len(session.samples))
    sessions = list({session.speaker: session for session in sessions}.values())
    return sessions + (list(read_common_voice(data, corpora)) if language == "en" else [])


def synthesize_singing(speaker, sample_count, rng):
    """Return a melody with vibrato, whose harmonics follow `speaker`'s speech at a third speed."""
    speech = speaker.samples.reshape(len(speaker.speech), -1)[speaker.speech].ravel()
    spectra = np.abs(stft(speech.astype(np.float32), nperseg=256, noverlap=176)[2]).T
    envelopes = maximum_filter1d(spectra, 7, axis=1)
    seconds = np.arange(sample_count) / SAMPLE_RATE
    note_indexes = np.searchsorted(np.cumsum(rng.choice([0.25, 0.5, 1.0], 1000)), seconds)
    semitones = rng.choice(PENTATONIC_SEMITONES, 1000)[note_indexes]
    semitones = np.convolve(semitones, np.ones(400) / 400, "same") + 0.3 * np.sin(35 * seconds)
    pitches = speaker.pitch * 2 ** (semitones / 12)
    phases = 2 * np.pi * np.cumsum(pitches) / SAMPLE_RATE
    frames = np.arange(sample_count) // 240 % len(envelopes)
    voice = np.zeros(sample_count)
    for harmonic in range(1, int(3600 / speaker.pitch)):
        bins = np.minimum(harmonic * pitches * 256 / SAMPLE_RATE, 128).astype(int)
        gains = np.convolve(envelopes[frames, bins] * (bins < 120), np.ones(120) / 120, "same")
        voice += gains * np.sin(harmonic * phases)
    return (voice * (seconds % 6 < 5)).astype(np.float32)


def write_songs(directory, data, singers, rng):
    """Write hold music that the shipped model was not trained on, with a synthetic vocal line."""
    directory.mkdir(parents=True)
    for path, singer in zip(sorted(data.glob("noise/music_*")), singers, strict=False):
        music = open_audio(path).read()[: TRACK_SECONDS * SAMPLE_RATE, 0]
        voice = synthesize_singing(singer, len(music), rng)
        song = scale_to_level(music, -30) + scale_to_level(voice, -24)
        soundfile.write(directory / f"{path.stem}.flac", song, SAMPLE_RATE)


def write_calls(directory, count, config, agents, customers, library, rng):
    """Write calls in which every second customer has a voice like the agent's."""
    directory.mkdir(parents=True)
    for index in range(count):
        agent, name = agents[index % len(agents)], f"call_{index:02}"
        if index // len(agents) % 2:
            candidates = rng.permutation(len(customers))[: len(customers) // 2 + 1]
            speakers = sample_speakers(
                [agent, *(customers[n] for n in candidates)], 2, True, rng, agent
            )
        else:
            speakers = [agent, customers[rng.integers(len(customers))]]
        call = simulate_call(speakers, replace(config, balance=rng.normal(0, 3)), library, rng)
        is_test = directory.name == "test"
        samples = call.samples.mean(axis=1) if is_test else call.samples
        soundfile.write(directory / f"{name}.flac", samples, SAMPLE_RATE)
        if is_test:
            (directory / f"{name}.rttm").write_text(format_rttm(name, call.turns))


def write_other_calls(directory, config, agents, customers, library, rng):
    """Write mono calls of a customer alone, and of a customer and two agents."""
    for split, (speaker_count, seconds) in OTHER_SPLITS.items():
        (directory / split).mkdir()
        for index in range(OTHER_CALL_COUNT):
            first, second = (agents[n] for n in rng.permutation(len(agents))[:2])
            customer = customers[index % len(customers)]
            speakers = [customer] if speaker_count == 1 else [first, customer, second]
            call_config = replace(config, seconds=seconds, stereo=False)
            samples = simulate_call(speakers, call_config, library, rng).samples
            soundfile.write(directory / split / f"call_{index:02}.flac", samples, SAMPLE_RATE)


def build_site(name, seed, arguments):
    """Return the site's directory, with `calls`, `test`, `OTHER_SPLITS` and perhaps `music`."""
    directory, site = arguments.work / f"{name}-{seed}", SITES[name]
    if (directory / "complete").exists():
        return directory
    shutil.rmtree(directory, ignore_errors=True)
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    sessions = read_sessions(arguments.data, arguments.corpora, site.language)
    sessions = [sessions[index] for index in rng.permutation(len(sessions))]
    agents = [s for s in sessions if len(s.samples) > 120 * SAMPLE_RATE][: site.agent_count]
    agent_ids = {agent.speaker for agent in agents}
    customers = list(prepare_speakers(s for s in sessions if s.speaker not in agent_ids))
    library = SoundLibrary()
    if site.conditions.hold:
        write_songs(directory / "music", arguments.data, [customers.pop(), customers.pop()], rng)
        library = SoundLibrary.read(music=[directory / "music"])
    splits = (
        ("calls", TRAINING_CALL_COUNT, TRAINING_SECONDS),
        ("test", TEST_CALL_COUNT, TEST_SECONDS),
    )
    for half, (split, count, seconds) in enumerate(splits):
        halves = (agent._replace(sample_ranges=agent.sample_ranges[half::2]) for agent in agents)
        config = replace(site.conditions, seconds=seconds, stereo=True)
        speakers = list(prepare_speakers(halves)), customers[half::2]
        write_calls(directory / split, count, config, *speakers, library, rng)
    write_other_calls(directory, config, *speakers, library, rng)
    (directory / "complete").touch()
    return directory


def diarize_directory(directory, model):
    diarizer = duologue.Diarizer(model=model, first="none")
    return [diarizer.diarize(path) for path in sorted(directory.glob("*.flac"))]


def run_finetune(calls, model_path, *options):
    command = [DUOLOGUE, "finetune", calls, "-o", model_path, *options]
    model_path.unlink(missing_ok=True)
    # Exit status 1 is a result too: the new model was worse, and there is no file.
    return time_command(["sh", "-c", '"$@" || test $? = 1', "sh", *command])


def stream_directory(directory, model):
    """Return each call's live turns, at the default latency."""
    diarizer, turns = duologue.Diarizer(model=model, first="none"), {}
    for path in sorted(directory.glob("*.flac")):
        with diarizer.open_stream() as stream:
            events = stream.feed(soundfile.read(path, dtype="float32")[0]) + stream.flush()
        segments = (event for event in events if event.type == "segment")
        turns[path.stem] = join_turns(Turn(s.start, s.end, s.speaker) for s in segments)
    return turns


def count_correct_calls(calls, speaker_count):
    return str(sum(len(call.speakers) == speaker_count for call in calls))


def measure_model(site, model, general):
    """Return the results for the site's test calls, and a cell for each of `COLUMNS`."""
    reference, calls = read_references(site / "test"), diarize_directory(site / "test", model)
    score = duologue.score_turns(reference, calls)
    return calls, [
        format_percent(score.confusion, score.scored),
        format_percent(score.der),
        format_percent(duologue.score_turns(reference, stream_directory(site / "test", model)).der),
        count_correct_calls(calls, 2),
        *(
            count_correct_calls(diarize_directory(site / split, model), speaker_count)
            for split, (speaker_count, _) in OTHER_SPLITS.items()
        ),
        format_percent(duologue.score_turns(general, diarize_directory(general, model)).der),
    ]


def print_accuracy(arguments):
    general, rows = arguments.data / "calls/mono", []
    for name, seed in product(arguments.sites, arguments.seeds):
        site = build_site(name, seed, arguments)
        music_options = ["--music", site / "music"] if SITES[name].conditions.hold else []
        timing = run_finetune(site / "calls", site / "site.npz", *music_options)
        print(f"{name}, seed {seed}, {timing.cpu:.0f} s of CPU:\n{timing.stdout}", flush=True)
        if not (site / "site.npz").exists():
            rows.append([name, seed, "no model written", *"-" * len(COLUMNS)])
            continue
        measurements = (measure_model(site, model, general) for model in (None, site / "site.npz"))
        results, cells = zip(*measurements, strict=True)
        p_value = (
            duologue.compare(read_references(site / "test"), *results, metric="der").pairs[0].p
        )
        rows.append([name, seed, *map(" → ".join, zip(*cells, strict=True)), f"{p_value:.1g}"])
    print_table(["Site", "Seed", *COLUMNS, "p of the site's DER"], rows)


def print_cost(arguments):
    """Time five-minute calls, which repeat the first site's, and diarizing with each model."""
    site, rows = build_site(arguments.sites[0], arguments.seeds[0], arguments), []
    paths = sorted((site / "calls").glob("*.flac"))
    for call_count in arguments.call_counts:
        directory = arguments.work / "long"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for index in range(call_count):
            path = directory / f"call_{index:03}.wav"
            samples = np.resize(
                soundfile.read(paths[index % len(paths)])[0], (300 * SAMPLE_RATE, 2)
            )
            soundfile.write(path, samples, SAMPLE_RATE, "ULAW")
        timing = run_finetune(directory, arguments.work / "long.npz")
        rows.append([call_count, *(f"{value:.0f}" for value in timing[:3])])
        shutil.rmtree(directory)
    print_table(["Five-minute calls", "CPU s", "Wall s", "Peak MB"], rows)
    if not (site / "site.npz").exists():
        run_finetune(site / "calls", site / "site.npz")
    seconds = defaultdict(list)
    for model in [None, site / "site.npz"] * 3:
        start = time.process_time()
        diarize_directory(site / "test", model)
        seconds["fine-tuned" if model else "shipped"].append(time.process_time() - start)
    rows = [[name, f"{min(values):.2f}"] for name, values in seconds.items()]
    print_table(["Model", "CPU s for the test calls"], rows)


def main():
    tables = {"accuracy": print_accuracy, "cost": print_cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the public data's directory")
    parser.add_argument("corpora", type=Path, help="a directory with a clone of each corpus")
    parser.add_argument("--work", type=Path, default=Path("build/finetuning"))
    parser.add_argument("--sites", nargs="+", choices=SITES, default=list(SITES))
    parser.add_argument("--tables", nargs="*", choices=tables, default=list(tables))
    parser.add_argument("--call-counts", nargs="+", type=int, default=[20, 200])
    parser.add_argument(
        "--seeds",
        nargs="+",
        type=int,
        default=[1, 2],
        help="the settings were chosen on 0, 100 and 101",
    )
    arguments = parser.parse_args()
    for name, seed in product(arguments.sites, arguments.seeds):
        build_site(name, seed, arguments)
    for name in arguments.tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
