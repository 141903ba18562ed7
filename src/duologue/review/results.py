"""The results in a directory: the records of `diarize`, and result JSON files without a record."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from duologue.audio import AUDIO_SUFFIXES
from duologue.batch import call_outputs, corrections
from duologue.batch.call_files import CallFiles
from duologue.batch.call_outputs import VersionConflictError
from duologue.batch.manifest import Failure, Manifest, compute_digest, compute_record_key
from duologue.batch.output_directory import METADATA_DIRECTORY, REVIEW_INDEX_NAMES, OutputDirectory
from duologue.batch.summary_tables import write_summary_tables
from duologue.calls.call import Call
from duologue.core.errors import DuologueError, InputError
from duologue.core.files import StrPath, get_stat_signature
from duologue.formats.json_text import parse_json
from duologue.formats.result_json import convert_result, parse_result
from duologue.formats.text_file import read_text
from duologue.review.summary import CallSummary

_FILE_KEY_PREFIX = "file:"


class StoredCall(NamedTuple):
    """A call as the editor opens it. `raw` is the format of headerless audio."""

    call: Call
    version: str
    audio_locations: Sequence[str]
    raw: str | None
    columns: Mapping[str, str]


class ResultDirectory:
    """Reads and corrects calls by key: a record's key, or `file:` and a quoted relative path.

    Args:
        path: A local directory.
        audio_directories: Where to look for recordings that were moved, before `path`.

    Attributes:
        scan_seconds: The duration of the latest `scan`.

    Raises:
        InputError: `path` is not a local directory.
    """

    def __init__(self, path: StrPath, audio_directories: Sequence[Path] = ()) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            hint = "pass the output directory of `duologue diarize`"
            if "://" in os.fspath(path):
                raise InputError(
                    "results in an object store cannot be indexed", hint="copy them here"
                )
            raise InputError("is not a directory", path=path, hint=hint)
        self.audio_directories = [*audio_directories, self.path]
        self.index_path = self.path / METADATA_DIRECTORY / REVIEW_INDEX_NAMES[0]
        self.scan_seconds = 0.0
        self._output = OutputDirectory(path)

    def scan(self) -> dict[str, str]:
        """Return each key with a signature that changes with the call. No file is opened."""
        start_time = time.monotonic()
        signatures = dict(self._output.scan_records())
        for parent, directory_names, file_names in self.path.walk():
            directory_names[:] = [name for name in directory_names if name[0] != "."]
            prefix = "".join(f"{part}/" for part in parent.relative_to(self.path).parts)
            json_names = {name for name in file_names if name.endswith(".json")}
            for file_name in file_names:  # Without a JSON file, the RTTM shows that a call exists.
                stem, _, suffix = file_name.rpartition(".")
                if suffix != "json" and (suffix != "rttm" or f"{stem}.json" in json_names):
                    continue
                key = compute_record_key(prefix + stem)
                if key not in signatures:
                    if suffix != "json" or file_name[0] == ".":
                        continue
                    key = _FILE_KEY_PREFIX + quote(os.fsencode(prefix + file_name))
                if status := get_stat_signature(f"{parent}/{file_name}"):
                    signatures[key] = f"{hash(status):x} {signatures.get(key, '')}"
        self.scan_seconds = time.monotonic() - start_time
        return signatures

    def _get_file_path(self, key: str) -> Path | None:
        if not key.startswith(_FILE_KEY_PREFIX):
            return None
        return self.path / os.fsdecode(unquote_to_bytes(key.removeprefix(_FILE_KEY_PREFIX)))

    def get_fallback_name(self, key: str) -> str:
        """Return a name for a call whose result cannot be read."""
        if path := self._get_file_path(key):
            return path.relative_to(self.path).with_suffix("").as_posix()
        with suppress(DuologueError):
            if manifest := self._output.read_manifest(key):
                return manifest.name
        return key

    def read_summary(self, key: str) -> CallSummary | None:
        """Return a call's summary, including edits of its JSON file. Nothing is written.

        Returns:
            None if the call's files were deleted, or if the JSON file is not a result.

        Raises:
            DuologueError: The result is damaged or unreadable.
        """
        if path := self._get_file_path(key):
            document = parse_json(read_text(path), path)
            if not (isinstance(document, dict) and {"format", "recording"} <= document.keys()):
                return None
            call = Call.from_result(convert_result(document, path))
            return CallSummary.from_call(call)._replace(mtime=_get_mtime([path]))
        if not (manifest := self._output.read_manifest(key)):
            self._output.read_record(key)  # Raises if the record is damaged and not just gone.
            return None
        json_path = self._output.get_location(f"{manifest.name}.json")
        result_json = self._output.store.read_file(json_path) or b""
        is_unedited = compute_digest(result_json) == manifest.files.get(".json")
        decoded = CallSummary.decode(manifest, result_json) if is_unedited else None
        if not (summary := decoded or self._summarize_files(manifest)):
            return None
        locations = manifest.audio_locations
        return summary._replace(
            columns=manifest.columns,
            audio_locations=locations,
            mtime=manifest.audio_mtime or _get_mtime([*locations, json_path]),
        )

    def _summarize_files(self, manifest: Manifest) -> CallSummary | None:
        files = CallFiles(self._output, manifest.name)
        if not files.exists:
            return None
        files.import_edits()
        return CallSummary.from_call(files.call or files.build_call_from_rttm())

    def read_call(self, key: str) -> StoredCall:
        """Return a call, after importing any edits of its files.

        Raises:
            DuologueError: The result is missing or damaged.
        """
        if path := self._get_file_path(key):
            text = read_text(path)
            call = Call.from_result(parse_result(text, path))
            options = call.provenance.get("options")
            raw = options.get("raw") if isinstance(options, dict) else None
            locations = self._find_audio_by_name(path)
            return StoredCall(call, _compute_version(text), locations, raw and str(raw), {})
        call, version = call_outputs.read_call(self._output, key)
        manifest = self._output.read_manifest(key) or Manifest(format=0, name=call.recording)
        return StoredCall(call, version, manifest.audio_locations, manifest.raw, manifest.columns)

    def _find_audio_by_name(self, result_path: Path) -> list[str]:
        stem = result_path.relative_to(self.path).with_suffix("")
        candidates = (
            Path(f"{directory / stem}{suffix}")
            for directory in self.audio_directories
            for suffix in sorted(AUDIO_SUFFIXES)
        )
        return next(([str(path)] for path in candidates if path.is_file()), [])

    def save_call(self, key: str, call: Call, expected_version: str) -> str:
        """Store the corrected `call`, rewrite its files, and return the new version.

        Raises:
            VersionConflictError: The stored call is no longer at `expected_version`.
            DuologueError: A file cannot be written.
        """
        if not (path := self._get_file_path(key)):
            return call_outputs.save_correction(
                self._output, key, call, expected_version=expected_version
            )
        with self._output.acquire_lock():
            stored = self.read_call(key)
            if stored.version != expected_version:
                raise VersionConflictError("was changed after it was opened", path=path)
            call = corrections.apply_edited_result(stored.call, call, str(path), keep_words=True)
            fields = corrections.list_changed_fields(stored.call, call)
            corrections.mark_corrected(call, fields).write(path)
            return _compute_version(read_text(path))

    def read_failures(self) -> list[Failure]:
        """Return the recordings that `diarize` could not process."""
        return self._output.read_failures()

    def write_summary_tables(self) -> None:
        """Rewrite calls.csv if the directory has records; raise DuologueError on failure."""
        if any(self._output.scan_records()):
            for error in write_summary_tables(self._output):
                raise error


def _compute_version(text: str) -> str:
    return compute_digest(text.encode("utf-8", "replace"))


def _get_mtime(paths: Sequence[StrPath]) -> float | None:
    """Return the modification time of the first of `paths` that exists."""
    status = next(filter(None, map(get_stat_signature, paths)), None)
    return status.mtime_ns / 1e9 if status else None
