"""Measure live diarization: DER against latency, speed, and memory.

python benchmarks/streaming.py DATA [--only accuracy|speed|memory] [--plot FILE]
"""

import argparse
import gc
import os
import time
import tracemalloc
from pathlib import Path

from timing import ONE_THREAD, print_table

os.environ |= ONE_THREAD  # Before NumPy loads its BLAS.

import matplotlib.pyplot as plt
import numpy as np

import duologue
from duologue.audio import open_audio
from duologue.core.diagnostics import collect_warnings
from duologue.core.types import Turn, join_turns
from duologue.features.mel import SAMPLE_RATE

LATENCIES = (0.5, 1.0, 2.0)
PACKET_SAMPLES = 160  # 20 ms
HOUR_SAMPLES = 3600 * SAMPLE_RATE


def load_call_sets(data):
    """Return, by set name, each call's samples by the path of its reference."""

    def load_calls(directory):
        paths = (path for path in sorted(directory.iterdir()) if path.suffix != ".rttm")
        return {
            path.with_suffix(".rttm"): open_audio(path).read()
            for path in paths
            if path.with_suffix(".rttm").exists()
        }

    bank = load_calls(data / "bank")
    return {
        "bank, two channels": bank,
        "bank, mixed to mono": {path: x.mean(axis=1, keepdims=True) for path, x in bank.items()},
        "calls, mono": load_calls(data / "calls/mono"),
    }


def diarize_live(diarizer, samples, latency):
    """Return the turns that the segment events make."""
    with diarizer.open_stream(channel_count=samples.shape[1], latency=latency) as stream:
        events = stream.feed(samples) + stream.flush()
    return join_turns(Turn(e.start, e.end, e.speaker) for e in events if e.type == "segment")


def measure_accuracy(diarizer, call_sets, latencies):
    """Return the scores by set name and latency; the latency None is the offline method."""
    scores = {}
    for name, calls in call_sets.items():
        scores[name] = {}
        for latency in (*latencies, None):
            hypotheses = {
                path.stem: diarize_live(diarizer, samples, latency)
                if latency
                else diarizer.diarize((samples, SAMPLE_RATE)).turns
                for path, samples in calls.items()
            }
            scores[name][latency] = duologue.score_turns(list(calls), hypotheses)
    return scores


def plot_accuracy(scores, path):
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for name, scores_by_latency in scores.items():
        *latencies, _ = scores_by_latency
        *live_ders, offline_der = (100 * score.der for score in scores_by_latency.values())
        (line,) = axes.plot(latencies, live_ders, "o-", label=name)
        axes.axhline(offline_der, color=line.get_color(), linestyle=":")
    axes.plot([], [], ":", color="gray", label="offline")
    axes.set(xlabel="Latency (s)", ylabel="DER (%)", xticks=latencies, ylim=(0, None))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=90)


def feed_packets(stream, samples, sample_count):
    """Feed `sample_count` samples in 20 ms packets, repeating `samples`; return the CPU seconds."""
    length = len(samples) // PACKET_SAMPLES * PACKET_SAMPLES
    start_time = time.process_time()
    for start in range(0, sample_count, PACKET_SAMPLES):
        stream.feed(samples[start % length : start % length + PACKET_SAMPLES])
    return time.process_time() - start_time


def measure_speed(diarizer, samples, hour_count):
    """Return the multiple of real time in each hour of one stream."""
    with diarizer.open_stream(channel_count=samples.shape[1]) as stream:
        return [3600 / feed_packets(stream, samples, HOUR_SAMPLES) for _ in range(hour_count)]


def measure_memory(diarizer, samples, hour_count):
    """Return the megabytes that one stream retains after `hour_count` hours."""
    tracemalloc.start()
    with diarizer.open_stream(channel_count=samples.shape[1]) as stream:
        for _ in range(-(-hour_count * HOUR_SAMPLES // len(samples))):
            stream.feed(samples)
        gc.collect()
        retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return retained_bytes / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed", "memory"])
    parser.add_argument("--latency", type=float, action="append")
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    diarizer = duologue.Diarizer(model=arguments.model)
    call_sets = load_call_sets(arguments.data)
    if arguments.only in (None, "accuracy"):
        latencies = arguments.latency or LATENCIES
        scores = measure_accuracy(diarizer, call_sets, latencies)
        rows = (
            [
                name,
                *(f"{100 * s.der:.2f} ({100 * s.confusion / s.scored:.2f})" for s in row.values()),
            ]
            for name, row in scores.items()
        )
        print_table(["DER (confusion), %", *(f"{x:g} s" for x in latencies), "Offline"], rows)
        if arguments.plot:
            plot_accuracy(scores, arguments.plot)
    # One long call of two people: a call repeated, since concatenated calls have many voices.
    stereo = max(call_sets["bank, two channels"].values(), key=len)
    inputs = {"mono": stereo.mean(axis=1, keepdims=True, dtype=np.float32), "two channels": stereo}
    if arguments.only in (None, "speed"):
        rows = (
            [name, *(f"{speed:.0f}" for speed in measure_speed(diarizer, samples, arguments.hours))]
            for name, samples in inputs.items()
        )
        print_table(["Times real time", *(f"Hour {n + 1}" for n in range(arguments.hours))], rows)
    if arguments.only in (None, "memory"):
        rows = (
            [name, f"{measure_memory(diarizer, samples, arguments.hours):.1f}"]
            for name, samples in inputs.items()
        )
        print_table(["Stream", f"MB after {arguments.hours} hours"], rows)


if __name__ == "__main__":
    with collect_warnings():
        main()
