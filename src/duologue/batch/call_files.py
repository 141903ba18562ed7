"""`CallFiles`: one call's record and the files that are derived from it."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from duologue.batch import corrections
from duologue.batch.manifest import (
    FORMAT_BY_SUFFIX,
    FORMAT_VERSION,
    CallRecord,
    Manifest,
    compute_digest,
    compute_record_key,
)
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.truncation import is_truncated
from duologue.calls.call import Call
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, Option
from duologue.core.types import Turn
from duologue.formats.catalog import SUFFIXES, WORD_FORMATS
from duologue.formats.result_json import parse_result, read_result
from duologue.formats.rttm import read_rttm
from duologue.formats.sidecars import select_recording
from duologue.storage.locations import escape_invalid_utf8, is_same_file, redact_url

_JSON, _RTTM = ".json", ".rttm"


class CallFiles:
    """The state of one call in an output directory. Use it while holding the directory's lock.

    Args:
        directory: The output directory.
        name: The call's name.

    Attributes:
        manifest: The stored manifest, or an empty one.
        call: The stored result, including the edits after `import_edits`; None if there is none.
        edited_suffixes: The files that the user has changed.
    """

    def __init__(self, directory: OutputDirectory, name: str) -> None:
        self._directory = directory
        self._name = name
        self._key = compute_record_key(name)
        self._contents: dict[str, bytes | None] = {}
        self._imported_suffixes: set[str] = set()
        self._pending_turns: list[Turn] | None = None  # Edited turns without a stored result.
        self._rttm_call: Call | None = None  # The result that the edited RTTM describes.
        record = None
        if directory.read_manifest(self._key):
            record = directory.read_record(self._key)
        self._stored_manifest = record and record.manifest
        self.manifest = self._stored_manifest or Manifest(format=FORMAT_VERSION, name=name)
        self.call: Call | None = None
        if record and record.result_json:
            text = record.result_json.decode()
            self.call = self._attach_audio(
                Call.from_result(parse_result(text, self._locate(_JSON)))
            )
        self._stored_call = self.call
        self.edited_suffixes = {s for s in self._list_suffixes() if self._is_edited(s)}

    @property
    def exists(self) -> bool:
        """Whether any file of the record exists."""
        sizes = (self._directory.store.get_size(self._locate(s)) for s in self.manifest.exports)
        contents = map(self._read_file, self._list_suffixes())
        return any(value is not None for values in (contents, sizes) for value in values)

    @property
    def has_corrections(self) -> bool:
        """Whether the record or an edited file holds the user's work."""
        return bool(self.manifest.corrections or self.edited_suffixes)

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether `call` differs from the stored result."""
        return self.call is not self._stored_call

    def import_edits(self) -> None:
        """Apply the user's edits of NAME.json and NAME.rttm to `call`, as corrections.

        Raises:
            InputError: An edited file is invalid, or the two have different edits of the turns.
        """
        if _JSON in self.edited_suffixes:
            self._import_json()
        # Without a stored result, a corrected call's turns are only in its RTTM.
        is_only_copy = not self.call and "turns" in self.manifest.corrections
        if _RTTM in self.edited_suffixes or (is_only_copy and self._read_file(_RTTM)):
            self._import_rttm()

    def recover_corrections(self, audio_digest: str | None) -> None:
        """If the record is lost, take a corrected result of the same audio from NAME.json."""
        if self._stored_manifest or self._read_file(_JSON) is None:
            return
        with suppress(InputError):
            call = self._read_edited_json()
            inputs = call.provenance.get("inputs")
            is_same_audio = isinstance(inputs, dict) and inputs.get("audio") == audio_digest
            if is_same_audio and corrections.get_corrections(call):
                self.call = call

    def claim_rttm(self) -> None:
        """Treat NAME.rttm, which duologue did not write, as a correction."""
        if self._read_file(_RTTM) is not None and _RTTM not in self.manifest.files:
            self.edited_suffixes.add(_RTTM)

    def apply_corrections(self, call: Call) -> Call:
        """Return `call`, a new result for the same audio, with this call's corrections."""
        if self.call:
            fields = corrections.get_corrections(self.call)
            call = corrections.carry_over_fields(self.call, call, fields)
            call = corrections.mark_corrected(call, fields)
        if self._pending_turns is not None:
            call = corrections.apply_edited_turns(call, self._pending_turns, self._display(_RTTM))
            call = corrections.mark_corrected(call, ["turns"])
        return call

    def build_call_from_rttm(self) -> Call:
        """Return what is known of a call that release 0.1.0 wrote without a result JSON."""
        row = self.manifest.row
        if not self._read_file(_RTTM) or not isinstance(row.get("duration"), int | float):
            hint = "run `duologue diarize` on its recording again"
            raise InputError("the result is missing", path=self._display(_JSON), hint=hint)
        call = Call(escape_invalid_utf8(self._name), row["duration"], agent_name=row["agent_name"])
        return corrections.apply_edited_turns(call, self._read_turns(), self._display(_RTTM))

    def publish(
        self,
        manifest: Manifest,
        call: Call,
        *,
        formats: Iterable[str] = (),
        exports: Mapping[str, Path] | None = None,
        inputs: Collection[str] = (),
        force: bool = False,
        discard_edits: bool = False,
        replace_transcripts: bool = False,
    ) -> bool:
        """Store `call`, and derive from it the files of `formats` and of all existing formats.

        Args:
            manifest: The new manifest; the fields that describe the result and files are filled in.
            call: The result.
            formats: The formats to write even if they do not exist.
            exports: The files that replace the exported ones; None keeps those.
            inputs: Locations that must not be written.
            force: Replace read-only files, and files that duologue did not write.
            discard_edits: Replace edited files.
            replace_transcripts: Replace edited files that cannot be imported, and read-only files,
                because they may hold unredacted words.

        Returns:
            Whether any file changed.

        Raises:
            InputError: A file may not be replaced. Nothing was written.
        """
        existing_formats = {
            FORMAT_BY_SUFFIX[suffix]
            for suffix in self._list_suffixes()
            if suffix in FORMAT_BY_SUFFIX and self._read_file(suffix) is not None
        }
        expected = _render_files(call, existing_formats.union(formats))
        files: dict[str, str] = {}
        changes: dict[str, bytes | Path | None] = {}
        for suffix in sorted({*expected, *self._list_suffixes()}):
            content, current = expected.get(suffix), self._read_file(suffix)
            if suffix == _RTTM and current and self._is_rttm_current(call, discard_edits):
                content = current  # The user's formatting and comments are kept.
            if content is not None:
                files[suffix] = compute_digest(content)
            if content == current:
                continue
            is_input = current is not None and self._is_input(suffix, inputs)
            if is_input and (suffix == _JSON or suffix not in self.manifest.files):
                hint = "choose another output directory"
                raise InputError("is an input too", path=self._display(suffix), hint=hint)
            is_incomplete = is_truncated(current or b"", content)
            is_edited = (
                suffix in self.edited_suffixes - self._imported_suffixes and not is_incomplete
            )
            if is_input or (is_edited and not (discard_edits or replace_transcripts)):
                self._keep_edited_file(suffix, files)
                continue
            is_foreign = current is not None and suffix not in self._list_suffixes()
            if is_foreign and not force and not is_incomplete:
                raise self._build_foreign_file_error(suffix)
            changes[suffix] = content

        replaced_digests = {
            suffix: compute_digest(current)
            for suffix in changes
            if (current := self._read_file(suffix)) is not None
        }
        sizes = self._plan_exports(exports, inputs, force, changes, replaced_digests)
        manifest = structs.replace(
            manifest,
            files=files,
            exports=sizes,
            audio=call.audio or manifest.audio,
            corrections=corrections.get_corrections(call),
            row=call.row(),
        )
        result_json = expected.get(_JSON) or _encode_text(call.render("json"))
        self._directory.commit(
            self._key,
            self._stored_manifest,
            CallRecord(manifest, result_json),
            changes,
            replaced_digests=replaced_digests,
            force=force or replace_transcripts,
        )
        return bool(changes)

    def update_manifest(self, manifest: Manifest) -> None:
        """Store `manifest` for a call that has no stored result."""
        record = CallRecord(manifest, b"")
        self._directory.commit(
            self._key, self.manifest, record, {}, replaced_digests={}, force=False
        )

    def remove(self, inputs: Collection[str] = ()) -> None:
        """Delete the record and its files, except for `inputs` and read-only ones."""
        if not self._stored_manifest:
            return
        for suffix in {*self._list_suffixes(), *self.manifest.exports}:
            is_read_only = self._directory.store.is_read_only(self._locate(suffix))
            if not is_read_only and not self._is_input(suffix, inputs):
                self._directory.store.remove_file(self._locate(suffix))
        self._directory.remove_record(self._key)

    def _locate(self, suffix: str) -> str:
        return self._directory.get_location(self._name + suffix)

    def _display(self, suffix: str) -> str:
        return redact_url(self._locate(suffix))

    def _list_suffixes(self) -> set[str]:
        """Return the suffixes of the derived files that the record lists."""
        return {*self.manifest.files, *self.manifest.superseded} & FORMAT_BY_SUFFIX.keys()

    def _read_file(self, suffix: str) -> bytes | None:
        if suffix not in self._contents:
            self._contents[suffix] = self._directory.store.read_file(self._locate(suffix))
        return self._contents[suffix]

    def _is_edited(self, suffix: str) -> bool:
        content = self._read_file(suffix)
        if content is None or compute_digest(content) in self.manifest.list_digests(suffix):
            return False
        expected = _render_files(self.call, [FORMAT_BY_SUFFIX[suffix]]) if self.call else {}
        return not is_truncated(content, expected.get(suffix))

    def _is_input(self, suffix: str, inputs: Collection[str]) -> bool:
        return any(is_same_file(self._locate(suffix), location) for location in inputs)

    def _is_rttm_current(self, call: Call, discard_edits: bool) -> bool:
        """Return whether NAME.rttm is a correction that still has the turns of `call`."""
        if discard_edits or "turns" not in corrections.get_corrections(call):
            return False
        if self._pending_turns is not None:
            return True
        source = self._rttm_call
        if not source and self.manifest.format == FORMAT_VERSION:
            digest = compute_digest(self._read_file(_RTTM) or b"")
            source = self._stored_call if digest == self.manifest.files.get(_RTTM) else None
        return source is not None and source.render("rttm") == call.render("rttm")

    def _attach_audio(self, call: Call) -> Call:
        audio = self.manifest.audio
        if audio and not audio.rate:  # Format 1 stores only the location.
            audio = call.audio and call.audio._replace(locations=audio.locations)
        return replace(call, audio=audio or call.audio)

    def _read_edited_json(self) -> Call:
        with self._directory.store.fetch_file(self._locate(_JSON)) as path:
            try:
                return self._attach_audio(Call.from_result(read_result(path)))
            except InputError as error:
                error.path = self._display(_JSON)
                raise

    def _read_turns(self) -> list[Turn]:
        with self._directory.store.fetch_file(self._locate(_RTTM)) as path:
            try:
                turns_by_id = read_rttm(path)
            except InputError as error:
                error.path = self._display(_RTTM)
                raise
        recording, path = escape_invalid_utf8(self._name), self._display(_RTTM)
        return select_recording(recording, turns_by_id, path, require_matching_id=True) or []

    def _import_json(self) -> None:
        edited = self._read_edited_json()
        if not self.call:
            self.call = corrections.mark_corrected(edited, corrections.CORRECTABLE_FIELDS)
        else:
            fields = corrections.list_changed_fields(self.call, edited)
            if fields:
                call = corrections.apply_edited_result(self.call, edited, self._display(_JSON))
                self.call = corrections.mark_corrected(call, fields)
        self._imported_suffixes.add(_JSON)

    def _import_rttm(self) -> None:
        turns, path = self._read_turns(), self._display(_RTTM)
        if not self.call:
            self._pending_turns = turns
        else:
            call = self._rttm_call = corrections.apply_edited_turns(self.call, turns, path)
            previous_rttm = (self._stored_call or self.call).render("rttm")
            versions = {previous_rttm, self.call.render("rttm"), call.render("rttm")}
            if len(versions) == 3:
                raise InputError(
                    "has other edits of the turns than the JSON beside it",
                    path=path,
                    hint="delete the one of the two files that you do not want",
                )
            # After `--turns DIR -o DIR`, release 0.1.0 has the same turns in the JSON.
            is_format_1 = self.manifest.format == 1
            if call.render("rttm") != previous_rttm or is_format_1:
                self.call = corrections.mark_corrected(call, ["turns"])
        self._imported_suffixes.add(_RTTM)

    def _keep_edited_file(self, suffix: str, files: dict[str, str]) -> None:
        """Leave a file as it is, and keep in `files` the digest from before it was edited."""
        if files.get(suffix) != self.manifest.files.get(suffix):
            warn(
                "was edited or is an input, so it is kept although it is out of date",
                code="edited_output",
                path=self._display(suffix),
                hint="move it to have it written again",
            )
        files[suffix] = self.manifest.list_digests(suffix)[0]

    def _plan_exports(
        self,
        exports: Mapping[str, Path] | None,
        inputs: Collection[str],
        force: bool,
        changes: dict[str, bytes | Path | None],
        replaced_digests: dict[str, str],
    ) -> dict[str, int]:
        """Add the exported files to `changes` and `replaced_digests`, and return their sizes."""
        store, stored = self._directory.store, self.manifest
        stored_suffixes = {*stored.exports, *stored.superseded} - FORMAT_BY_SUFFIX.keys()
        if exports is None and self._directory.has_intact_exports(stored):
            return stored.exports
        exports = exports or {}
        for suffix in sorted({*exports, *stored_suffixes}):
            if store.get_size(self._locate(suffix)) is not None:
                if self._is_input(suffix, inputs):
                    hint = "choose another output directory"
                    raise InputError("is an input too", path=self._display(suffix), hint=hint)
                if suffix not in stored_suffixes and not force:
                    raise self._build_foreign_file_error(suffix)
                replaced_digests[suffix] = ""
            changes[suffix] = exports.get(suffix)
        return {suffix: path.stat().st_size for suffix, path in exports.items()}

    def _build_foreign_file_error(self, suffix: str) -> InputError:
        return InputError(
            "duologue did not write this file",
            path=self._display(suffix),
            hint=t"move it, choose another output directory, or use {Option('force')}",
        )


def _encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _render_files(call: Call, formats: Iterable[str]) -> dict[str, bytes]:
    """Return the files by suffix, without the formats that need words if `call` has none."""
    return {
        suffix: _encode_text(text)
        for name in SUFFIXES.keys() & formats
        if call.words is not None or name not in WORD_FORMATS
        for suffix, text in call.render_files(name).items()
    }
