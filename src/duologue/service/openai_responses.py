"""A call as a response of OpenAI's transcription API. This runs in a worker."""

import json
import math
import zlib
from collections.abc import Mapping
from itertools import chain, count, product
from string import ascii_uppercase
from typing import Any, NamedTuple

from duologue.calls.call import Call
from duologue.calls.phrases import build_phrase_lines
from duologue.core.text import join_words
from duologue.pipeline.diarizer import Diarizer
from duologue.service.jobs import Job, JobResult, diarize_job
from duologue.service.known_speakers import build_gallery, identify_speakers

RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_SEGMENT_LIMITS = {"max_pause_seconds": 1.5, "max_seconds": 30.0}
_NO_RECOGNIZER_WARNING = {
    "code": "transcription_unavailable",
    "message": "the text is empty because the server was started without --whisper",
}


class TranscriptionRequest(NamedTuple):
    """The fields of a request that determine its response."""

    response_format: str
    is_streamed: bool
    granularities: tuple[str, ...]
    references: tuple[tuple[str, bytes], ...]  # Each known speaker's name and audio file.


def render_transcription(diarizer: Diarizer, job: Job, request: TranscriptionRequest) -> JobResult:
    """Diarize and transcribe the job, and render the response that `request` asks for."""
    gallery = build_gallery(request.references, diarizer) if request.references else None
    call, audio = diarize_job(diarizer, job)
    text = join_words(word.word for word in call.words or ())
    document: dict[str, Any] = {
        "text": text,
        "usage": {"type": "duration", "seconds": call.duration},
    }
    if request.response_format == "diarized_json":
        names = identify_speakers(gallery, call, audio, diarizer) if gallery else {}
        reserved_names = {name for name, _ in request.references}
        document |= _build_diarized_fields(call, _assign_labels(call, names, reserved_names))
    elif request.response_format == "verbose_json":
        document |= _build_verbose_fields(call, request.granularities)

    if request.is_streamed:
        delta = {"type": "transcript.text.delta", "delta": text}
        events = document["segments"] if request.response_format == "diarized_json" else [delta]
        events = [*events, {"type": "transcript.text.done", "text": text}]
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
        media_type = "text/event-stream"
    elif request.response_format.endswith("json"):
        body, media_type = json.dumps(document), "application/json"
    elif request.response_format == "text":
        body, media_type = text + "\n", "text/plain"
    else:
        body, media_type = call.render(request.response_format), "text/plain"
    return JobResult(body.encode(errors="replace"), media_type, call.duration)


def _assign_labels(call: Call, names: Mapping[str, str], reserved: set[str]) -> dict[str, str]:
    """Return each speaker's known name, or else A, B, ... in order of appearance."""
    letters = chain.from_iterable(product(ascii_uppercase, repeat=length) for length in count(1))
    free_labels = (label for label in map("".join, letters) if label not in reserved)
    return {speaker.id: names.get(speaker.id) or next(free_labels) for speaker in call.speakers}


def _build_diarized_fields(call: Call, labels: Mapping[str, str]) -> dict[str, Any]:
    roles = {speaker.id: speaker.role for speaker in call.speakers}
    lines = sorted(build_phrase_lines(call, **_SEGMENT_LIMITS), key=lambda line: line.start)
    segments = [
        {
            "type": "transcript.text.segment",
            "id": f"seg_{index}",
            "start": line.start,
            "end": line.end,
            "speaker": labels.get(line.speaker, line.speaker),
            "text": line.text,
            "role": roles.get(line.speaker),
        }
        for index, line in enumerate(lines)
    ]
    warnings = [warning._asdict() for warning in call.warnings]
    if call.words is None:
        warnings.append(_NO_RECOGNIZER_WARNING)
    return {
        "task": "transcribe",
        "duration": call.duration,
        "segments": segments,
        "warnings": warnings,
    }


def _build_verbose_fields(call: Call, granularities: tuple[str, ...]) -> dict[str, Any]:
    words = call.words or ()
    fields = {
        "task": "transcribe",
        "duration": call.duration,
        "language": call.language or "unknown",
    }
    lists: dict[str, Any] = {}
    if "word" in granularities:
        lists["words"] = [
            {"word": word.word, "start": word.start, "end": word.end} for word in words
        ]
    if "segment" in granularities:
        lines = build_phrase_lines(call, **_SEGMENT_LIMITS)
        log_probabilities = [math.log(word.confidence) for word in words if word.confidence]
        mean_log_probability = sum(log_probabilities) / (len(log_probabilities) or 1)
        lists["segments"] = [
            {
                "id": index,
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "avg_logprob": mean_log_probability,
                "compression_ratio": _compute_compression_ratio(line.text),
                # Required by the schema, but not kept by the recognizer.
                **{"seek": 0, "tokens": [], "temperature": 0.0, "no_speech_prob": 0.0},
            }
            for index, line in enumerate(lines)
        ]
    return fields | lists


def _compute_compression_ratio(text: str) -> float:
    data = text.encode(errors="replace")
    return len(data) / len(zlib.compress(data))
