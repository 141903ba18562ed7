"""The stored format of a record: a manifest on the first line, followed by the result JSON."""

import hashlib
import json
from typing import Any, NamedTuple

import msgspec

from duologue.batch.jobs import compute_fingerprint
from duologue.core.result import AudioInfo
from duologue.formats.catalog import SUFFIXES
from duologue.storage.base import FatalStorageError

FORMAT_VERSION = 2
CALLS_TABLE = "calls.csv"
FAILURES_TABLE = "failures.csv"
FORMAT_BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


class Failure(msgspec.Struct, frozen=True, order=True):
    """A row of failures.csv.

    Attributes:
        source: The input as it was given, without credentials.
        location: `source`, made absolute.
        call_list: The absolute location of the call list that named the input, if one did.
    """

    source: str
    recording: str
    message: str
    location: str
    call_list: str | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes the files of one call, or one summary table. A file's path is `name + suffix`.

    Attributes:
        format: `FORMAT_VERSION`, or 1 for a manifest that was converted on reading.
        files: The SHA-256 of each file that is derived from the result, by suffix.
        exports: The size of each file that an `Exporter` wrote, by suffix.
        superseded: While files are being replaced or deleted, the digests of their old contents.
        result_digest: The SHA-256 of the result JSON.
        input_digest: A fingerprint of the configuration and of the inputs' contents.
        input_signature: See `Job.compute_input_signature`.
        source: The audio's absolute location; None if the location does not identify a call.
        audio_digest: The SHA-256 of the audio.
        audio: The audio's format and absolute locations.
        audio_mtime: The audio's modification time in seconds since the epoch, if it is local.
        raw: The `raw` option.
        turns_digest: The SHA-256 of the latest turns file that the call was processed with.
        corrections: The result's fields that the user corrected.
        call_list: The absolute location of the call list that `columns` come from.
        row: The metrics for calls.csv.
        columns: The call list's cells for calls.csv.
        failures: For failures.csv, its rows.
    """

    format: int
    name: str
    files: dict[str, str] = {}
    exports: dict[str, int] = {}
    superseded: dict[str, list[str]] = {}
    result_digest: str = ""
    input_digest: str | None = None
    input_signature: str | None = None
    source: str | None = None
    audio_digest: str | None = None
    audio: AudioInfo | None = None
    audio_mtime: float | None = None
    raw: str | None = None
    turns_digest: str | None = None
    corrections: tuple[str, ...] = ()
    call_list: str | None = None
    row: dict[str, Any] = {}
    columns: dict[str, str] = {}
    failures: tuple[Failure, ...] = ()

    @property
    def audio_locations(self) -> tuple[str, ...]:
        return self.audio.locations if self.audio else ()

    def list_digests(self, suffix: str) -> list[str]:
        """Return the digests that the file may have if it was not edited."""
        current = [self.files[suffix]] if suffix in self.files else []
        return current + self.superseded.get(suffix, [])


class CallRecord(NamedTuple):
    """A manifest with its result JSON, which is empty if it was not stored or is damaged."""

    manifest: Manifest
    result_json: bytes

    @property
    def version(self) -> str:
        """A string that changes with the result."""
        return compute_digest(self.result_json)


class _Format1Manifest(msgspec.Struct):
    """The receipt that release 0.1.0 wrote. File names include the call's name."""

    digests: dict[str, list[str]]
    current: list[str]
    source: str | None = None
    audio_digest: str | None = None
    row: dict[str, Any] | None = None
    columns: dict[str, str] | None = None


_decode_manifest = msgspec.json.Decoder(Manifest).decode


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def compute_record_key(name: str) -> str:
    """Return the stem of the record file of the call `name`."""
    return compute_fingerprint(name)[:32]


# The leading slash keeps these keys distinct from every call's.
TABLE_KEYS = {name: compute_record_key(f"/{name}") for name in (CALLS_TABLE, FAILURES_TABLE)}


def encode_record(manifest: Manifest, result_json: bytes) -> bytes:
    # Unlike msgspec, `json` can encode the surrogates of a file name that is not UTF-8.
    line = json.dumps(msgspec.to_builtins(manifest), separators=(",", ":"))
    return line.encode() + b"\n" + result_json


def decode_manifest(line: bytes, key: str, directory: str) -> Manifest | None:
    """Return the manifest in the first `line` of the record `key`; None if it is damaged.

    Raises:
        FatalStorageError: A later version wrote it. `directory` is the path in the message.
    """
    try:
        if (manifest := _decode_manifest(line)).format == FORMAT_VERSION:
            return manifest
    except ValueError:
        pass
    try:
        document = json.loads(line)
        if document["format"] == 1:
            return _convert_format_1(msgspec.convert(document, _Format1Manifest), key)
        if document["format"] <= FORMAT_VERSION:
            return msgspec.convert(document, Manifest)
    except ValueError, TypeError, KeyError, RecursionError:
        return None
    cause = "a later version of duologue has written to this directory"
    raise FatalStorageError(cause, path=directory, hint="upgrade duologue")


def _convert_format_1(stored: _Format1Manifest, key: str) -> Manifest | None:
    names = (path.removesuffix(s) for path in stored.digests for s in FORMAT_BY_SUFFIX)
    name = next((name for name, table_key in TABLE_KEYS.items() if table_key == key), None)
    name = name or next((name for name in names if compute_record_key(name) == key), None)
    if name is None:
        return None
    digests = {path.removeprefix(name): values for path, values in stored.digests.items()}
    # Format 1 left files of earlier results in place, and omitted them from `current`.
    superseded = {
        suffix: values
        for suffix, values in digests.items()
        if len(values) > 1 or (suffix and name + suffix not in stored.current)
    }
    columns = dict(stored.columns or {})
    path = columns.pop("path", None)
    return Manifest(
        format=1,
        name=name,
        files={suffix: values[-1] for suffix, values in digests.items() if values},
        superseded=superseded,
        source=stored.source,
        audio_digest=stored.audio_digest,
        audio=AudioInfo(0, 0, (stored.source or path,)) if path else None,
        row=stored.row or {},
        columns=columns,
    )
