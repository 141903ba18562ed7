"""The service on loopback: upload throughput beside a batch, and the delay of live calls.

python benchmarks/service.py DATA/bank uploads
python benchmarks/service.py DATA/bank streams --calls 100 [--twilio]

The server, with all its processes, is pinned to one core and the clients to the others. Linux only.
"""

import argparse
import asyncio
import base64
import gc
import io
import json
import os
import sys
import tempfile
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile
import uvloop
from timing import print_table, time_command
from websockets.asyncio.client import connect

from duologue.audio import open_audio

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from service_process import run_service

RATE = 8000
PACKET_SECONDS = 0.02
SERVER_CORE, *CLIENT_CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def pin_children_to_server_core():
    os.sched_setaffinity(0, [SERVER_CORE])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CLIENT_CORES or [SERVER_CORE])


@contextmanager
def run_pinned_service(*arguments):
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        with pin_children_to_server_core():
            service = stack.enter_context(run_service(Path(directory), *arguments))
        yield service


def measure_cpu_seconds(service):
    """Return the CPU time of the server and its workers so far."""
    pids = [service.process.pid, *service.list_worker_pids()]
    all_fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(f[11]) + int(f[12]) for f in all_fields) / os.sysconf("SC_CLK_TCK")


def cut_calls(directory, count, seconds):
    """Return `count` two-channel calls: overlapping excerpts of the concatenated recordings."""
    audio = np.vstack([open_audio(path).read() for path in sorted(directory.glob("*.flac"))[:40]])
    starts = np.linspace(0, len(audio) - seconds * RATE, count).astype(int)
    return [audio[start : start + seconds * RATE] for start in starts]


def benchmark_uploads(directory, call_count):
    with tempfile.TemporaryDirectory() as work_directory:
        paths = [Path(work_directory, f"{index}.wav") for index in range(call_count)]
        for path, call in zip(paths, cut_calls(directory, call_count, 300), strict=True):
            soundfile.write(path, call.mean(axis=1), RATE)

        def time_batch(inputs):
            command = [sys.executable, "-m", "duologue", "diarize", *inputs, "-j", 1, "--force"]
            with pin_children_to_server_core():
                return time_command([*command, "--format", "json", "-o", f"{work_directory}/out"])

        # Subtracting a batch of one call removes the start-up, which the server does not pay.
        single, batch = time_batch(paths[:1]), time_batch(paths)
        batch_seconds = [(batch.wall - single.wall), (batch.cpu - single.cpu)]
        with run_pinned_service() as service, ThreadPoolExecutor(2) as executor:

            def post_call(path):
                files = {"file": (path.name, path.read_bytes())}
                service.client.post("/v1/diarize", files=files).raise_for_status()

            post_call(paths[0])
            start_time, start_cpu = time.perf_counter(), measure_cpu_seconds(service)
            list(executor.map(post_call, paths[1:]))
            wall, cpu = time.perf_counter() - start_time, measure_cpu_seconds(service) - start_cpu
    rows = {"`diarize -j 1`": batch_seconds, "`/v1/diarize`": [wall, cpu]}
    print_table(
        ["5-minute calls", "ms a call", "CPU ms a call"],
        (
            [name, *(f"{1000 * s / (call_count - 1):.0f}" for s in row)]
            for name, row in rows.items()
        ),
    )


def encode_packets(call, is_twilio):
    """Return the messages of each 20 ms: mono 16-bit audio, or Twilio's two tracks."""
    length = round(PACKET_SECONDS * RATE)
    if not is_twilio:
        pcm = np.int16(call.mean(axis=1) * 32767).reshape(-1, length)
        return [[packet.tobytes()] for packet in pcm]
    soundfile.write(buffer := io.BytesIO(), call, RATE, "ULAW", format="RAW")
    packets = np.frombuffer(buffer.getvalue(), np.uint8).reshape(-1, length, 2)

    def format_media(index, track, codes):
        media = {"track": track, "chunk": str(index + 1), "timestamp": str(index * 20)}
        media["payload"] = base64.b64encode(codes.tobytes()).decode()
        return json.dumps({"event": "media", "media": media})

    return [
        [
            format_media(index, "inbound", packet[:, 0]),
            format_media(index, "outbound", packet[:, 1]),
        ]
        for index, packet in enumerate(packets)
    ]


async def run_call(url, index, packets, start_time, is_twilio):
    """Send in real time. Return each segment's delay after its last packet was due to be sent."""
    await asyncio.sleep(start_time - 0.5 - time.perf_counter())
    due_times = start_time + PACKET_SECONDS * np.arange(len(packets))
    audio_times = [round(PACKET_SECONDS * (n + 1), 6) for n in range(len(packets))]
    options = {"proxy": None, "ping_interval": None, "compression": None, "open_timeout": None}
    async with AsyncExitStack() as stack:
        path = "events" if is_twilio else "stream"
        receiver = await stack.enter_async_context(
            connect(f"{url}/{path}?recording={index}", **options)
        )
        sender = receiver
        if is_twilio:
            sender = await stack.enter_async_context(connect(f"{url}/twilio", **options))
            start = {"callSid": str(index), "tracks": ["inbound", "outbound"]}
            await sender.send(json.dumps({"event": "start", "start": start}))

        async def send_packets():
            for due_time, messages in zip(due_times, packets, strict=True):
                await asyncio.sleep(due_time - time.perf_counter())
                for message in messages:
                    await sender.send(message)
            await sender.send('{"event": "stop"}' if is_twilio else b"")

        send_task, delays = asyncio.create_task(send_packets()), []
        while (event := json.loads(await receiver.recv()))["type"] != "result":
            assert event["type"] != "error", event
            if event["type"] == "segment":
                packet_index = min(bisect_left(audio_times, event["audio_time"]), len(packets) - 1)
                delays.append(time.perf_counter() - due_times[packet_index])
        await send_task
    return delays


def benchmark_streams(directory, call_count, seconds, is_twilio):
    """Keep `call_count` calls open for `seconds`; as one ends, with its result, another starts."""
    calls = [encode_packets(call, is_twilio) for call in cut_calls(directory, 20, seconds)]

    async def run_line(url, index, start_time):
        # Each line's call changes at another moment, so results are computed under full load.
        packets, split = calls[index % len(calls)], len(calls[0]) * (index + 1) // (call_count + 1)
        start_time += index / call_count
        second_start_time = start_time + split * PACKET_SECONDS
        first, second = await asyncio.gather(
            run_call(url, f"{index}a", packets[:split], start_time, is_twilio),
            run_call(
                url, f"{index}b", packets[: len(packets) - split], second_start_time, is_twilio
            ),
        )
        return first + second

    async def run_lines(url):
        await run_call(url, "warm-up", calls[0][:200], time.perf_counter() - 4, is_twilio)
        start_time = time.perf_counter() + 1
        return await asyncio.gather(*(run_line(url, n, start_time) for n in range(call_count)))

    with run_pinned_service(f"--max-streams={2 * call_count + 1}") as service:
        start_cpu = measure_cpu_seconds(service)
        gc.disable()  # The client's pauses would count as the server's delay.
        delays = np.concatenate(uvloop.run(run_lines(service.url.replace("http", "ws") + "/v1")))
        load = (measure_cpu_seconds(service) - start_cpu) / seconds
        megabytes = service.get_metric("process_resident_memory_bytes") / 2**20
    percentiles = [f"{1000 * value:.0f}" for value in np.percentile(delays, [50, 99, 100])]
    print_table(
        ["Endpoint", "Calls", "Median ms", "p99 ms", "Max ms", "Core used", "Memory"],
        [
            [
                "Twilio" if is_twilio else "Raw",
                call_count,
                *percentiles,
                f"{load:.0%}",
                f"{megabytes:.0f} MB",
            ]
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="two-channel FLAC calls")
    parser.add_argument("part", choices=["uploads", "streams"])
    parser.add_argument("--calls", type=int, help="default: 41 uploads, or 100 concurrent streams")
    parser.add_argument("--seconds", type=int, default=60, help="duration of the stream benchmark")
    parser.add_argument("--twilio", action="store_true", help="two tracks, through /v1/twilio")
    options = parser.parse_args()
    if options.part == "uploads":
        benchmark_uploads(options.directory, options.calls or 41)
    else:
        benchmark_streams(options.directory, options.calls or 100, options.seconds, options.twilio)


if __name__ == "__main__":
    main()
