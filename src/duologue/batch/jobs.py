"""The data of a batch: its configuration, its jobs and their outcomes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self

from duologue.calls.call import Call
from duologue.core.errors import DuologueError, DuologueWarning
from duologue.pipeline.options import Options
from duologue.storage.base import FileInfo
from duologue.storage.locations import (
    escape_invalid_utf8,
    is_http_url,
    is_stream,
    make_absolute,
    redact_url,
)

if TYPE_CHECKING:
    from duologue.audio import Recording

_encode_json = json.JSONEncoder(sort_keys=True).encode


def compute_fingerprint(*values: object) -> str:
    """Return the SHA-256 of JSON-serializable `values`."""
    return hashlib.sha256(_encode_json(values).encode()).hexdigest()


class Exporter(Protocol):
    """Writes outputs that need the audio. It is picklable, and its `repr` states its settings."""

    def export(self, call: Call, audio: Recording, directory: Path) -> Mapping[str, Path]:
        """Write files to the temporary `directory`, and return them by output suffix."""


@dataclass(frozen=True, repr=False, kw_only=True)  # Dask logs reprs; `output` may hold a password.
class BatchConfig:
    """What all jobs of a run have in common.

    Attributes:
        run_id: Unique to the run; a worker builds one `Diarizer` per value.
        version: The client's duologue version, which workers must have too.
        fingerprint: Covers the version, the options, and the model and other shared files.
        call_list: The absolute, redacted location of the call list, if there is one.
    """

    options: Options
    output: str | None
    formats: tuple[str, ...]
    force: bool
    discard_corrections: bool
    require_matching_id: bool
    exporter: Exporter | None
    call_list: str | None
    run_id: str
    version: str
    fingerprint: str


class Job(NamedTuple):
    """One call to process.

    Attributes:
        name: The path of its outputs below the output directory, without their suffixes.
        audio: One recording, or two legs.
        options: The options from its row of the call list.
        columns: The other cells of that row; None if the call is not listed.
        sidecars: Its turns and transcript, by option name.
        separate_jobs: For legs that were paired by name, the jobs to run if they are unrelated.
        uses_stored_turns: The `turns` option names this call's own output.
    """

    name: str
    audio: tuple[FileInfo, ...]
    options: Mapping[str, str] = {}
    columns: Mapping[str, str] | None = None
    sidecars: Mapping[str, FileInfo] = {}
    separate_jobs: tuple[Job, ...] = ()
    uses_stored_turns: bool = False

    @property
    def recording(self) -> str:
        return escape_invalid_utf8(self.name)

    @property
    def inputs(self) -> tuple[FileInfo, ...]:
        return (*self.audio, *self.sidecars.values())

    @property
    def source(self) -> str:
        return redact_url(self.audio[0].location)

    @property
    def identifying_source(self) -> str | None:
        """The absolute `source`; None for a stream or a URL with a query, whose audio may vary."""
        location = self.audio[0].location
        if is_stream(location) or (is_http_url(location) and "?" in location):
            return None
        return redact_url(make_absolute(location))

    def set_audio_locations(self, call: Call) -> Call:
        """Return `call` with the absolute locations of this job's audio."""
        if not call.audio or is_stream(self.source):
            return call
        locations = tuple(redact_url(make_absolute(file.location)) for file in self.audio)
        return replace(call, audio=call.audio._replace(locations=locations))

    def compute_input_signature(self, config: BatchConfig) -> str | None:
        """Return a fingerprint that needs no input to be read; None if an input has no signature.

        It also changes when a file is merely touched or moved.
        """
        signatures = [(make_absolute(file.location), file.signature) for file in self.inputs]
        if not all(signature for _, signature in signatures):
            return None
        row = self.options, self.columns, self.columns is not None and config.call_list
        return compute_fingerprint(config.fingerprint, signatures, row, self.uses_stored_turns)


class Outcome(NamedTuple):
    """The result of one call, or of an input that yielded none.

    Attributes:
        recording: The call's id; empty if the input did not yield a call.
        source: The audio's path or URL, without credentials.
        status: `done`, `current` if the outputs were up to date, or `failed`.
        call: The result, if `done`.
        error: A one-line message, if `failed`.
    """

    recording: str
    source: str
    status: Literal["done", "current", "failed"]
    call: Call | None = None
    error: str | None = None


class JobFailure(NamedTuple):
    """A failed `Outcome` with its exception. `is_listed`: it came from the call list."""

    recording: str
    source: str
    error: DuologueError
    is_listed: bool = False

    @classmethod
    def from_job(cls, job: Job, error: DuologueError) -> Self:
        return cls(job.recording, job.source, error, job.columns is not None)

    def to_outcome(self) -> Outcome:
        return Outcome(self.recording, self.source, "failed", error=str(self.error))


@dataclass
class JobResult:
    """What a worker returns for a job. It never raises, because Dask would log the inputs.

    Attributes:
        outcomes: One, or two for files that were only named like legs.
        fatal_error: An error that every other job would repeat.
        seconds: The elapsed time.
    """

    outcomes: list[Outcome | JobFailure] = field(default_factory=list)
    warnings: list[DuologueWarning] = field(default_factory=list)
    fatal_error: DuologueError | None = None
    seconds: float = 0.0
