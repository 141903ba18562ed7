"""The operator's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from duologue.core.types import Seconds
from duologue.pipeline.options import Options

# Uploads and final results yield the CPU to live audio. They share one value, or uploads would
# starve a result thread while it holds the GIL.
BACKGROUND_NICENESS = 19


@dataclass(frozen=True, kw_only=True)
class ServiceConfig:
    """The settings of `duologue serve`.

    Attributes:
        options: Keyword arguments of `Diarizer`: the defaults of every request. `whisper` without
            `transcribe` loads the model for the requests that ask for it.
        workers: The number of processes that diarize uploads.
        max_upload_mb: The largest request body, in units of 10**6 bytes.
        max_duration: The longest recording or stream.
        max_queue: The number of uploads that may be arriving or waiting, beyond one per worker.
        max_streams: The number of concurrent streams, and separately of subscribers.
        idle_timeout: How long a client may neither send nor read.
        job_timeout: How long a worker may spend on one upload.
        drain_timeout: How long streams may continue after a shutdown signal.
        webhook: The URL that receives every stream's events.
        public_url: The service's URL as seen from outside a reverse proxy.
        api_key: Guards every path but /health.
        twilio_auth_token: Verifies the signature of Twilio's requests.
        webhook_secret: Signs the webhook's requests.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    workers: int = 1
    max_upload_mb: float = 500.0
    max_duration: Seconds = 4 * 3600.0
    max_queue: int = 64
    max_streams: int = 128
    idle_timeout: Seconds = 60.0
    job_timeout: Seconds = 3600.0
    drain_timeout: Seconds = 0.0
    webhook: str | None = field(default=None, repr=False)
    public_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    twilio_auth_token: str | None = field(default=None, repr=False)
    webhook_secret: str | None = field(default=None, repr=False)

    @property
    def has_recognizer(self) -> bool:
        """Whether the workers load a Whisper model."""
        return bool(self.options.get("whisper")) or uses_recognizer(self.options)


def uses_recognizer(options: Mapping[str, Any]) -> bool:
    """Return whether these keyword arguments of `Diarizer` cause a transcription."""
    names = ("transcribe", "transcript", "redact", "redact_kinds", "redact_patterns")
    return Options(**{name: options[name] for name in names if name in options}).uses_recognizer
