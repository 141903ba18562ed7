"""calls.csv and failures.csv, which are derived from the records of an output directory."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence

from msgspec import structs

from duologue.batch.manifest import (
    CALLS_TABLE,
    FAILURES_TABLE,
    FORMAT_VERSION,
    TABLE_KEYS,
    CallRecord,
    Failure,
    Manifest,
    compute_digest,
)
from duologue.batch.output_directory import OutputDirectory
from duologue.calls.metrics import COLUMNS
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, Option
from duologue.formats.delimited import escape_formula, format_csv
from duologue.storage.locations import escape_invalid_utf8, is_same_file, redact_url

_HEADER_PREFIX_BYTES = 20


def write_summary_tables(
    directory: OutputDirectory,
    update_failures: Callable[[list[Failure]], Iterable[Failure]] = list,
    *,
    call_list: str | None = None,
    force: bool = False,
) -> list[InputError]:
    """Rewrite both tables from the records. Takes the directory's lock.

    A call that failures.csv lists has no row in calls.csv.

    Args:
        directory: The output directory.
        update_failures: Maps the stored failures to the new ones.
        call_list: A file that must not be replaced.
        force: Replace a table that is edited or read-only, or that duologue did not write.

    Returns:
        An error for each table that could not be written.
    """
    errors = []
    with directory.acquire_lock():  # The run that finishes last sees the records of all others.
        failures = sorted(set(update_failures(directory.read_failures())))
        calls_table, subdirectories = _build_calls_table(directory, failures)
        directory.remove_temporary_files(subdirectories)
        tables = {CALLS_TABLE: calls_table, FAILURES_TABLE: _build_failures_table(failures)}
        for name, content in tables.items():
            rows = tuple(failures) if name == FAILURES_TABLE else ()
            manifest = Manifest(format=FORMAT_VERSION, name=name, failures=rows)
            try:
                _publish_table(directory, manifest, content, call_list, force)
            except InputError as error:
                errors.append(error)
    return errors


def _encode_text(text: str) -> bytes:
    return escape_invalid_utf8(text).encode()


def _build_failures_table(failures: Sequence[Failure]) -> bytes | None:
    rows = [(failure.source, failure.recording, failure.message) for failure in failures]
    return _encode_text(format_csv(("path", "recording", "error"), rows)) if rows else None


def _build_calls_table(
    directory: OutputDirectory, failures: Sequence[Failure]
) -> tuple[bytes | None, set[str]]:
    """Return the table, or None if it has no rows; and the subdirectories that hold outputs."""
    failed_calls = {(failure.recording, failure.location) for failure in failures}
    buffer = io.StringIO()
    writer = csv.writer(buffer)

    def format_cells(cells: Iterable[object]) -> bytes:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow([escape_formula(cell) if type(cell) is str else cell for cell in cells])
        return _encode_text(buffer.getvalue())

    # Rows are held as encoded text, which takes a fraction of the memory of dictionaries.
    rows: list[tuple[str, bytes, tuple[str, ...], bytes]] = []
    heading_tuples: dict[tuple[str, ...], tuple[str, ...]] = {}
    subdirectories = set()
    for manifest in directory.read_manifests(directory.list_keys()):
        if not manifest or not (recording := manifest.row.get("recording")):
            continue
        subdirectories.add(manifest.name.rpartition("/")[0])
        if ".kaldi/text" in manifest.files:
            subdirectories.add(f"{manifest.name}.kaldi")
        if (recording, manifest.source) not in failed_calls:
            path = next(iter(manifest.audio_locations), None)
            line = format_cells([*map(manifest.row.get, COLUMNS), path])
            headings = heading_tuples.setdefault(tuple(manifest.columns), tuple(manifest.columns))
            cells = format_cells(["", *manifest.columns.values()]) if headings else b""
            rows.append((recording, line, headings, cells))
    if not rows:
        return None, subdirectories

    rows.sort()
    all_headings = tuple(dict.fromkeys(name for _, _, headings, _ in rows for name in headings))
    reserved = {*COLUMNS, "path"}
    renamed = (f"list_{name}" if name.lower() in reserved else name for name in all_headings)
    table = io.BytesIO()
    table.write(format_cells([*COLUMNS, "path", *renamed]))
    for _, line, headings, cells in rows:
        if headings != all_headings:
            values = dict(zip(headings, next(csv.reader([cells.decode()]), [])[1:], strict=True))
            cells = format_cells(["", *map(values.get, all_headings)])
        table.write(line[:-2] + cells if cells else line)
    return table.getvalue(), subdirectories


def _publish_table(
    directory: OutputDirectory,
    manifest: Manifest,
    content: bytes | None,
    call_list: str | None,
    force: bool,
) -> None:
    """Write the table `manifest.name`, or delete it if `content` is None."""
    key, location = TABLE_KEYS[manifest.name], directory.get_location(manifest.name)
    if call_list and is_same_file(location, call_list):
        if content is None:
            return
        raise InputError(
            "is the call list, so the table of that name was not written",
            path=redact_url(call_list),
            hint="rename the list, or choose another output directory",
        )
    old, current = directory.read_manifest(key), directory.store.read_file(location)
    if content is None and not old:
        return
    digest = None if current is None else compute_digest(current)
    is_replaceable = (
        force
        or current in (None, content)
        or (old and digest in old.list_digests(""))
        or _is_truncated_table(current or b"", content or b"")
    )
    if not is_replaceable and not old:
        hint = t"move it, choose another output directory, or use {Option('force')}"
        raise InputError("duologue did not write this file", path=redact_url(location), hint=hint)
    files = {"": compute_digest(content or b"")}
    changes = {} if current == content or not is_replaceable else {"": content}
    if not is_replaceable and old and files != old.files:
        warn(
            "was edited, so it is kept although it is out of date",
            code="edited_output",
            path=redact_url(location),
            hint=t"move it, or use {Option('force')} to replace it",
        )
        files = old.files
    if content is not None or changes:
        record = CallRecord(structs.replace(manifest, files=files), b"")
        replaced_digests = {"": digest} if changes and digest else {}
        directory.commit(key, old, record, changes, replaced_digests=replaced_digests, force=force)
    if content is None:
        directory.remove_record(key)


def _is_truncated_table(current: bytes, content: bytes) -> bool:
    """Return whether `current` is the start of `content`, or of an earlier table like it."""
    prefix = current.rstrip(b"\0")
    has_header = content.startswith(prefix[:_HEADER_PREFIX_BYTES])
    return content.startswith(prefix) or (has_header and not current.endswith(b"\n"))
