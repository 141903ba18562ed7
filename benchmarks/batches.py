"""Batches: two cores against one, Dask against the local pool, and reruns over many calls.

    python benchmarks/batches.py DATA

Run it on an idle machine: the tables report wall-clock time.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

import psutil
from distributed import LocalCluster
from msgspec import structs
from timing import ONE_THREAD, print_table, time_command

import duologue
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.batch.manifest import compute_digest, compute_record_key, encode_record
from duologue.batch.output_directory import RECORD_SUFFIX, OutputDirectory

DIARIZE_COMMAND = [sys.executable, "-m", "duologue", "diarize"]
RATE = 8000


def write_recordings(signals, directory, prefix):
    paths = [directory / f"{prefix}{index}.wav" for index in range(len(signals))]
    for path, samples in zip(paths, signals, strict=True):
        write_audio(path, samples, RATE)
    return paths


def link_copies(originals, directory, count):
    """Create `count` hard links, 1,000 per subdirectory. Each is diarized separately."""
    for index, original in zip(range(count), itertools.cycle(originals)):
        link = directory / str(index // 1000) / f"{index}{original.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(original)
    return directory


def time_first_run(inputs, output, *options):
    shutil.rmtree(output, ignore_errors=True)
    return time_command([*DIARIZE_COMMAND, inputs, "-o", output, *options])


def measure_cluster_cpu():
    """Return the CPU seconds of this process, which is the scheduler, and its live workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(process.cpu_times().user + process.cpu_times().system for process in processes)


def measure_scaling(signals, directory, hours, options):
    originals = write_recordings(signals, directory, "long")
    hours_per_copy = sum(map(len, signals)) / RATE / 3600
    copy_count = max(1, round(hours / hours_per_copy))
    inputs = link_copies(originals, directory / "long", copy_count * len(originals))
    hours, output = copy_count * hours_per_copy, directory / "out"

    time_first_run(originals[0], output, *options)  # Fills the caches of compiled code.
    runs = {f"`--jobs {n}`": time_first_run(inputs, output, "--jobs", n, *options) for n in (1, 2)}
    os.environ.update(ONE_THREAD)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        address = cluster.scheduler_address
        cpu_before = measure_cluster_cpu()
        dask = time_first_run(inputs, output, "--scheduler", address, *options)
        dask = dask._replace(cpu=dask.cpu + measure_cluster_cpu() - cpu_before)

    one_core, pool = runs.values()
    print(f"{copy_count * len(originals):,} calls, {hours:.1f} hours, as 8 kHz WAV\n")
    print_table(
        ["Run", "Seconds", "CPU seconds", "Times real time", "Against one core"],
        [
            [
                name,
                f"{run.wall:.1f}",
                f"{run.cpu:.1f}",
                f"{hours * 3600 / run.wall:,.0f}",
                f"{one_core.wall / run.wall:.2f}",
            ]
            for name, run in (runs | {"Dask, 2 workers": dask}).items()
        ],
    )
    print(f"Dask takes {dask.wall / pool.wall - 1:+.0%} time against the local pool,", end=" ")
    print(f"and {dask.cpu / pool.cpu - 1:+.0%} CPU time.")
    print(f"In the pool, a core processes {hours * 86400 / pool.cpu:,.0f} hours of audio a day.\n")


def populate_output(originals, inputs, output):
    """Write the output of a run over `inputs` by renaming the results of their `originals`.

    This is much faster than the run. The caller verifies that it is up to date.
    """
    templates = OutputDirectory(output.with_name("templates"))
    outcomes = duologue.diarize_many(originals, templates.location, jobs=1)
    records = [templates.read_record(compute_record_key(o.recording)) for o in outcomes]
    rttms = [Path(templates.get_location(f"{r.manifest.name}.rttm")).read_bytes() for r in records]
    batch = duologue.diarize_many(inputs, output)
    (output / ".duologue").mkdir(parents=True)
    for job in batch.pending_jobs:
        index = int(Path(job.name).name) % len(originals)
        manifest, result_json = records[index]
        contents = {".json": result_json, ".rttm": rttms[index]}
        (output / job.name).parent.mkdir(exist_ok=True)
        for suffix in contents:
            contents[suffix] = contents[suffix].replace(manifest.name.encode(), job.name.encode())
            (output / (job.name + suffix)).write_bytes(contents[suffix])
        manifest = structs.replace(
            manifest,
            name=job.name,
            files={suffix: compute_digest(content) for suffix, content in contents.items()},
            result_digest=compute_digest(contents[".json"]),
            input_signature=job.compute_input_signature(batch.config),
            row=manifest.row | {"recording": job.name},
        )
        path = output / ".duologue" / f"{compute_record_key(job.name)}{RECORD_SUFFIX}"
        path.write_bytes(encode_record(manifest, contents[".json"]))
    list(duologue.diarize_many([], output))  # The last step of a run: tables and status cache.


def measure_rerun(signals, directory, count, seconds):
    excerpts = [samples[: seconds * RATE] for samples in signals]
    originals = write_recordings(excerpts, directory, "excerpt")
    inputs, output = link_copies(originals, directory / "excerpts", count), directory / "rerun"
    populate_output(originals, inputs, output)
    assert duologue.diarize_many(inputs, output).due == 0
    rerun = time_command([*DIARIZE_COMMAND, inputs, "-o", output])
    print(f"Rerun with nothing to do, calls of {seconds} s\n")
    row = [f"{count:,}", f"{rerun.wall:.1f}", f"{rerun.cpu:.1f}", f"{rerun.megabytes:.0f}"]
    print_table(["Calls", "Seconds", "CPU seconds", "Peak MB"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the directory that holds calls/mono")
    parser.add_argument("--hours", type=float, default=30, help="for the first table; 0 skips it")
    parser.add_argument("--calls", type=int, default=100_000, help="for the rerun; 0 skips it")
    parser.add_argument("--seconds", type=int, default=60, help="the duration of those calls")
    parser.add_argument("--method")
    arguments = parser.parse_args()
    options = ["--method", arguments.method] if arguments.method else []
    signals = [open_audio(path).read() for path in sorted(arguments.data.glob("calls/mono/*.flac"))]
    with tempfile.TemporaryDirectory() as name:
        if arguments.hours:
            measure_scaling(signals, Path(name), arguments.hours, options)
        if arguments.calls:
            measure_rerun(signals, Path(name), arguments.calls, arguments.seconds)


if __name__ == "__main__":
    main()
