"""A call's audio as a WAV file that can be read by byte range while it is still being decoded."""

import struct
import tempfile
import threading
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from duologue.audio import Legs, Recording, open_audio
from duologue.audio.encoder import convert_to_int16
from duologue.audio.mixing import downmix
from duologue.audio.silencing import silence_recording
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import DuologueError, InputError
from duologue.core.files import get_stat_signature
from duologue.core.result import CallResult
from duologue.core.types import DURATION_TOLERANCE_SECONDS, Redaction, Seconds
from duologue.view.waveform import compute_frame_peaks, quantize_peaks

# Browsers seek exactly in these formats, so they are served unchanged.
NATIVE_MEDIA_TYPES = {".flac": "audio/flac", ".opus": "audio/ogg", ".ogg": "audio/ogg"}
MAX_CACHED_CALLS = 4
_CHUNK_BYTES = 1 << 18
_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")


def locate_audio(location: str, search_directories: Sequence[Path]) -> Path | None:
    """Return the file at `location` or, if it was moved, below one of `search_directories`.

    The longest trailing part of `location` is tried first, so `mon/1.wav` is not `tue/1.wav`.
    """
    parts = [part for part in location.replace("\\", "/").split("/") if part not in ("", "..")]
    candidates = [
        directory.joinpath(*parts[start:])
        for start in range(len(parts))
        for directory in search_directories
    ]
    return next((path for path in [Path(location), *candidates] if path.is_file()), None)


def open_call_audio(
    locations: Sequence[str], raw: str | None, duration: Seconds, search_directories: Sequence[Path]
) -> Recording:
    """Open the recording of a result that lasts `duration`.

    Raises:
        InputError: The audio is missing, remote or unreadable, or has another duration.
    """
    hint = "start `duologue review` with --audio DIR, the directory that has the recording"
    if not locations:
        raise InputError("the result does not name its recording", hint=hint)
    paths = []
    for location in locations:
        if (path := locate_audio(location, search_directories)) is None:
            cause = "is not on this machine" if "://" in location else "was moved or deleted"
            raise InputError(cause, path=location, hint=hint)
        paths.append(path)
    recording = open_audio(Legs(*paths) if len(paths) == 2 else paths[0], raw=raw)
    # A header may be inexact, so a file at its recorded location is checked only after decoding.
    if recording.stated_duration and [str(path) for path in paths] != list(locations):
        _validate_duration(recording, recording.stated_duration, duration)
    return recording


def _validate_duration(recording: Recording, actual: Seconds, expected: Seconds) -> None:
    if abs(actual - expected) > DURATION_TOLERANCE_SECONDS + expected / 100:
        cause = f"lasts {actual:.1f} s but the result lasts {expected:.1f} s"
        raise InputError(cause, path=recording.name, hint="it is not the recording of this result")


class DecodedAudio:
    """Decodes a recording to 16-bit mono in a thread, into a temporary file without a name.

    Args:
        recording: The audio.
        duration: The result's duration in seconds. It fixes the size before decoding ends.
        redactions: Intervals to replace with silence.
    """

    def __init__(
        self, recording: Recording, duration: Seconds, redactions: Sequence[Redaction]
    ) -> None:
        self._rate = rate = 8000 if recording.rate <= 8000 else 16000
        self._duration = duration
        data_size = 2 * min(round(duration * rate), 2**31 - _WAV_HEADER.size)
        self.size = _WAV_HEADER.size + data_size
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __del__)
        self._decoded_size = self._file.write(
            _WAV_HEADER.pack(
                *(b"RIFF", self.size - 8, b"WAVEfmt ", 16, 1, 1, rate, 2 * rate, 2, 16),
                *(b"data", data_size),
            )
        )
        self._condition = threading.Condition()
        self._peaks: bytes | None = None
        self._error: DuologueError | None = None
        silenced = silence_recording(recording, redactions)
        threading.Thread(target=self._decode, args=(silenced,), daemon=True).start()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _decode(self, recording: Recording) -> None:
        peak_blocks = []
        sample_count = 0
        try:
            with collect_warnings():  # The result already has them.
                for block in recording.blocks(self._rate):
                    samples = downmix(block)
                    sample_count += len(samples)
                    peak_blocks.append(compute_frame_peaks(samples, self._rate))
                    data = convert_to_int16(samples).astype("<i2", copy=False).tobytes()
                    with self._condition:
                        self._file.seek(self._decoded_size)
                        self._decoded_size += self._file.write(data)
                        self._condition.notify_all()
            _validate_duration(recording, sample_count / self._rate, self._duration)
        except DuologueError as error:
            self._error = error
        except OSError as error:
            cause = f"cannot write the temporary audio ({error.strerror})"
            self._error = DuologueError(cause, hint="free space in the temporary directory")
        finally:
            with self._condition:
                self._peaks = quantize_peaks(peak_blocks)
                self._condition.notify_all()

    def read_range(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the bytes from `start` up to `end`, waiting until each chunk is decoded."""
        for offset in range(start, end, _CHUNK_BYTES):
            length = min(_CHUNK_BYTES, end - offset)
            with self._condition:
                while self._decoded_size < offset + length and self._peaks is None:
                    self._condition.wait()
                self._file.seek(offset)
                data = self._file.read(length)
            yield data.ljust(length, b"\0")

    def get_peaks(self) -> bytes:
        """Wait for the end of decoding, and return the waveform; raise its error, if any."""
        with self._condition:
            self._condition.wait_for(lambda: self._peaks is not None)
        if self._error:
            raise self._error
        return self._peaks or b""


class AudioCache:
    """The most recently played calls, so that each byte range does not decode them again."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, DecodedAudio] = {}
        self._lock = threading.Lock()

    def get(self, recording: Recording, call: CallResult, raw: str | None) -> DecodedAudio:
        """Return the audio of `call`; decoding starts unless the same input is cached."""
        files = tuple((path, get_stat_signature(path)) for path in recording.paths)
        key = files, raw, call.duration, call.redactions
        with self._lock:
            audio = self._entries.pop(key, None)
            audio = audio or DecodedAudio(recording, call.duration, call.redactions)
            self._entries[key] = audio
            if len(self._entries) > MAX_CACHED_CALLS:
                del self._entries[next(iter(self._entries))]
            return audio
