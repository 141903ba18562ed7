"""Streaming a file or a pipe: the implementation of `duologue stream`."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from duologue.audio import RawFormat, Recording, open_audio
from duologue.audio.blocks import AudioBlock, rechunk_blocks
from duologue.audio.decoders.wav import read_wav_layout
from duologue.audio.raw_format import RAW_FORMAT_BY_SUFFIX
from duologue.audio.recording import build_read_error
from duologue.audio.stream import PacketDecoder
from duologue.core.diagnostics import warn
from duologue.core.errors import Option, UsageError
from duologue.core.types import Seconds
from duologue.features.mel import SAMPLE_RATE
from duologue.pipeline.diarizer import Diarizer
from duologue.pipeline.events import StreamEvent

_READ_BYTES = 1 << 16
_MAX_WAV_HEADER_BYTES = 1 << 16


class _Input(NamedTuple):
    """Blocks as they become available, and a function that reopens the audio after its end."""

    sample_rate: int
    channel_count: int
    blocks: Iterable[AudioBlock]
    open_recording: Callable[[], Recording]


def stream_source(diarizer: Diarizer, source: str, latency: Seconds) -> Iterator[StreamEvent]:
    """Yield all events of a file, a named pipe or `-`, ending with the result.

    Headerless audio and WAV are processed as they arrive on a pipe. An interrupt while waiting
    for a pipe ends its input.
    """
    raw = diarizer.options.raw
    name = "stdin" if source == "-" else source
    with ExitStack() as stack:
        if source == "-" or Path(source).is_fifo():
            audio = _open_pipe(_open_binary(source, stack), name, raw, stack)
        else:
            audio = _read_recording(partial(open_audio, source, raw=raw))
        stream = diarizer.open_stream(
            sample_rate=audio.sample_rate,
            channel_count=audio.channel_count,
            latency=latency,
            name=name,
            open_recording=audio.open_recording,
            raw=None,
        )
        stack.enter_context(stream)
        for block in audio.blocks:
            yield from stream.feed(block)
        yield from stream.flush()
        yield stream.build_result_event()


def _open_binary(source: str, stack: ExitStack) -> io.BufferedIOBase:
    if source != "-":
        try:
            return stack.enter_context(Path(source).open("rb"))
        except OSError as error:
            raise build_read_error(source, error) from error
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("nothing is piped to standard input", hint="pipe audio in or name a file")
    return sys.stdin.buffer  # type: ignore[return-value]


def _read_recording(open_recording: Callable[[], Recording]) -> _Input:
    recording = open_recording()
    blocks = rechunk_blocks(recording.blocks(), SAMPLE_RATE)
    return _Input(SAMPLE_RATE, recording.channels, blocks, lambda: recording)


def _open_pipe(pipe: io.BufferedIOBase, name: str, raw: str | None, stack: ExitStack) -> _Input:
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    chunks = _read_and_copy(pipe, copy)

    def open_copy() -> Recording:
        copy.seek(0)
        return open_audio(copy, raw=raw, name=name)

    header = b""
    raw_format = RawFormat.parse(raw) if raw else None
    for chunk in chunks:
        header += chunk
        if layout := read_wav_layout(io.BytesIO(header)):
            raw_format, header = layout.raw, header[layout.data_offset :]
            break
        if not b"RIFF".startswith(header[:4]) or len(header) > _MAX_WAV_HEADER_BYTES:
            raw_format = raw_format or RAW_FORMAT_BY_SUFFIX.get(Path(name).suffix.lower())
            break
    if raw_format:
        blocks = map(PacketDecoder(raw_format, name).decode, chain([header], chunks))
        return _Input(raw_format.rate, raw_format.channels, blocks, open_copy)
    warn(
        "is not 16-bit, mu-law or A-law WAV, so it is read to its end before any event",
        code="not_live",
        path=name,
        hint=t"for live events, pipe headerless audio with {Option('raw')}",
    )
    for _ in chunks:
        pass
    return _read_recording(open_copy)


def _read_and_copy(pipe: io.BufferedIOBase, copy: BinaryIO) -> Iterator[bytes]:
    """Yield whatever bytes are available, without waiting to fill a buffer."""
    try:
        while chunk := pipe.read1(_READ_BYTES):
            copy.write(chunk)
            yield chunk
    except KeyboardInterrupt:
        return
