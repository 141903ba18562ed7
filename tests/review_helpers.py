"""Output directories with chosen contents, and a review server on loopback."""

import csv
import io
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import soundfile
from audio_formats import synthesize_voice

from duologue import Call, Speaker, Turn, Word
from duologue.batch.call_files import CallFiles
from duologue.batch.manifest import FORMAT_VERSION, Manifest, compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.core.result import AudioInfo

SPEAKERS = (Speaker("agent", "agent"), Speaker("customer", "customer"))
DIALOGUE = (
    (1, "agent", "Hello, thank you for calling."),
    (5, "customer", "I need a refund for my café order."),
    (10, "agent", "The refund is done. Anything else?"),
)


def build_call(name, dialogue=DIALOGUE, duration=15, **fields):
    """Return a call with a turn for each `(start, speaker, text)`; a word takes 0.5 s."""
    turns, words = [], []
    for start, speaker, text in dialogue:
        for index, word in enumerate(text.split()):
            words.append(Word(start + index / 2, start + index / 2 + 0.5, word, speaker))
        turns.append(Turn(start, words[-1].end, speaker))
    speakers = tuple(s for s in SPEAKERS if any(turn.speaker == s.id for turn in turns))
    call = Call(name, duration, tuple(sorted(turns)), speakers, words=tuple(sorted(words)))
    return replace(call, **fields)


def store_call(directory, call, *, with_audio=False, **columns):
    """Store `call` as `diarize` does, and return its key."""
    audio_path = directory.parent / f"{call.recording}.wav"
    if with_audio:
        soundfile.write(audio_path, synthesize_voice(call.duration), 8000)
    output = OutputDirectory(directory)
    manifest = Manifest(format=FORMAT_VERSION, name=call.recording, columns=columns)
    call = replace(call, audio=AudioInfo(8000, 1, (str(audio_path),)))
    formats = ["json", "rttm", "txt"]
    with output.acquire_lock():
        CallFiles(output, call.recording).publish(manifest, call, formats=formats)
    return compute_record_key(call.recording)


def parse_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@contextmanager
def run_review(directory):
    """Run `duologue review` and yield its URL. It must exit silently on SIGTERM."""
    command = [sys.executable, "-m", "duologue", "review", directory, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().split()[2]
        finally:
            process.send_signal(signal.SIGTERM)
            stderr = process.communicate(timeout=60)[1]
    assert (process.returncode, stderr) == (0, "")
