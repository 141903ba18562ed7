"""Indexing, reopening, page latency and memory of `duologue review`, on generated results.

python benchmarks/review.py DATA WORK_DIRECTORY [--calls 100000]

The calls are assembled from the transcripts in DATA/bank and DATA/calls/words. They are written to
WORK_DIRECTORY once (100 kB for each) and reused. Memory is read from /proc, so this needs Linux.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import sync_playwright
from timing import print_table, time_command

from duologue import Call, Speaker, Turn, Word
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.batch.manifest import (
    FORMAT_VERSION,
    Manifest,
    compute_digest,
    compute_record_key,
    encode_record,
)
from duologue.core.result import AudioInfo
from duologue.formats.stm import read_stm

DUOLOGUE = [sys.executable, "-m", "duologue"]
CALL_SECONDS = 300
TEMPLATE_COUNT = 500
AGENT_COUNT = 200
SPEAKERS = (Speaker("agent", "agent"), Speaker("customer", "customer"))
PAGES = {
    "Overview": "/",
    "Calls to listen to": "/listen",
    "Calls, sorted, last page": "/calls?sort=-dead_air&page=99999",
    "Calls, three filters": "/calls?column.queue=queue+3&name=12&min.duration=200",
    "Calls, sorted by a unique column": "/calls?sort=column.ticket",
    "Agents, metrics": "/compare",
    "Agents, checks": "/compare?show=checks",
    "Groups of a unique column": "/compare?by=ticket",
    "Checks": "/checks",
    "Search, a word in one call": "/search?q=n0000042",
    "Search, `card`": "/search?q=card",
    "Search, `the`": "/search?q=the",
    "Search, `the*`": "/search?q=the*",
    "Search, `lost my debit card` by the customer": "/search?q=lost+my+debit+card&role=customer",
    "Search, `is there anything else i can help you with`": (
        "/search?q=is+there+anything+else+i+can+help+you+with"
    ),
}
WAIT_UNTIL_PLAYABLE = """async (time) => {
    const isPlayable = () => audio.readyState >= 3 && !audio.seeking && audio.currentTime >= time;
    while (!isPlayable()) await new Promise((done) => setTimeout(done, 5));
}"""


def read_utterances(data):
    """Return the utterances of each role, as lists of words."""
    utterances = defaultdict(list)
    for segment in read_stm(data / "bank" / "reference.stm").segments:
        utterances[segment.speaker].append(segment.text.split())
    for path in sorted((data / "calls" / "words").glob("*.tsv")):
        with path.open(encoding="utf-8") as file:
            words = [row["word"] for row in csv.DictReader(file, delimiter="\t")]
        for start in range(0, len(words), 12):
            utterances[SPEAKERS[start // 12 % 2].id].append(words[start : start + 12])
    return utterances


def build_call(utterances, duration, rng):
    """Return a call named `@NAME@` with 150 words per minute of speech, one of them `@NUMBER@`."""
    turns, words, start = [], [], 1.0
    while start < duration - 20:
        role = SPEAKERS[len(turns) % 2].id
        texts = (rng.choice(utterances[role]) or ["okay"])[:40] if turns else ["@NUMBER@"]
        times = [round(start + 0.4 * index, 2) for index in range(len(texts) + 1)]
        words += [Word(times[i], times[i + 1], text, role) for i, text in enumerate(texts)]
        turns.append(Turn(times[0], times[-1], role))
        start = times[-1] + (rng.uniform(3, 20) if rng.random() < 0.02 else rng.uniform(0, 1))
    return Call("@NAME@", duration, tuple(turns), SPEAKERS, words=tuple(words))


def write_results(directory, utterances, call_count):
    """Write records and JSON files as `diarize --format json` does."""
    rng = random.Random(0)
    durations = (round(CALL_SECONDS * rng.uniform(0.4, 1.6)) for _ in range(TEMPLATE_COUNT))
    calls = (build_call(utterances, duration, rng) for duration in durations)
    templates = [(call.render("json").encode(), call.row()) for call in calls]
    (directory / ".duologue").mkdir(parents=True)
    for index in range(call_count):
        name, (template, row) = f"call{index:07}", rng.choice(templates)
        content = template.replace(b"@NAME@", name.encode()).replace(b"@NUMBER@", b"n%07d" % index)
        digest = compute_digest(content)
        manifest = Manifest(
            format=FORMAT_VERSION,
            name=name,
            files={".json": digest},
            result_digest=digest,
            audio=AudioInfo(8000, 2, (f"/recordings/{name}.wav",)),
            audio_mtime=1.8e9,
            row=row | {"recording": name, "agent_name": f"agent {rng.randrange(AGENT_COUNT)}"},
            columns={
                "date": str(date(2027, 1, 1) + timedelta(rng.randrange(30))),
                "queue": f"queue {rng.randrange(12)}",
                "ticket": f"T{rng.getrandbits(40)}",
            },
        )
        record_path = directory / ".duologue" / f"{compute_record_key(name)}.receipt"
        record_path.write_bytes(encode_record(manifest, content))
        (directory / f"{name}.json").write_bytes(content)


@contextmanager
def run_review(directory):
    """Yield the process and its URL."""
    command = [*DUOLOGUE, "review", directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[2]
        finally:
            process.terminate()


def read_cpu_seconds(pid):
    paths = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def time_request(url, pid):
    """Return the wall time of a request and the CPU time of the server `pid`, in seconds."""
    start_cpu_seconds, start_time = read_cpu_seconds(pid), time.perf_counter()
    with urlopen(url) as response:
        response.read()
    return time.perf_counter() - start_time, read_cpu_seconds(pid) - start_cpu_seconds


def wait_until_indexed(url):
    while json.load(urlopen(f"{url}/api/status"))["progress"]:
        time.sleep(0.2)


def read_megabytes(pid, file_name, field):
    return int(Path(f"/proc/{pid}/{file_name}").read_text().partition(field)[2].split()[0]) / 1024


def read_tree_usage(pid):
    """Return the CPU seconds and the proportional set size of a process and its children."""
    cpu_seconds = megabytes = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # The process has exited.
            fields = path.read_text().rpartition(")")[2].split()
            if str(pid) in (path.parent.name, fields[1]):
                cpu_seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
                megabytes += read_megabytes(path.parent.name, "smaps_rollup", "Pss:")
    return cpu_seconds, megabytes


def measure_indexing(directory, call_count):
    index_path = directory / ".duologue" / "review.sqlite3"
    index_path.unlink(missing_ok=True)
    samples = []
    start_time = time.perf_counter()
    with run_review(directory) as (process, url):
        while json.load(urlopen(f"{url}/api/status"))["progress"]:
            samples.append(read_tree_usage(process.pid))
            time.sleep(0.5)
        seconds = time.perf_counter() - start_time
        cpu_seconds, megabytes = np.max([*samples, read_tree_usage(process.pid)], axis=0)
    rows = [
        ("Indexing", f"{seconds:.0f} s, {call_count / seconds:,.0f} calls/s"),
        ("Its CPU time, in three processes", f"{cpu_seconds:.0f} s"),
        ("Their peak memory together (PSS)", f"{megabytes:.0f} MB"),
        ("Index size", f"{index_path.stat().st_size / 1e6:,.0f} MB"),
    ]
    print_table([f"{call_count:,} calls", "Result"], rows)


def measure_pages(directory):
    start_time = time.perf_counter()
    with run_review(directory) as (process, url):
        time_request(url, process.pid)
        seconds = time.perf_counter() - start_time, read_cpu_seconds(process.pid)
        rows = [("Reopening, to the first page", *(f"{value:.1f} s" for value in seconds), "")]
        wait_until_indexed(url)
        for label, path in PAGES.items():
            timings = [time_request(url + path, process.pid) for _ in range(3)]
            rows.append((label, *(f"{1000 * t:.0f} ms" for t in (*timings[0], min(timings)[0]))))
        rows.append(
            ("Peak memory", f"{read_megabytes(process.pid, 'status', 'VmHWM:'):.0f} MB", "", "")
        )
    search = time_command([*DUOLOGUE, "search", directory, "n0000042"])
    rows.append(
        ("`duologue search`, with its rescan", f"{search.wall:.1f} s", f"{search.cpu:.1f} s", "")
    )
    print_table(["Request", "First request", "Its CPU time", "Best of three"], rows)


def measure_long_call(directory, data, utterances):
    """Time from requesting the editor of a one-hour call until it can play."""
    suffixes = ".wav", ".flac", ".opus", ".mp3"
    if not directory.exists():
        speech = open_audio(data / "calls" / "mono" / "gecko_demo.flac").read()
        text = build_call(utterances, 3600, random.Random(0)).render("json")
        for suffix in suffixes:
            write_audio(directory / (suffix[1:] + suffix), np.resize(speech, 3600 * 8000), 8000)
            (directory / f"{suffix[1:]}.json").write_text(text.replace("@NAME@", suffix[1:]))
    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for suffix in suffixes:
            rows.append([suffix[1:].upper()])
            for start in 0, 3540:
                with run_review(directory) as (_, url):  # A new process has no decoded audio.
                    wait_until_indexed(url)
                    page = browser.new_page()
                    page.goto(f"{url}/calls")
                    start_time = time.perf_counter()
                    page.goto(f"{url}/call?key=file:{suffix[1:]}.json&t={start}")
                    page.evaluate(WAIT_UNTIL_PLAYABLE, start)
                    rows[-1].append(f"{time.perf_counter() - start_time:.2f} s")
                    page.close()
    print_table(["One-hour call", "Playable at 0:00", "Playable at 59:00"], rows)


def main():
    parts = ["indexing", "pages", "long-call"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    arguments = parser.parse_args()
    utterances = read_utterances(arguments.data)
    directory = arguments.work_directory / f"calls-{arguments.calls}"
    if not directory.exists():
        write_results(directory, utterances, arguments.calls)
    if "indexing" in arguments.only:
        measure_indexing(directory, arguments.calls)
    if "pages" in arguments.only:
        measure_pages(directory)
    if "long-call" in arguments.only:
        measure_long_call(arguments.work_directory / "long-call", arguments.data, utterances)


if __name__ == "__main__":
    main()
