"""Bringing the index up to date with the results."""

import signal
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import batched
from pathlib import Path

import lazy_loader

from duologue.core.diagnostics import collect_warnings, warn
from duologue.core.errors import DuologueError
from duologue.review.checks import Check, Transcript, compute_phrase_digest
from duologue.review.dates import find_call_date
from duologue.review.index import CallIndex, CallStatus, IndexEntry, is_corruption
from duologue.review.phrases import build_role_texts
from duologue.review.results import ResultDirectory
from duologue.review.summary import CallSummary

AGENT_COLUMN = "agent_name"
WARNINGS_COLUMN = "warnings"
BATCH_SIZE = 500
MIN_PARALLEL_CALL_COUNT = 2000
WORKER_COUNT = 2  # Each takes about 50 MB.
_WORKER_IDLE_SECONDS = 120  # Workers exit by themselves if their parent was killed.

loky = lazy_loader.load("loky")

type ProgressCallback = Callable[[int, int], None]  # Receives the done and the total call count.


def open_index(directory: ResultDirectory, *, rebuild: bool = False) -> CallIndex:
    """Open the index of `directory`; if it cannot be written, warn and use a temporary one."""
    try:
        if rebuild:
            directory.index_path.unlink(missing_ok=True)
        return CallIndex(directory.index_path)
    except sqlite3.Error as error:
        if rebuild or not is_corruption(error):
            raise
        return open_index(directory, rebuild=True)
    except OSError:
        cause = "is not writable, so the index is temporary and is built on every start"
        warn(cause, code="temporary_index", path=directory.index_path.parent)
        return CallIndex(None)


def build_transcript(call: CallSummary) -> Transcript:
    """Return the normalized speech of `call`."""
    texts = build_role_texts(call.words, call.speaker_roles)
    roles = frozenset(call.speaker_roles.values())
    return Transcript(call.words, texts, roles, call.metric_values["duration"], call.language)


def synchronize_index(
    index: CallIndex,
    directory: ResultDirectory,
    checks: Sequence[Check],
    on_progress: ProgressCallback,
    *,
    reevaluate_checks: bool = True,
) -> None:
    """Index new and changed calls, and remove deleted ones.

    Args:
        index: The index to update.
        directory: The results.
        checks: The phrase checks among them are evaluated on each call that is read.
        on_progress: Called before the first batch of calls and after each.
        reevaluate_checks: Also read the transcripts that were indexed with other phrase checks.
    """
    signatures = directory.scan()
    digest = compute_phrase_digest(checks)
    removed_keys = []
    for rows in index.iterate_pages("SELECT key, signature, phrase_digest FROM calls"):
        for key, signature, call_digest in rows:
            has_current_checks = call_digest in (None, digest) or not reevaluate_checks
            if key not in signatures:
                removed_keys.append(key)
            elif signatures[key] == signature and has_current_checks:
                del signatures[key]
    for keys in batched(removed_keys, BATCH_SIZE, strict=False):
        index.write([], keys)
    done_count = 0
    on_progress(done_count, len(signatures))
    for entries in _read_batches(directory, signatures, checks):
        index.write(entries)
        done_count += len(entries)
        on_progress(done_count, len(signatures))


def _read_batches(
    directory: ResultDirectory, signatures: Mapping[str, str], checks: Sequence[Check]
) -> Iterator[list[IndexEntry]]:
    """Yield the entries in batches. Many are read in other processes, so pages stay responsive."""
    batches = map(dict, batched(signatures.items(), BATCH_SIZE, strict=False))
    if len(signatures) < MIN_PARALLEL_CALL_COUNT:
        yield from (_read_batch(directory.path, batch, checks) for batch in batches)
        return
    with loky.ProcessPoolExecutor(
        WORKER_COUNT,
        timeout=_WORKER_IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    ) as executor:
        futures: deque[Future[list[IndexEntry]]] = deque()
        for batch in batches:
            futures.append(executor.submit(_read_batch, directory.path, batch, checks))
            if len(futures) > WORKER_COUNT:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def _read_batch(
    path: Path, signatures: Mapping[str, str], checks: Sequence[Check]
) -> list[IndexEntry]:
    return list(read_entries(ResultDirectory(path), signatures, checks))


def read_entries(
    directory: ResultDirectory, signatures: Mapping[str, str], checks: Sequence[Check]
) -> Iterator[IndexEntry]:
    """Yield the entry of each key of `signatures`. An unreadable call is marked as damaged."""
    digest = compute_phrase_digest(checks)
    phrase_checks = [check for check in checks if not check.metric]
    for key, signature in signatures.items():
        try:
            with collect_warnings():  # The call's page shows them.
                call = directory.read_summary(key)
        except DuologueError as error:
            name = directory.get_fallback_name(key)
            yield IndexEntry(key, signature, name, CallStatus.DAMAGED, error.format(flags=True))
            continue
        if call is None:
            yield IndexEntry(key, signature, "", CallStatus.IGNORED)
            continue
        cells = {
            **call.columns,
            AGENT_COLUMN: call.agent_name,
            WARNINGS_COLUMN: " ".join(call.warning_codes),
        }
        entry = IndexEntry(
            key,
            signature,
            call.name,
            CallStatus.CORRECTED if call.is_corrected else CallStatus.OK,
            day=find_call_date(call.columns, call.name, call.mtime),
            audio_locations=call.audio_locations,
            metric_values=call.metric_values.values(),
            cells=[(heading, value) for heading, value in cells.items() if value],
        )
        if call.words:
            transcript = build_transcript(call)
            entry = entry._replace(
                phrase_digest=digest,
                phrase_states=bytes(c.evaluate_transcript(transcript)[0] for c in phrase_checks),
                texts=tuple(role_text.text for role_text in transcript.texts.values()),
            )
        yield entry
