"""Running Whisper for the benchmarks, with its output and CPU time cached on disk."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path

import duologue
from duologue.audio import open_audio
from duologue.pipeline.whisper_files import find_model_directory


def run_cached(path: Path, compute_document: Callable[[], dict]) -> dict:
    """Return the JSON at `path`, computing it first if needed. It gains the key `cpu_seconds`."""
    if not path.exists():
        start = time.process_time()
        document = compute_document()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document | {"cpu_seconds": time.process_time() - start}))
    return json.loads(path.read_text())


@cache
def load_plain_model(model: str):
    from faster_whisper import WhisperModel

    return WhisperModel(str(find_model_directory(model)), device="cpu", compute_type="int8")


@cache
def load_diarizer(model: str) -> duologue.Diarizer:
    return duologue.Diarizer(transcribe=True, whisper=model)


def transcribe_plainly(audio: Path, model: str, cache_directory: Path) -> dict:
    """Return faster-whisper's own result with its default settings and word timestamps."""
    path = cache_directory / f"{audio.stem}.{Path(model).name}.plain.json"
    whisper = None if path.exists() else load_plain_model(model)

    def transcribe() -> dict:
        samples = open_audio(audio).read(16_000).mean(axis=1)
        segments, info = whisper.transcribe(samples, word_timestamps=True)
        return {"segments": list(map(asdict, segments)), "language": info.language}

    return run_cached(path, transcribe)


def transcribe_call(audio: Path, model: str, cache_directory: Path) -> dict:
    """Return the result JSON of `diarize --transcribe`."""
    path = cache_directory / f"{audio.stem}.{Path(model).name}.duologue.json"
    diarizer = None if path.exists() else load_diarizer(model)
    return run_cached(path, lambda: json.loads(diarizer.diarize(audio).render("json")))
