"""The SQLite index of an output directory. It is a cache: deleting it loses nothing."""

import json
import os
import sqlite3
import struct
import threading
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from duologue.review.metrics import METRICS
from duologue.review.phrases import BOUNDARY_TOKEN, ROLES

# Secure deletion overwrites the words of a call that was removed, redacted or corrected.
_SCHEMA = f"""
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, signature TEXT, name TEXT,
    status INTEGER, error TEXT, day INTEGER, has_words INTEGER, phrase_digest TEXT,
    phrase_states BLOB, audio_locations TEXT, metrics BLOB  -- float64: {" ".join(METRICS)}
);
CREATE TABLE cells (
    heading TEXT, call_id INTEGER, value TEXT, PRIMARY KEY (heading, value, call_id)
) WITHOUT ROWID;
CREATE INDEX cells_by_call ON cells (call_id);
CREATE VIRTUAL TABLE speech USING fts5(
    {", ".join(ROLES)}, columnsize=0, tokenize="ascii tokenchars '{BOUNDARY_TOKEN}'"
);
INSERT INTO speech (speech, rank) VALUES ('secure-delete', 1);
"""
_CONTENT_VERSION = 1  # Increment it when the same result would be indexed differently.
_SCHEMA_VERSION = zlib.crc32(_SCHEMA.encode(), _CONTENT_VERSION) >> 1
_BUSY_TIMEOUT_SECONDS = 60
_METRICS_STRUCT = struct.Struct(f"<{len(METRICS)}d")
_UNIX_EPOCH = date(1970, 1, 1)


class CallStatus(IntEnum):
    """`IGNORED` marks a JSON file that is not a result, so that it is not read again."""

    OK = 0
    CORRECTED = 1
    DAMAGED = 2
    IGNORED = 3


class IndexEntry(NamedTuple):
    """What the index stores for one call. `texts` has the normalized speech of each of `ROLES`."""

    key: str
    signature: str
    name: str
    status: CallStatus
    error: str | None = None
    day: date | None = None
    phrase_digest: str | None = None
    phrase_states: bytes = b""
    audio_locations: Sequence[str] = ()
    metric_values: Collection[float] = (float("nan"),) * len(METRICS)
    cells: Collection[tuple[str, str]] = ()
    texts: tuple[str, ...] | None = None


def is_corruption(error: sqlite3.Error) -> bool:
    """Return whether `error` means that the index file must be rebuilt."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _replace_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


class CallIndex:
    """A thread-safe connection to the index. A file of another schema version is replaced.

    Args:
        path: The index file, or None for a temporary index.

    Raises:
        OSError: The file cannot be created or is not writable.
        sqlite3.Error: The file is corrupt or locked.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connect()
        if path and self.fetch("PRAGMA user_version")[0][0] not in (0, _SCHEMA_VERSION):
            self._connection.close()
            path.unlink()
            self._connect()
        with self.begin_transaction("IMMEDIATE") as connection:
            if self.fetch("PRAGMA user_version")[0][0] == 0:
                for statement in _SCHEMA.split(";"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {_SCHEMA_VERSION}")

    def _connect(self) -> None:
        if self._path:
            self._path.parent.mkdir(exist_ok=True)
            if not self._path.exists():
                self._path.touch(0o600)  # It contains transcripts.
            if not os.access(self._path, os.W_OK) or not os.access(self._path.parent, os.W_OK):
                raise PermissionError(f"{self._path} is not writable")
            self._file_status = self._path.stat()
        self._connection = sqlite3.connect(
            self._path or "",
            timeout=_BUSY_TIMEOUT_SECONDS,
            check_same_thread=False,
            autocommit=True,
        )
        for pragma in "secure_delete = ON", "synchronous = NORMAL", "cache_size = -6000":
            self._connection.execute(f"PRAGMA {pragma}")

    def __del__(self) -> None:
        # Snapshots that are still in use share the connection, so no owner can close it earlier.
        if hasattr(self, "_connection"):
            self._connection.close()

    @contextmanager
    def begin_transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """Run the block in one transaction, and keep other threads out of it."""
        with self._lock:
            self._connection.execute(f"BEGIN {mode}")
            try:
                yield self._connection
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def is_detached(self) -> bool:
        """Return whether the file was deleted or replaced since it was opened."""
        try:
            return bool(self._path and not os.path.samestat(self._file_status, self._path.stat()))
        except OSError:
            return True

    def get_revision(self) -> tuple[int, int]:
        """Return a value that changes with each write by this or another connection."""
        return self.fetch("PRAGMA data_version")[0][0], self._connection.total_changes

    def fetch(self, sql: str, *parameters: object) -> list[Any]:
        """Return all rows of a query."""
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    def iterate_pages(self, sql: str) -> Iterator[list[Any]]:
        """Yield the rows of a query in pages. The index is locked until the iteration ends."""
        with self._lock:
            cursor = self._connection.execute(sql)
            while rows := cursor.fetchmany(500):
                yield rows

    def match(self, expression: str) -> list[int]:
        """Return the ids of the calls that match an FTS5 `expression`."""
        sql = "SELECT json_group_array(rowid) FROM speech WHERE speech MATCH ?"
        return msgspec.json.decode(self.fetch(sql, expression)[0][0])

    def write(self, entries: Sequence[IndexEntry], removed_keys: Collection[str] = ()) -> None:
        """Insert or replace `entries`, and delete `removed_keys`, in one transaction."""
        with self.begin_transaction("IMMEDIATE") as connection:
            for key in removed_keys:
                for (call_id,) in self.fetch("DELETE FROM calls WHERE key = ? RETURNING id", key):
                    connection.execute("DELETE FROM cells WHERE call_id = ?", [call_id])
                    connection.execute("DELETE FROM speech WHERE rowid = ?", [call_id])
            # FTS5 flushes a segment whenever a statement needs a savepoint, so it is written last.
            call_ids = [self._write_call(entry) for entry in entries]
            changed_texts = {
                call_id: entry.texts
                for call_id, entry in zip(call_ids, entries, strict=True)
                if self._delete_outdated_speech(call_id, entry.texts)
            }
            connection.executemany(
                f"INSERT INTO speech (rowid, {', '.join(ROLES)}) VALUES (?, ?, ?, ?)",
                [(call_id, *texts) for call_id, texts in sorted(changed_texts.items()) if texts],
            )

    def _write_call(self, entry: IndexEntry) -> int:
        rows = self.fetch("SELECT id FROM calls WHERE key = ?", entry.key)
        values = (
            rows[0][0] if rows else None,
            entry.key,
            entry.signature,
            _replace_surrogates(entry.name),
            int(entry.status),
            entry.error and _replace_surrogates(entry.error),
            entry.day and (entry.day - _UNIX_EPOCH).days,
            entry.texts is not None,
            entry.phrase_digest,
            entry.phrase_states,
            json.dumps(entry.audio_locations),
            _METRICS_STRUCT.pack(*entry.metric_values),
        )
        sql = f"INSERT OR REPLACE INTO calls VALUES ({', '.join('?' * len(values))})"
        call_id = self._connection.execute(sql, values).lastrowid or 0
        if rows:
            self._connection.execute("DELETE FROM cells WHERE call_id = ?", [call_id])
        self._connection.executemany(
            "INSERT OR REPLACE INTO cells VALUES (?, ?, ?)",
            [(_replace_surrogates(k), call_id, _replace_surrogates(v)) for k, v in entry.cells],
        )
        return call_id

    def _delete_outdated_speech(self, call_id: int, texts: tuple[str, ...] | None) -> bool:
        """Delete the call's speech unless it equals `texts`; return whether it differs."""
        rows = self.fetch("SELECT * FROM speech WHERE rowid = ?", call_id)
        if rows == [texts]:
            return False
        if rows:
            self._connection.execute("DELETE FROM speech WHERE rowid = ?", [call_id])
        return True
