"""A stream's audio, kept in an unnamed temporary file until its final result is computed."""

import hashlib
from collections.abc import Buffer, Iterator
from tempfile import SpooledTemporaryFile, gettempdir

from duologue.audio import RawFormat, Recording
from duologue.audio.blocks import AudioBlock
from duologue.audio.recording import Decoder
from duologue.audio.stream import PacketDecoder
from duologue.core.errors import DuologueError

_MAX_MEMORY_BYTES = 1 << 18
_READ_BYTES = 1 << 18


class AudioSpool:
    """Stores headerless audio of the format `raw`; `name` identifies it in messages."""

    def __init__(self, raw: RawFormat, name: str) -> None:
        self._raw = raw
        self._name = name
        self._file = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 (see `close`)

    def write(self, data: Buffer) -> None:
        """Append `data`, raising `DuologueError` if the temporary directory is full."""
        try:
            self._file.write(data)
        except OSError as error:
            raise DuologueError(
                f"cannot store its audio in {gettempdir()} ({error.strerror or error})",
                path=self._name,
                hint="free some space, or set TMPDIR to another directory",
            ) from error

    def open_recording(self) -> Recording:
        """Return the stored audio. Nothing may be written afterwards."""
        decoder = Decoder(self._raw.rate, self._raw.channels, None, self._decode_blocks)
        return Recording(self._name, decoder, self._compute_digest)

    def close(self) -> None:
        """Delete the stored audio."""
        self._file.close()

    def _read_chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(_READ_BYTES):
            yield chunk

    def _decode_blocks(self) -> Iterator[AudioBlock]:
        return map(PacketDecoder(self._raw, self._name).decode, self._read_chunks())

    def _compute_digest(self) -> str:
        hasher = hashlib.sha256()
        for chunk in self._read_chunks():
            hasher.update(chunk)
        return hasher.hexdigest()
