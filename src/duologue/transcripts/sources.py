"""Loading one call's transcript, from a file or from a recognizer's result in memory."""

import hashlib
import os
from dataclasses import replace
from typing import Any

from duologue.core.file_cache import FileCache
from duologue.formats.sidecars import select_recording
from duologue.transcripts.registry import convert_transcripts, read_transcripts
from duologue.transcripts.types import Transcript


def load_transcript(
    source: Any,
    recording: str,
    *,
    require_matching_id: bool = False,
    cache: FileCache | None = None,
) -> Transcript:
    """Return the transcript of one recording.

    Args:
        source: A path, a `Transcript`, or a recognizer's result in memory.
        recording: The recording's id, for a source that holds several.
        require_matching_id: Reject a source that names only another recording instead of warning.
        cache: Avoids parsing a file again for each of its recordings.

    Raises:
        InputError: The source cannot be read, or lacks the recording.
    """
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else "transcript"
    if is_path:
        transcripts = cache.read(read_transcripts, source) if cache else read_transcripts(source)
    else:
        transcripts = (
            {None: source} if isinstance(source, Transcript) else convert_transcripts(source)
        )
    if (transcript := transcripts.get(None)) is None:
        by_id: dict[Any, Transcript] = transcripts
        transcript = select_recording(
            recording, by_id, name, require_matching_id=require_matching_id
        ) or Transcript(path=name)
    if is_path:
        return transcript
    content = ascii((transcript.segments, transcript.language)).encode()
    return replace(transcript, digest=hashlib.sha256(content).hexdigest())
