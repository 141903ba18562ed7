"""Word attribution, roles, the cost of an hour's outputs, and `--transcribe` beside its peer.

python benchmarks/transcripts.py DATA [--tables NAME...] [--whisper MODEL] [--calls N]
"""

import argparse
import csv
import json
import re
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from itertools import batched, chain, permutations
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from timing import print_table, time_command
from whisper_runs import transcribe_call, transcribe_plainly

import duologue
from duologue import Word
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.calls.phrases import group_words_by_turn
from duologue.formats.catalog import SUFFIXES
from duologue.formats.result_json import convert_result
from duologue.formats.rttm import format_rttm, read_rttm

DUOLOGUE = [sys.executable, "-m", "duologue"]
CUE_WORD_COUNT = 12


def read_words(path):
    rows = csv.DictReader(path.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    return [Word(float(r["start"]), float(r["end"]), r["word"], r["speaker"]) for r in rows]


def build_cues(words):
    """Return the hardest form of transcript: unpunctuated cues that ignore speaker changes."""
    return [
        {"start": cue[0].start, "end": cue[-1].end, "text": " ".join(word.word for word in cue)}
        for cue in batched(words, CUE_WORD_COUNT, strict=False)
    ]


def find_speaker_errors(pairs):
    """Return whether each (reference, hypothesis) speaker pair is wrong under the best mapping."""
    counts = Counter(pairs)
    references, hypotheses = (sorted({pair[side] for pair in counts}) for side in (0, 1))
    mappings = (
        set(zip(references, targets, strict=True))
        for targets in permutations([*hypotheses, *[None] * len(references)], len(references))
    )
    best = max(mappings, key=lambda mapping: sum(counts[pair] for pair in mapping))
    return [pair not in best for pair in pairs]


def print_words_table(arguments):
    calls, rows = arguments.data / "calls", []
    for source in "diarized", "reference":
        errors, word_count, role_results = Counter(), 0, []
        for path in sorted((calls / "words").glob("*.tsv")):
            audio, reference = calls / "mono" / f"{path.stem}.flac", read_words(path)
            turns = audio.with_suffix(".rttm") if source == "reference" else None
            for form, transcript in ("cues", build_cues(reference)), ("timed", reference):
                words = duologue.diarize(audio, transcript=transcript, turns=turns).words
                pairs = [(a.speaker, b.speaker) for a, b in zip(reference, words, strict=True)]
                errors[form] += sum(find_speaker_errors(pairs))
            word_count += len(reference)
            if not turns and reference[0].speaker == "customer":
                role_results.append(sum(a == b for a, b in pairs) > len(pairs) / 2)
        rates = (f"{errors[form] / word_count:.2%}" for form in ("timed", "cues"))
        roles = f"{sum(role_results)} of {len(role_results)}" if role_results else ""
        rows.append([source, word_count, *rates, roles])
    print_table(["turns", "words", "WDER", "WDER, untimed cues", "roles from words"], rows)


def write_hour(calls, directory):
    """Repeat the longest call to one hour: its audio, its turns, and timed and untimed words."""
    audio = calls / "mono" / "gecko_demo.flac"
    samples = open_audio(audio).read()
    offsets = np.arange(0, 3600, len(samples) / 8000).tolist()

    def repeat_items(items):
        shifted = (i._replace(start=i.start + t, end=i.end + t) for t in offsets for i in items)
        return [item for item in shifted if item.end <= 3600]

    words = repeat_items(read_words(calls / "words" / "gecko_demo.tsv"))
    (turns,) = read_rttm(audio.with_suffix(".rttm")).values()
    write_audio(directory / "hour.wav", np.tile(samples, (len(offsets), 1))[: 3600 * 8000], 8000)
    (directory / "hour.rttm").write_text(format_rttm("hour", repeat_items(turns)))
    (directory / "timed.json").write_text(json.dumps([word._asdict() for word in words]))
    (directory / "cues.json").write_text(json.dumps(build_cues(words)))
    return len(words)


def time_outputs(audio, turns, transcript):
    """Return the CPU seconds that one call takes, from its three files to every format."""
    start = time.process_time()
    call = duologue.Diarizer(turns=turns, transcript=transcript).diarize(audio)
    for name in SUFFIXES:
        call.write(audio.parent / "out" / name, name)
    return time.process_time() - start


def print_hour_table(arguments):
    rows = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        word_count = write_hour(arguments.data / "calls", directory)
        audio, turns = directory / "hour.wav", directory / "hour.rttm"
        for form in "timed", "cues":
            transcript = directory / f"{form}.json"
            seconds = min(time_outputs(audio, turns, transcript) for _ in range(3))
            options = ["--turns", turns, "--transcript", transcript, "--format", ",".join(SUFFIXES)]
            command = [*DUOLOGUE, "diarize", audio, *options, "-o", directory / form, "--force"]
            run = time_command(command, repeats=3)
            rows.append(
                [form, word_count, f"{seconds:.2f}", f"{run.cpu:.2f}", round(run.megabytes)]
            )
    print_table(["an hour's transcript", "words", "Python, CPU s", "command, CPU s", "MB"], rows)


def read_bank(arguments):
    """Yield the first calls' audio paths, each with its reference (word, speaker) pairs."""
    references = defaultdict(list)
    for line in (arguments.data / "bank/reference.stm").read_text().splitlines():
        recording, _, speaker, _, _, *words = line.split()
        references[recording] += [(word, speaker) for word in words]
    for audio in sorted(arguments.data.glob("bank/*.flac"))[arguments.skip :][: arguments.calls]:
        yield audio, references[audio.stem]


def print_transcribe_table(arguments):
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    normalize_text = EnglishTextNormalizer({})
    totals, word_count, duration, errors = defaultdict(Counter), 0, 0.0, []
    for audio, reference in read_bank(arguments):
        plain = transcribe_plainly(audio, arguments.whisper, arguments.cache)
        result = transcribe_call(audio, arguments.whisper, arguments.cache)
        expected = normalize_text(" ".join(word for word, _ in reference)).split()
        word_count += len(expected)
        call = convert_result(result, audio)
        # The reference lists overlapping utterances one after the other, as the txt format does.
        words = list(chain.from_iterable(group_words_by_turn(call)))
        errors += list_attribution_errors(reference, [(word.word, word.speaker) for word in words])
        duration += result["duration"]
        for name, document, text in (
            ("faster-whisper", plain, "".join(segment["text"] for segment in plain["segments"])),
            ("duologue, by turn", result, " ".join(word.word for word in words)),
            ("duologue, by time", result, " ".join(word.word for word in call.words)),
        ):
            totals[name]["errors"] += Levenshtein.distance(expected, normalize_text(text).split())
            totals[name]["seconds"] += document["cpu_seconds"]
    rows = [
        [
            name,
            f"{t['seconds']:.0f}",
            f"{duration / t['seconds']:.1f}",
            f"{t['errors'] / word_count:.1%}",
        ]
        for name, t in totals.items()
    ]
    print_table([f"{duration:.0f} s, {word_count} words", "CPU s", "times real time", "WER"], rows)
    print("Wrong speaker for first, last and all words:", *format_error_rates(errors), sep="\n")


def list_attribution_errors(reference, hypothesis):
    """Yield (position, is_wrong) for the correctly recognized (word, speaker) pairs."""
    texts = ([re.sub(r"\W", "", word.lower()) for word, _ in x] for x in (reference, hypothesis))
    blocks = Levenshtein.editops(*texts).as_matching_blocks()
    matches = {block.a + i: block.b + i for block in blocks for i in range(block.size)}
    speakers = [speaker for _, speaker in reference]
    pairs = [(speakers[i], hypothesis[j][1]) for i, j in matches.items()]
    for index, is_wrong in zip(matches, find_speaker_errors(pairs), strict=True):
        yield "all", is_wrong
        for position, other in ("first", index - 1), ("last", index + 1):
            if 0 <= other < len(speakers) and speakers[other] != speakers[index]:
                yield position, is_wrong


def format_error_rates(errors):
    columns = ([e for p, e in errors if p == position] for position in ("first", "last", "all"))
    return [f"{sum(column)} of {len(column)} ({np.mean(column):.1%})" for column in columns]


def print_changes_table(arguments):
    """Attribute faster-whisper's own words. Only words that it got right can be checked."""
    errors = defaultdict(list)
    for audio, reference in read_bank(arguments):
        plain = transcribe_plainly(audio, arguments.whisper, arguments.cache)
        for name, options in (
            ("mix", {"channels": "mix"}),
            ("auto", {"channels": "auto"}),
            ("reference", {"turns": audio.with_suffix(".rttm")}),
        ):
            words = duologue.diarize(audio, transcript=plain, **options).words
            errors[name] += list_attribution_errors(reference, [(w.word, w.speaker) for w in words])
    rows = [[name, *format_error_rates(items)] for name, items in errors.items()]
    print_table(["turns", "first word of a reply", "last word before it", "all words"], rows)


TABLES = {
    "words": print_words_table,
    "hour": print_hour_table,
    "transcribe": print_transcribe_table,
    "changes": print_changes_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=["words", "hour"])
    parser.add_argument("--whisper", default="openai/whisper-base", help="the model")
    parser.add_argument("--calls", type=int, default=60, help="how many bank calls to transcribe")
    parser.add_argument("--skip", type=int, default=0, help="how many calls to omit first")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "whisper-output"))
    arguments = parser.parse_args()
    warnings.simplefilter("always", duologue.DuologueWarning)
    for name in arguments.tables:
        TABLES[name](arguments)


if __name__ == "__main__":
    main()
