"""Twilio Media Streams: the request signature, the messages, and the alignment of the tracks."""

import base64
import hmac
from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from starlette.requests import HTTPConnection

TWILIO_PATH = "/v1/twilio"
SAMPLE_RATE = 8000
MAX_GAP_SECONDS = 300
_SAMPLES_PER_MILLISECOND = SAMPLE_RATE // 1000
_MAX_JITTER_SAMPLES = 40 * _SAMPLES_PER_MILLISECOND
# A track that is this far behind the other is taken to be silent: Twilio may send nothing for it.
_MAX_SKEW_SAMPLES = 500 * _SAMPLES_PER_MILLISECOND
_ULAW_SILENCE = b"\xff"

type Track = Literal["inbound", "outbound"]


class MediaFormat(Struct, rename="camel"):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    sample_rate: Literal[8000] = 8000
    channels: Literal[1] = 1


class Start(Struct, rename="camel"):
    tracks: Annotated[list[Track], Meta(min_length=1)]
    call_sid: str = ""
    stream_sid: str = ""
    media_format: MediaFormat | None = None
    custom_parameters: dict[str, str] = msgspec.field(default_factory=dict)


class Media(Struct):
    payload: bytes
    timestamp: Annotated[int, Meta(ge=0)]  # Milliseconds from the start of the stream.
    track: Track = "inbound"
    chunk: int | None = None


class TwilioMessage(Struct):
    """A message from Twilio. Events other than `start`, `media` and `stop` carry no audio."""

    event: str
    start: Start | None = None
    media: Media | None = None


# Twilio sends numbers as strings. Raises msgspec.DecodeError, a ValueError.
decode_message = msgspec.json.Decoder(TwilioMessage, strict=False).decode


class TrackAligner:
    """Places each track's packets at their timestamps and interleaves the tracks.

    Attributes:
        channel_count: The number of tracks. With two, `inbound` is the left channel.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._buffers = {track: bytearray() for track in sorted(tracks)}
        self._last_chunks = dict.fromkeys(self._buffers, -1)
        self._position = 0  # The number of samples per channel that have been returned.
        self.channel_count = len(self._buffers)

    def add_media(self, media: Media) -> bytes:
        """Return the interleaved mu-law that `media` completes. Gaps are filled with silence.

        Raises:
            ValueError: The track was not announced, or the timestamp is implausible.
        """
        if (buffer := self._buffers.get(media.track)) is None:
            raise ValueError(f"the start message did not list the track {media.track}")
        gap = media.timestamp * _SAMPLES_PER_MILLISECOND - self._position - len(buffer)
        if gap > MAX_GAP_SECONDS * SAMPLE_RATE:
            raise ValueError(f"the timestamp jumps by more than {MAX_GAP_SECONDS} s")
        last_chunk = self._last_chunks[media.track]
        self._last_chunks[media.track] = -1 if media.chunk is None else media.chunk
        if media.chunk == last_chunk + 1 and abs(gap) <= _MAX_JITTER_SAMPLES:
            gap = 0
        # A negative gap is a duplicate or late packet; only its part past the buffer is used.
        buffer += _ULAW_SILENCE * max(gap, 0) + media.payload[max(-gap, 0) :]
        lengths = list(map(len, self._buffers.values()))
        return self._take_samples(max(min(lengths), max(lengths) - _MAX_SKEW_SAMPLES))

    def flush(self) -> bytes:
        """Return the remaining audio, with the shorter track padded."""
        return self._take_samples(max(map(len, self._buffers.values())))

    def _take_samples(self, count: int) -> bytes:
        interleaved = bytearray(count * self.channel_count)
        for index, buffer in enumerate(self._buffers.values() if count else ()):
            interleaved[index :: self.channel_count] = buffer[:count].ljust(count, _ULAW_SILENCE)
            del buffer[:count]
        self._position += count
        return bytes(interleaved)


def has_valid_signature(
    connection: HTTPConnection, auth_token: str, public_url: str | None
) -> bool:
    """Return whether `connection` is a handshake at `TWILIO_PATH` that Twilio signed.

    The signature is the HMAC of the URL in the TwiML. A proxy changes the scheme and may drop the
    port, and Twilio may append a slash, so each of those spellings is tried.
    """
    if connection.scope["type"] != "websocket" or connection.scope["path"] != TWILIO_PATH:
        return False
    headers = connection.headers
    signature = headers.get("x-twilio-signature", "").encode()
    is_sha256 = "HMAC_SHA256" in headers.get("x-twilio-webhooks-signature-settings", "").upper()
    base = urlsplit(public_url or "")
    authority = base.netloc or headers.get("host", "")
    host = authority.partition(":")[0]
    urls = (
        f"{scheme}://{address}{base.path.rstrip('/')}{TWILIO_PATH}{slash}"
        for scheme in ("wss", "https", "ws")
        for address in (authority, host, f"{host}:443")
        for slash in ("", "/")
    )
    digests = (
        hmac.digest(auth_token.encode(), url.encode(), "sha256" if is_sha256 else "sha1")
        for url in urls
    )
    return any(hmac.compare_digest(base64.b64encode(digest), signature) for digest in digests)
