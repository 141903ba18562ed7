"""`Stream`: live diarization of audio that arrives in packets."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from duologue.audio import RawFormat, Recording
from duologue.audio.blocks import AudioBlock
from duologue.audio.recording import (
    MAX_HOURS,
    AudioLimitError,
    validate_audio_format,
    validate_samples,
)
from duologue.audio.stream import PacketDecoder
from duologue.calls.call import Call
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.types import Seconds
from duologue.diarization.neural.online import OnlineDiarizer
from duologue.pipeline.events import ResultEvent, StreamEvent
from duologue.pipeline.hop_buffer import HopBuffer
from duologue.pipeline.live_call import LiveCall
from duologue.pipeline.resources import Resources
from duologue.pipeline.spool import AudioSpool

_BYTES_TYPES = (bytes, bytearray, memoryview)
_INT16_FULL_SCALE = np.float32(2**15)


class Stream:
    """One live call; see `Diarizer.open_stream`. Use it from one thread at a time.

    Leaving its `with` block, or `close`, deletes the audio that is kept for the final result.

    Attributes:
        sample_rate: The input's sample rate in Hz.
        channel_count: The input's channel count.
    """

    def __init__(
        self,
        resources: Resources,
        diarize: Callable[[Recording], Call],
        *,
        sample_rate: int | None,
        channel_count: int | None,
        latency: Seconds,
        name: str,
        open_recording: Callable[[], Recording] | None,
    ) -> None:
        raw = _resolve_format(resources.options.raw, sample_rate, channel_count)
        validate_audio_format(raw.rate, raw.channels, name)
        self.sample_rate, self.channel_count = raw.rate, raw.channels
        self._name = name
        self._diarize = diarize
        self._decoder = PacketDecoder(raw, name) if resources.options.raw else None
        self._engine = _create_engine(resources, raw.channels, latency)
        self._buffer = HopBuffer(raw.rate, raw.channels, self._engine.hop_samples)
        self._live_call = LiveCall(self._engine, resources)
        self._spool = AudioSpool(raw, name)
        self._is_spooling = open_recording is None
        self._open_recording = open_recording or self._spool.open_recording
        self._is_flushed = self._is_closed = False
        self._call: Call | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def duration(self) -> Seconds:
        """The duration of the audio that has been fed."""
        return self._buffer.sample_count / self.sample_rate

    def feed(self, packet: ArrayLike | bytes | bytearray | memoryview) -> list[StreamEvent]:
        """Consume a packet of any size, and return the events that it completes.

        Args:
            packet: With the `raw` option, bytes in that format. Otherwise samples of shape
                (sample_count,) or (sample_count, channel_count): floats with a full scale of 1,
                or 16-bit integers.

        Raises:
            InputError: The packet is invalid or exceeds the duration limit. It is discarded, and
                `finish` still returns the result of the earlier packets.
            UsageError: The stream has ended, or the packet's type contradicts the `raw` option.
        """
        if self._is_flushed:
            raise UsageError("has ended", path=self._name, hint="open another stream")
        if isinstance(packet, _BYTES_TYPES):
            if self._decoder is None:
                raise UsageError(
                    "the packet is bytes of an unknown format",
                    hint=t"open the stream with {Option('raw', 's16le:8000:1')}, or feed samples",
                )
            block, stored_data = self._decoder.decode(packet), memoryview(packet)
        elif self._decoder is None:
            block = self._convert_samples(packet)
            stored_data = block.data
        else:
            raise UsageError(t"with {Option('raw')}, a packet must be bytes")
        self._validate_block(block)
        if self._is_spooling:
            self._spool.write(stored_data)
        if not self._buffer.append(block):
            return []
        events = []
        for hop in self._buffer.pop_hops():
            update = self._engine.process(hop.samples)
            events += self._live_call.apply_update(update, round(hop.audio_time, 6))
        return events

    def flush(self) -> list[StreamEvent]:
        """End the input, and return the events of its last moments. Later calls return none."""
        if self._is_flushed:
            return []
        self._is_flushed = True
        audio_time, hop_samples = round(self.duration, 6), self._engine.hop_samples
        remainder, events = self._buffer.get_remainder(), []
        if len(remainder) >= hop_samples:
            update = self._engine.process(remainder[:hop_samples])
            events = self._live_call.apply_update(update, audio_time)
            remainder = remainder[hop_samples:]
        update = self._engine.finish(remainder)
        return events + self._live_call.apply_update(update, audio_time, is_last=True)

    def finish(self) -> Call:
        """End the input, and return the offline result of all of it, as `diarize` would.

        Call `flush` first to receive the last events. This takes as long as diarizing a file.
        """
        if self._call is None:
            if self._is_closed:
                raise UsageError("is closed", path=self._name, hint="call finish() before closing")
            self.flush()
            self._call = self._diarize(self._open_recording())
            self.close()
        return self._call

    def build_result_event(self) -> ResultEvent:
        """Return the stream's last event, which holds the result of `finish`."""
        call = self.finish()
        speaker_ids = self._live_call.map_speaker_ids(call.turns)
        return ResultEvent(result=call, speaker_ids=speaker_ids, audio_time=round(self.duration, 6))

    def close(self) -> None:
        """End the stream without computing a result, and delete its audio."""
        self._is_flushed = self._is_closed = True
        self._spool.close()

    def _convert_samples(self, packet: ArrayLike) -> AudioBlock:
        samples = np.asarray(packet)
        if samples.ndim == 1 and (self.channel_count == 1 or not samples.size):
            samples = samples.reshape(len(samples), self.channel_count)
        if samples.dtype.kind not in "fi" or samples.shape[1:] != (self.channel_count,):
            raise InputError(
                f"the packet is {samples.dtype} of shape {np.shape(packet)}",
                path=self._name,
                hint=f"pass floats or 16-bit integers of shape (samples, {self.channel_count})",
            )
        block = samples.astype("<f4", order="C")  # A copy: the caller may reuse its buffer.
        if samples.dtype.kind == "i":
            if samples.itemsize > 2 and np.abs(block).max(initial=0) > _INT16_FULL_SCALE:
                raise InputError(
                    "the packet has integers beyond 16 bits",
                    path=self._name,
                    hint="convert them to floats with a full scale of 1",
                )
            block /= _INT16_FULL_SCALE
        return block

    def _validate_block(self, block: AudioBlock) -> None:
        if self._buffer.sample_count + len(block) > MAX_HOURS * 3600 * self.sample_rate:
            raise AudioLimitError(
                f"is longer than the limit of {MAX_HOURS} hours",
                path=self._name,
                hint="finish it and open another stream",
            )
        # One dot product screens a packet faster than its minimum and maximum do.
        if not np.vdot(block, block) < 1e12:
            validate_samples(block, self.duration, self.sample_rate, self._name)


def _resolve_format(
    raw: str | None, sample_rate: int | None, channel_count: int | None
) -> RawFormat:
    """Return the format of the packets; samples are stored as `f32le`."""
    raw_format = RawFormat.parse(raw) if raw else RawFormat("f32le", 8000)
    values = {"sample_rate": sample_rate, "channel_count": channel_count}
    defaults = raw_format.rate, raw_format.channels
    for (name, value), default in zip(values.items(), defaults, strict=True):
        if value is not None and not hasattr(value, "__index__"):
            raise UsageError(t"{Option(name)} is {value!r}", hint="use a whole number")
        if raw and value not in (None, default):
            raise UsageError(t"{Option(name)} contradicts {Option('raw')}", hint="drop it")
    return raw_format._replace(
        rate=raw_format.rate if sample_rate is None else int(sample_rate),
        channels=raw_format.channels if channel_count is None else int(channel_count),
    )


def _create_engine(resources: Resources, channel_count: int, latency: Seconds) -> OnlineDiarizer:
    options, model = resources.options, resources.model
    if model is None:
        raise UsageError(t"a stream cannot use {Option('turns')}", hint="drop it")
    if model.method != "bayes":
        raise UsageError(
            t"a stream cannot use {Option('method', model.method)}", hint="use the default method"
        )
    if not isinstance(latency, Real) or not math.isfinite(latency):
        raise UsageError(t"{Option('latency')} is {latency!r}", hint="use a number of seconds")
    return OnlineDiarizer(
        model.weights,
        channel_count,
        float(latency),
        min_speakers=options.speakers or options.min_speakers or 1,
        max_speakers=options.speakers or options.max_speakers or math.inf,
        channels=options.channels,
    )
