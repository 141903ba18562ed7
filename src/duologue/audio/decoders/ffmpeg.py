"""Decoding with FFmpeg, through PyAV: every encoding that needs a codec."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import av
import numpy as np
from av.container import InputContainer

from duologue.audio.blocks import AudioBlock, resample_blocks
from duologue.audio.mixing import downmix
from duologue.audio.raw_format import RawFormat
from duologue.audio.recording import DecodeError, Decoder
from duologue.audio.reopening import Opener
from duologue.core.types import Seconds

# Self-contained formats only: no playlist, which would open other files, and no headerless
# format, whose sample rate FFmpeg would guess.
_ALLOWED_DEMUXERS = "wav,w64,flac,mp3,ogg,mov,aac,matroska,nistsphere,au,aiff,caf,amr,asf,avi"
_CHUNK_SAMPLES = 2**16  # Amortizes Python's overhead and still fits in the CPU cache.
# A shorter gap between timestamps is jitter; a longer one is a corrupt timestamp.
_MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 0.1, 4 * 3600.0


def open_tracks(
    opener: Opener, raw: RawFormat | None, offset: int, defect: str | None
) -> list[Decoder]:
    """Return a decoder for each audio track.

    Args:
        opener: Opens the file.
        raw: The format of headerless audio, or None to probe the container.
        offset: The byte at which `raw` audio begins.
        defect: Why the size in a WAV header is wrong, if it is.

    Raises:
        DecodeError: The file cannot be opened or has no audio track.
    """
    demuxer = raw.encoding if raw else None
    options = {"protocol_whitelist": "none", "format_whitelist": demuxer or _ALLOWED_DEMUXERS}
    if raw:
        options["skip_initial_bytes"] = str(offset)
    elif defect:
        options["ignore_length"] = "1"

    @contextmanager
    def open_container() -> Iterator[InputContainer]:
        with opener() as file, av.open(file, "r", demuxer, container_options=options) as container:
            yield container

    def create_decoder(
        container: InputContainer, track: av.AudioStream, origin: Seconds
    ) -> Decoder:
        track_index, coded_rate, channel_count = (
            track.index,
            track.cctx.sample_rate,
            track.cctx.channels,
        )
        rate = raw.rate if raw else coded_rate  # A headerless codec has no stated rate.
        is_estimate = container.duration_estimation_method == "bitrate" and not raw
        duration = (
            None
            if is_estimate
            else _get_stated_duration(container, track) * coded_rate / rate or None
        )
        known_defect = defect or (
            _find_ogg_defect(opener) if container.format.name == "ogg" else None
        )

        def decode() -> Iterator[AudioBlock]:
            sample_count, defects = 0, [known_defect] if known_defect else []
            try:
                with open_container() as container:
                    frames = _decode_frames(container, track_index, defects)
                    for block in _collect_blocks(
                        frames, origin, coded_rate, channel_count, defects
                    ):
                        sample_count += len(block)
                        yield block
            except av.FFmpegError:
                defects.append("is damaged")
            if not defects and (not sample_count or sample_count / rate < (duration or 0) - 0.5):
                defects.append("is cut short")
            if defects:
                raise DecodeError(defects[0])

        return Decoder(rate, channel_count, duration, decode, _get_opus_input_rate(track))

    try:
        with open_container() as container:
            tracks = [
                track
                for track in container.streams.audio
                if track.cctx and track.cctx.format and track.cctx.rate
            ]
            if not tracks:
                raise DecodeError("holds no audio that can be decoded")
            origin = min(float((track.start_time or 0) * track.time_base) for track in tracks)
            return [create_decoder(container, track, origin) for track in tracks]
    except av.FFmpegError:
        raise DecodeError("is not audio in a known format, or is too damaged to open") from None


def create_packet_decoder(raw: RawFormat) -> Callable[[bytes], AudioBlock]:
    """Return a stateful function that decodes whole frames of a headerless mono codec."""
    context = av.CodecContext.create(raw.encoding, "r")
    assert isinstance(context, av.AudioCodecContext)
    context.sample_rate, context.layout = raw.rate, "mono"

    def decode_packet(data: bytes) -> AudioBlock:
        try:
            frames = context.decode(av.Packet(data))
        except av.FFmpegError:
            raise DecodeError(f"is not valid {raw.encoding}") from None
        return np.concatenate([np.zeros((0, 1), np.float32), *map(_convert_to_float, frames)])

    return decode_packet


def _get_stated_duration(container: InputContainer, track: av.AudioStream) -> Seconds:
    """Return the duration that the container states for `track`, or 0."""
    if track.duration:
        return float(track.duration * track.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _get_opus_input_rate(track: av.AudioStream) -> int | None:
    """Return the input sample rate in an Opus header; Opus itself always decodes at 48 kHz."""
    header = track.cctx.extradata or b""
    rate = int.from_bytes(header[12:16], "little")
    return rate if header.startswith(b"OpusHead") and 8000 <= rate <= 48000 else None


def _find_ogg_defect(opener: Opener) -> str | None:
    """Detect truncation. Ogg states no duration, but its last page has an end-of-stream flag."""
    with opener() as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16))
        page = file.read().rpartition(b"OggS\0")[2]
    lacing = page[22 : 22 + page[21]] if len(page) > 21 else None
    is_complete = lacing is not None and len(page) >= 22 + page[21] + sum(lacing)
    return None if is_complete and page[0] & 4 else "is cut short"


def _decode_frames(
    container: InputContainer, track_index: int, defects: list[str]
) -> Iterator[av.AudioFrame]:
    """Yield the frames of a track. Corrupt packets are skipped and reported in `defects`."""
    track = container.streams[track_index]
    assert isinstance(track, av.AudioStream)
    decode = track.cctx.decode
    try:
        for packet in container.demux(track):
            try:
                yield from decode(packet)
            except av.FFmpegError:
                defects.append("is damaged or cut short")
    except av.FFmpegError:
        defects.append("is damaged or cut short")


def _collect_blocks(
    frames: Iterable[av.AudioFrame],
    origin: Seconds,
    rate: int,
    channel_count: int,
    defects: list[str],
) -> Iterator[AudioBlock]:
    """Concatenate `frames` into blocks, inserting silence where timestamps show lost packets."""
    fifo = av.AudioFifo()

    def drain_fifo() -> Iterator[AudioBlock]:
        if frame := fifo.read():
            yield from _convert_frame(frame, rate, channel_count)

    expected_time = origin
    for frame in frames:
        time, frame.pts = frame.time or expected_time, None
        if _MIN_GAP_SECONDS < time - expected_time < _MAX_GAP_SECONDS:
            if expected_time > origin:  # A track may start late.
                defects.append(f"has lost packets, the first at {expected_time - origin:.1f} s")
            yield from drain_fifo()
            for remaining_count in range(round((time - expected_time) * rate), 0, -_CHUNK_SAMPLES):
                yield np.zeros((min(remaining_count, _CHUNK_SAMPLES), channel_count), np.float32)
        # Small offsets accumulate until they form a gap; a jump or a clock reset resynchronizes.
        expected_time = expected_time if -1 < time - expected_time <= _MIN_GAP_SECONDS else time
        expected_time += frame.samples / frame.sample_rate
        try:
            fifo.write(frame)
        except ValueError:  # Concatenated files differ in sample rate or channel count.
            yield from drain_fifo()
            fifo = av.AudioFifo()
            fifo.write(frame)
        if fifo.samples >= _CHUNK_SAMPLES:
            yield from drain_fifo()
    yield from drain_fifo()


def _convert_to_float(frame: av.AudioFrame) -> AudioBlock:
    array = frame.to_ndarray()
    array = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    block = array.astype(np.float32, copy=False)
    if array.dtype.kind != "f":
        full_scale = 2 ** (8 * array.itemsize - 1)
        block = block / full_scale - 1 if array.dtype.kind == "u" else block / full_scale
    return block


def _convert_frame(frame: av.AudioFrame, rate: int, channel_count: int) -> Iterable[AudioBlock]:
    block = _convert_to_float(frame)
    if block.shape[1] != channel_count:
        block = downmix(block)[:, None].repeat(channel_count, axis=1)
    return resample_blocks([block], frame.sample_rate, rate, channel_count)
