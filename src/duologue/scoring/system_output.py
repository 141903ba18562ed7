"""The words and turns in duologue's results and in other systems' transcripts."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from duologue import transcripts
from duologue.core.files import StrPath
from duologue.core.types import Word
from duologue.formats.json_text import parse_json
from duologue.formats.text_file import escape_field, read_text

SYSTEM_OUTPUT_SUFFIXES = (".json", ".jsonl", ".seglst", ".srt", ".vtt")
DEFAULT_RECORDING_ID = "audio"  # The ID of a call that was diarized from an array or a stream.

type _Transcript = transcripts.Transcript  # An alias is evaluated lazily; a field's type is not.


class SystemOutput(NamedTuple):
    """One recording of a result or of a transcript; exactly one of the two is set.

    Attributes:
        has_id: The source states `recording`. Otherwise it is the file's name or a default.
        result: A `Call`, or any object with the attributes that scoring reads.
    """

    recording: str
    has_id: bool
    result: Any = None
    transcript: _Transcript | None = None

    @property
    def has_speakers(self) -> bool:
        transcript = self.transcript
        return transcript is None or transcript.has_speakers or not transcript.words

    def list_words(self) -> Sequence[Word] | None:
        """Return the words, or None for a result without a transcript.

        A segment whose words have no times becomes one Word. Without any times, all are 0.
        """
        if self.transcript is None:
            return self.result.words
        labeled_words = transcripts.list_labeled_words(self.transcript)
        if not self.transcript.has_times:
            return [Word(0.0, 0.0, word.word, word.speaker) for word in labeled_words]
        remaining_words, rows = iter(labeled_words), []
        for segment in self.transcript.segments:
            words = list(islice(remaining_words, len(segment.words)))
            is_untimed = all(word.start is None for word in segment.words)
            speakers = {word.speaker for word in words}
            if is_untimed and len(speakers) == 1 and segment.start is not None and segment.end:
                text = " ".join(word.word for word in words)
                words = [Word(segment.start, segment.end, text, speakers.pop())]
            rows += words
        return rows


def convert_result(result: Any) -> SystemOutput:
    """Wrap a `Call`."""
    has_id = result.recording != DEFAULT_RECORDING_ID
    return SystemOutput(escape_field(result.recording), has_id, result=result)


def is_result_file(path: StrPath) -> bool:
    """Return whether `path` is duologue's result JSON.

    Raises:
        InputError: The file is unreadable, or resembles a result but is not valid JSON.
    """
    if Path(path).suffix.lower() != ".json":
        return False
    # Transcripts may contain invalid UTF-8, which their readers repair.
    text = read_text(path, "latin-1").removeprefix("\xef\xbb\xbf")
    if '"turns"' not in text or '"recording"' not in text:
        return False
    document = parse_json(text, path)
    return isinstance(document, dict) and "turns" in document


def read_system_outputs(path: StrPath, default_id: str) -> list[SystemOutput]:
    """Read a result or a transcript. A recording that has no ID gets `default_id`.

    Raises:
        InputError: The file is unreadable, malformed or in an unknown layout.
    """
    if is_result_file(path):
        from duologue.formats.result_json import read_result

        return [convert_result(read_result(path))]
    return [
        SystemOutput(escape_field(key or default_id), key is not None, transcript=transcript)
        for key, transcript in transcripts.read_transcripts(path).items()
    ]
