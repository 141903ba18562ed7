"""`Recording`: validated float32 blocks at any sample rate."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duologue.audio.blocks import AudioBlock, get_block_length, rechunk_blocks, resample_blocks
from duologue.core.diagnostics import record_warnings, warn
from duologue.core.errors import DuologueWarning, InputError
from duologue.core.types import Seconds

MAX_HOURS = 24
MAX_CHANNELS = 32
MIN_RATE, MAX_RATE = 4000, 384_000
# A larger sample is a decoding error, and its square would overflow later sums.
_MAX_MAGNITUDE = 1e12


class DecodeError(Exception):
    """A decoder cannot open a file or, if raised after the last block, did not read all of it."""


class AudioLimitError(InputError):
    """The duration, size, channel count or sample rate of a recording is outside the limits."""


class Decoder(NamedTuple):
    """The properties of an audio stream, and a function that decodes it.

    Attributes:
        rate: Sample rate of the decoded blocks, in Hz.
        channels: Channel count.
        stated_duration: Duration according to the header or the file size, if either gives one.
        decode: Starts from the beginning on each call and yields blocks of any length.
        recorded_rate: Sample rate of the encoder's input, if the codec decodes at another rate.
    """

    rate: int
    channels: int
    stated_duration: Seconds | None
    decode: Callable[[], Iterable[AudioBlock]]
    recorded_rate: int | None = None


class Recording:
    """Audio that can be decoded any number of times, a block at a time. See `open_audio`.

    Attributes:
        name: The name of the source in messages.
        paths: Absolute paths of the source files; empty for arrays, pipes and files in memory.
        raw: The `raw` argument that the source was opened with.
        rate: Native sample rate in Hz.
        channels: Channel count.
        stated_duration: Seconds according to the header or the file size, or None.
        digest: A function that returns the SHA-256 of the source, in hexadecimal.
    """

    def __init__(
        self,
        name: str,
        decoder: Decoder,
        digest: Callable[[], str],
        paths: tuple[Path, ...] = (),
        raw: str | None = None,
        parts: tuple[Recording, ...] = (),
    ) -> None:
        self.name = name
        self.paths = paths
        self.raw = raw
        self.rate = decoder.recorded_rate or decoder.rate
        self.channels = decoder.channels
        self.stated_duration = decoder.stated_duration
        self.digest = cache(digest)
        self._decoder = decoder
        self._warnings: list[DuologueWarning] = []
        self._parts = parts
        self._max_duration: Seconds = MAX_HOURS * 3600
        validate_audio_format(self.rate, self.channels, name)
        self._validate_duration(decoder.stated_duration or 0)

    def __repr__(self) -> str:
        return f"Recording({self.name!r}, rate={self.rate}, channels={self.channels})"

    @property
    def warnings(self) -> list[DuologueWarning]:
        """The warnings of decoding this recording or its legs. Each is emitted only once."""
        return self._warnings + [warning for part in self._parts for warning in part.warnings]

    def blocks(self, rate: int = 8000) -> Iterator[AudioBlock]:
        """Decode the audio at `rate` Hz. Block boundaries do not depend on the encoding.

        A damaged file is decoded as far as possible, with one `truncated_audio` warning.

        Yields:
            Float32 arrays of shape (sample_count, channel_count), at most 30 seconds each.

        Raises:
            InputError: No audio can be decoded, a sample is not finite, or a limit is exceeded.
        """
        blocks = resample_blocks(self._decode_blocks(), self._decoder.rate, rate, self.channels)
        return rechunk_blocks(blocks, get_block_length(rate, self.channels))

    def read(self, rate: int = 8000) -> AudioBlock:
        """Return all of `blocks(rate)` as one array of shape (sample_count, channel_count)."""
        return np.concatenate(list(self.blocks(rate)) or [np.zeros((0, self.channels), np.float32)])

    def limit_duration(self, max_duration: Seconds) -> None:
        """Lower the duration limit. AudioLimitError is raised now or during decoding."""
        self._max_duration = min(self._max_duration, max_duration)
        self._validate_duration(self.stated_duration or 0)

    def _decode_blocks(self) -> Iterator[AudioBlock]:
        sample_count, rate = 0, self._decoder.rate
        try:
            for block in filter(len, self._decoder.decode()):
                validate_samples(block, sample_count / rate, rate, self.name)
                sample_count += len(block)
                self._validate_duration(sample_count / rate)
                yield block
        except DecodeError as error:
            if not sample_count:
                raise InputError(
                    f"{error} and no audio can be read",
                    path=self.name,
                    hint="copy or export it again",
                ) from None
            if not self._warnings:
                with record_warnings() as self._warnings:
                    warn(
                        f"{error}; using the {sample_count / rate:.1f} s that can be read",
                        code="truncated_audio",
                        path=self.name,
                    )
        except OSError as error:
            raise build_read_error(self.name, error) from error

    def _validate_duration(self, duration: Seconds) -> None:
        if duration > (limit := self._max_duration):
            raise AudioLimitError(
                "is longer than the limit of "
                + (f"{limit / 3600:g} hours" if limit > 3600 else f"{limit:g} s"),
                path=self.name,
                hint="split it into parts",
            )


def validate_audio_format(rate: int, channel_count: int, name: str) -> None:
    """Raise AudioLimitError if `rate` or `channel_count` of the audio `name` is out of range."""
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise AudioLimitError(
            f"has {channel_count} channels and the limit is {MAX_CHANNELS}",
            path=name,
            hint="keep only the channels of the call",
        )
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioLimitError(
            f"has a sample rate of {rate} Hz, outside {MIN_RATE} to {MAX_RATE}",
            path=name,
            hint="correct the rate or resample it",
        )


def validate_samples(block: AudioBlock, start: Seconds, rate: int, name: str) -> None:
    """Raise InputError if the non-empty `block`, which begins at `start`, is not finite."""
    if not -_MAX_MAGNITUDE < block.min() <= block.max() < _MAX_MAGNITUDE:  # False for NaN too.
        index = np.argmin((np.abs(block) < _MAX_MAGNITUDE).all(axis=1))
        raise InputError(
            f"has NaN or infinite samples, the first at {start + index / rate:.2f} s",
            path=name,
            hint="export the audio again",
        )


def build_read_error(name: str, error: OSError) -> InputError:
    """Return the InputError for an OSError raised while reading the source `name`."""
    return InputError(
        f"cannot read it ({error.strerror or error})",
        path=name,
        hint="check the path and its permissions",
    )
