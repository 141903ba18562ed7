"""Verifying that calls' files match their records, with a cache of file status like Git's index."""

import hashlib
import os
from contextlib import suppress

import msgspec

from duologue.batch.manifest import TABLE_KEYS
from duologue.batch.output_directory import METADATA_DIRECTORY, OutputDirectory
from duologue.core.errors import DuologueError
from duologue.version import __version__

MIN_CACHED_CALL_COUNT = 1000  # Fewer are verified by content in a fraction of a second.


class VerifiedCall(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A call whose record and files were intact when their status had `status_digest`.

    Attributes:
        name: The call's name, in the file system's encoding.
        suffixes: The suffixes of its files, separated by spaces.
    """

    name: bytes
    suffixes: str
    input_signature: str | None
    status_digest: bytes


class _StatusCache(msgspec.Struct):
    calls: dict[str, VerifiedCall] = {}
    tables_digest: bytes = b""


class Verifier:
    """Verifies the calls of `directory`. A call whose files' status is cached is not read."""

    def __init__(self, directory: OutputDirectory) -> None:
        self._directory = directory
        self._location = directory.get_location(f"{METADATA_DIRECTORY}/status-cache")
        self._verified_calls: dict[str, VerifiedCall] = {}
        self._cache = _StatusCache()
        self._has_cache_misses = False
        with suppress(ValueError, DuologueError):  # The cache is only an optimization.
            if not directory.is_remote and (content := directory.store.read_file(self._location)):
                self._cache = msgspec.msgpack.decode(content, type=_StatusCache)

    def verify_call(self, key: str) -> VerifiedCall | None:
        """Return the call if its record and files are intact.

        Raises:
            InputError: The record is damaged, or a file is unreadable.
        """
        self._verified_calls.pop(key, None)
        # The status is always read before the content, so that no change in between is cached.
        record_status = self._read_status(self._directory.get_record_location(key))
        call = self._cache.calls.pop(key, None)
        if not call or call.status_digest != self._hash_status(record_status, call):
            self._has_cache_misses = True
            if not (record := self._directory.read_record(key)):
                return None
            manifest = record.manifest
            suffixes = " ".join([*manifest.files, *manifest.exports])
            call = VerifiedCall(os.fsencode(manifest.name), suffixes, manifest.input_signature, b"")
            call = msgspec.structs.replace(
                call, status_digest=self._hash_status(record_status, call)
            )
            if not self._directory.has_intact_files(manifest):
                return None
        self._verified_calls[key] = call
        return call

    def are_tables_current(self) -> bool:
        """After all calls were verified, return whether nothing changed since `save_cache`."""
        has_deleted_calls = bool(self._cache.calls)
        if self._has_cache_misses or has_deleted_calls:
            return False
        return self._cache.tables_digest == self._hash_tables_status()

    def save_cache(self, *, has_current_tables: bool) -> None:
        """Store the status of the verified calls, and of the tables that were built after that."""
        if self._directory.is_remote:
            return
        with suppress(DuologueError):
            if len(self._verified_calls) < MIN_CACHED_CALL_COUNT:
                self._directory.store.remove_file(self._location)
                return
            digest = self._hash_tables_status() if has_current_tables else b""
            content = msgspec.msgpack.encode(_StatusCache(self._verified_calls, digest))
            with self._directory.acquire_lock():
                self._directory.store.write_file(self._location, content)

    def _read_status(self, location: str) -> str | None:
        return (
            None
            if self._directory.is_remote
            else self._directory.store.stat_file(location).signature
        )

    def _hash_status(self, record_status: str | None, call: VerifiedCall) -> bytes:
        prefix = self._directory.get_location(os.fsdecode(call.name))
        statuses = [self._read_status(prefix + suffix) for suffix in call.suffixes.split()]
        return hashlib.blake2b(f"{record_status}{statuses}".encode(), digest_size=16).digest()

    def _hash_tables_status(self) -> bytes:
        statuses = [self._read_status(self._directory.get_location(name)) for name in TABLE_KEYS]
        return hashlib.sha256(f"{__version__}{statuses}".encode()).digest()
