"""An output directory, in which one record describes all files of a call.

A record is written before its files and lists both their old and their new digests until they are
complete. Wherever a process is killed, a file that matches neither digest was changed by someone
else.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec.structs import replace

from duologue.batch.manifest import (
    FAILURES_TABLE,
    FORMAT_VERSION,
    TABLE_KEYS,
    CallRecord,
    Failure,
    Manifest,
    compute_digest,
    decode_manifest,
    encode_record,
)
from duologue.core.errors import InputError, Option
from duologue.core.files import StrPath
from duologue.formats.delimited import parse_table
from duologue.storage.locations import is_url, join_location, redact_url, to_location
from duologue.storage.registry import get_directory_store, map_requests

METADATA_DIRECTORY = ".duologue"
RECORD_SUFFIX = ".receipt"
REVIEW_INDEX_NAMES = ("review.sqlite3", "review.sqlite3-wal", "review.sqlite3-shm")

_TABLE_KEY_SET = frozenset(TABLE_KEYS.values())


class OutputDirectory:
    """The records of a local directory or an object store prefix, addressed by key.

    Methods that write require the caller to hold `acquire_lock`.
    """

    def __init__(self, location: StrPath) -> None:
        self.location = to_location(location)
        self.store = get_directory_store(self.location)
        self.is_remote = is_url(self.location)
        self._prefix = join_location(self.location, "")
        self._metadata_directory = self._prefix + METADATA_DIRECTORY

    def get_location(self, relative_path: str) -> str:
        return self._prefix + relative_path

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Return a context that excludes other writers. It is not reentrant."""
        return self.store.acquire_lock(f"{self._metadata_directory}/lock")

    def list_keys(self) -> list[str]:
        """Return the key of every call's record."""
        names = self.store.list_names(self._metadata_directory)
        keys = (name.removesuffix(RECORD_SUFFIX) for name in names if name.endswith(RECORD_SUFFIX))
        return [key for key in keys if key not in _TABLE_KEY_SET]

    def scan_records(self) -> Iterator[tuple[str, str]]:
        """Yield each call's key, and a signature that changes with its record. Local only."""
        with suppress(FileNotFoundError), os.scandir(self._metadata_directory) as entries:
            for entry in entries:
                key = entry.name.removesuffix(RECORD_SUFFIX)
                if key != entry.name and key not in _TABLE_KEY_SET:
                    try:
                        status = entry.stat()
                    except FileNotFoundError:
                        continue
                    yield key, f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"

    def read_manifest(self, key: str) -> Manifest | None:
        """Return the manifest of a record; None if it is missing or damaged."""
        line = self.store.read_first_line(self.get_record_location(key))
        return decode_manifest(line, key, redact_url(self.location)) if line else None

    def read_manifests(self, keys: Iterable[str]) -> Iterator[Manifest | None]:
        """Yield `read_manifest(key)` for each of `keys`."""
        return map_requests(self.read_manifest, keys, is_remote=self.is_remote)

    def read_record(self, key: str) -> CallRecord | None:
        """Return a call's record, or None if it does not exist.

        Raises:
            InputError: The manifest is damaged.
        """
        location = self.get_record_location(key)
        if (content := self.store.read_file(location)) is None:
            return None
        line, _, result_json = content.partition(b"\n")
        if not (manifest := decode_manifest(line, key, redact_url(self.location))):
            hint = "run `duologue diarize` on its recording again"
            raise InputError("the record is damaged", path=redact_url(location), hint=hint)
        if compute_digest(result_json) != manifest.result_digest:
            # The result is damaged, or the record has format 1, which does not store it.
            manifest = replace(manifest, result_digest="")
            result_json = self.store.read_file(self.get_location(f"{manifest.name}.json")) or b""
            if compute_digest(result_json) not in manifest.list_digests(".json"):
                result_json = b""
        return CallRecord(manifest, result_json)

    def read_failures(self) -> list[Failure]:
        """Return the rows of failures.csv; none if the user has deleted the file."""
        manifest = self.read_manifest(TABLE_KEYS[FAILURES_TABLE])
        location = self.get_location(FAILURES_TABLE)
        if not manifest or (content := self.store.read_file(location)) is None:
            return []
        if manifest.format == FORMAT_VERSION:
            return list(manifest.failures)
        if compute_digest(content) not in manifest.list_digests(""):
            return []
        table = parse_table(content.decode(), location, lambda cells: "error" in cells)
        rows = (row.cells for row in table.rows) if table else ()
        return [Failure(path, recording, message, path) for path, recording, message in rows]

    def has_intact_files(self, manifest: Manifest) -> bool:
        """Return whether the result and all files of `manifest`, from `read_record`, are intact."""
        if manifest.format == FORMAT_VERSION and not manifest.result_digest:
            return False
        prefix = self._prefix + manifest.name
        for suffix, digest in manifest.files.items():
            content = self.store.read_file(prefix + suffix)
            if content is None or compute_digest(content) != digest:
                return False
        return not manifest.superseded and self.has_intact_exports(manifest)

    def has_intact_exports(self, manifest: Manifest) -> bool:
        """Return whether the exported files, which are too large to hash, have their sizes."""
        return all(
            suffix not in manifest.superseded
            and self.store.get_size(self._prefix + manifest.name + suffix) == size
            for suffix, size in manifest.exports.items()
        )

    def commit(
        self,
        key: str,
        old: Manifest | None,
        new: CallRecord,
        changes: Mapping[str, bytes | Path | None],
        *,
        replaced_digests: Mapping[str, str],
        force: bool,
    ) -> None:
        """Replace a record and its files.

        Args:
            key: The record.
            old: Its current manifest.
            new: The record to store.
            changes: The new content of each file that changes, by suffix; None deletes it.
            replaced_digests: The current digests of those of the files that exist.
            force: Also replace read-only files.

        Raises:
            InputError: A file is read-only. Nothing was written.
        """
        manifest = replace(new.manifest, format=FORMAT_VERSION, superseded={})
        if new.result_json:
            manifest = replace(manifest, result_digest=new.version)
        locations = {suffix: self.get_location(manifest.name + suffix) for suffix in changes}
        for suffix in () if force else replaced_digests:
            if self.store.is_read_only(locations[suffix]):
                hint = t"make it writable, or use {Option('force')}"
                raise InputError("is read-only", path=locations[suffix], hint=hint)

        def write_record(manifest: Manifest) -> None:
            content = encode_record(manifest, new.result_json)
            self.store.write_file(self.get_record_location(key), content)

        if old and not old.columns.keys() <= manifest.columns.keys():
            self.remove_review_index()  # It holds a copy of the deleted column.
        superseded = {suffix: [digest] for suffix, digest in replaced_digests.items()}
        if superseded or manifest != old:
            write_record(replace(manifest, superseded=superseded))
        for suffix, content in changes.items():
            if content is None:
                self.store.remove_file(locations[suffix])
            else:
                self.store.write_file(locations[suffix], content)
        if superseded:
            write_record(manifest)

    def remove_record(self, key: str) -> None:
        self.store.remove_file(self.get_record_location(key))

    def remove_review_index(self) -> None:
        """Delete the search index of `duologue review`, which is rebuilt on demand."""
        for name in () if self.is_remote else REVIEW_INDEX_NAMES:
            self.store.remove_file(f"{self._metadata_directory}/{name}")

    def remove_temporary_files(self, subdirectories: Iterable[str]) -> None:
        """Delete what killed writers left here, with the records, or in `subdirectories`."""
        for subdirectory in () if self.is_remote else {"", METADATA_DIRECTORY, *subdirectories}:
            directory = self.get_location(subdirectory)
            for name in self.store.list_names(directory):
                if name.startswith(".duologue-") and name.endswith(".part"):
                    self.store.remove_file(join_location(directory, name))

    def get_record_location(self, key: str) -> str:
        return f"{self._metadata_directory}/{key}{RECORD_SUFFIX}"
