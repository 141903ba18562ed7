"""Operations on a stored call that need no audio: repairing, reading and correcting it."""

from collections.abc import Collection

from msgspec import structs

from duologue.batch import corrections
from duologue.batch.call_files import CallFiles
from duologue.batch.manifest import (
    CallRecord,
)
from duologue.batch.output_directory import OutputDirectory
from duologue.calls.call import Call
from duologue.core.errors import InputError
from duologue.storage.locations import redact_url


class VersionConflictError(InputError):
    """A call's result changed after the version that a correction is based on."""


def repair_call(
    directory: OutputDirectory, name: str, removed_columns: Collection[str] = ()
) -> None:
    """Make a call's files agree with each other, without its audio. Takes the lock.

    Edits are imported and truncated files are rewritten. A call whose files were all deleted loses
    its record, and a format whose files were deleted is not written again.

    Args:
        directory: The output directory.
        name: The call's name.
        removed_columns: Call list columns to delete from the record.

    Raises:
        InputError: An edited file is invalid or a file is read-only.
    """
    with directory.acquire_lock():
        files = CallFiles(directory, name)
        if not files.exists:
            files.remove()
            return
        columns = {k: v for k, v in files.manifest.columns.items() if k not in removed_columns}
        manifest = structs.replace(files.manifest, columns=columns)
        files.import_edits()
        if files.call:
            files.publish(manifest, files.call)
        elif removed_columns:
            files.update_manifest(manifest)


def read_call(directory: OutputDirectory, key: str) -> tuple[Call, str]:
    """Return a call's result and its version, after importing any edits of its files.

    Raises:
        InputError: The call does not exist, or its record or an edited file is invalid.
    """
    manifest = _read_existing_record(directory, key).manifest
    if not directory.has_intact_files(manifest):
        repair_call(directory, manifest.name)
    version = _read_existing_record(directory, key).version  # A later change is then a conflict.
    files = CallFiles(directory, manifest.name)
    return files.call or files.build_call_from_rttm(), version


def save_correction(
    directory: OutputDirectory, key: str, call: Call, *, expected_version: str
) -> str:
    """Store a corrected result and rewrite the call's files; calls.csv is not rewritten.

    Args:
        directory: The output directory.
        key: The call's record.
        call: Supplies the turns, speakers, words, sounds and agent name.
        expected_version: The version that `call` was read at.

    Returns:
        The new version.

    Raises:
        VersionConflictError: The record has another version, or its JSON or RTTM was edited.
        InputError: The call does not exist, a turn is out of range, or a file is read-only.
    """
    with directory.acquire_lock():
        record = _read_existing_record(directory, key)
        files = CallFiles(directory, record.manifest.name)
        path = redact_url(directory.get_location(record.manifest.name))
        is_edited = files.call and files.edited_suffixes & {".json", ".rttm"}
        if record.version != expected_version or is_edited:
            cause = "the result was changed after this copy of it was read"
            raise VersionConflictError(cause, path=path, hint="reload it and correct it again")
        if not files.call and record.manifest.row.get("agent_words") is not None:
            hint = "run `duologue diarize` on its recording again"
            raise InputError("the result's words were not stored", path=path, hint=hint)
        stored = files.call or files.build_call_from_rttm()
        corrected = corrections.apply_edited_result(stored, call, path, keep_words=True)
        fields = corrections.list_changed_fields(stored, corrected)
        corrected = corrections.mark_corrected(corrected, fields)
        files.publish(record.manifest, corrected, discard_edits=not files.call)
        return _read_existing_record(directory, key).version


def _read_existing_record(directory: OutputDirectory, key: str) -> CallRecord:
    if not (key.isalnum() and (record := directory.read_record(key))):
        raise InputError(f"has no call with the key {key!r}", path=redact_url(directory.location))
    return record
