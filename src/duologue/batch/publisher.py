"""`Publisher`: reconciling a job's result with what the output directory holds for its call."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from duologue.batch import corrections
from duologue.batch.call_files import CallFiles
from duologue.batch.jobs import BatchConfig, Job, Outcome
from duologue.batch.manifest import Manifest, compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.calls.call import Call
from duologue.core.errors import InputError, Option
from duologue.storage.locations import redact_url


class Publisher:
    """Writes the outputs of `job`. Each method takes the directory's lock as needed.

    A `manifest` argument describes the job's inputs. Methods raise `InputError` if the call's
    files cannot be replaced or an edit is invalid.
    """

    def __init__(self, directory: OutputDirectory, job: Job, config: BatchConfig) -> None:
        self.directory = directory
        self._job = job
        self._config = config
        self._inputs = [file.location for file in job.inputs] + [config.call_list or ""]

    def read_manifest(self) -> Manifest | None:
        return self.directory.read_manifest(compute_record_key(self._job.name))

    def read_stored_call(self) -> Call | None:
        """Return the stored result with the edits of its files, if there is one."""
        with self.directory.acquire_lock():
            files = CallFiles(self.directory, self._job.name)
            files.claim_rttm()
            files.import_edits()
            return files.call

    def republish(self, manifest: Manifest) -> Outcome | None:
        """Bring the files up to date from the stored result; return None if it is unusable."""
        job = self._job
        with self.directory.acquire_lock():
            files = CallFiles(self.directory, job.name)
            if not files.call or files.manifest.input_digest != manifest.input_digest:
                return None
            if not self.directory.has_intact_exports(files.manifest):
                return None
            files.import_edits()
            call = job.set_audio_locations(files.call)
            manifest = self._merge_stored_fields(manifest, files.manifest)
            has_changed = files.publish(
                manifest, call, formats=self._config.formats, inputs=self._inputs
            )
        if has_changed or files.has_unsaved_edits:
            return Outcome(job.recording, job.source, "done", call)
        return Outcome(job.recording, job.source, "current")

    def publish(self, manifest: Manifest, call: Call, exports: Mapping[str, Path] | None) -> Call:
        """Store a new result, and return it with the call's corrections applied."""
        config = self._config
        call.row()  # Caches the metrics before other workers have to wait for the lock.
        with self.directory.acquire_lock():
            files = CallFiles(self.directory, self._job.name)
            is_same_audio = files.manifest.audio_digest in (None, manifest.audio_digest)
            if not is_same_audio:
                self._validate_replacement(files, manifest)
            elif not config.discard_corrections:
                call = self._apply_corrections(files, manifest, call)
            is_newly_redacted = corrections.is_redacted(call) and not (
                files.call and corrections.have_same_redactions(files.call, call)
            )
            if is_newly_redacted:
                self.directory.remove_review_index()
            files.publish(
                self._merge_stored_fields(manifest, files.manifest),
                call,
                formats=config.formats,
                exports=exports if exports is not None or is_same_audio else {},
                inputs=self._inputs,
                force=config.force,
                discard_edits=config.discard_corrections,
                replace_transcripts=is_newly_redacted,
            )
        return call

    def remove_outputs(self) -> None:
        """Delete what an earlier run wrote for the job's audio, unless it is corrected."""
        source = self._job.identifying_source
        if not source or not self.read_manifest():
            return
        with self.directory.acquire_lock():
            files = CallFiles(self.directory, self._job.name)
            if files.manifest.source == source and not files.has_corrections:
                files.remove(self._inputs)

    def _validate_replacement(self, files: CallFiles, manifest: Manifest) -> None:
        """Raise `InputError` unless the stored result, which is of other audio, may be replaced."""
        stored, config = files.manifest, self._config
        name = redact_url(self.directory.get_location(self._job.name))
        if files.has_corrections and not config.discard_corrections:
            raise InputError(
                f"is not the audio that the corrected result {name} describes",
                path=self._job.source,
                hint=t"choose another output directory, or use {Option('discard_corrections')}",
            )
        is_same_source = stored.source is not None and stored.source == manifest.source
        if files.exists and not (is_same_source or config.force):
            raise InputError(
                f"{name} already names the results of {stored.source or 'other audio'}",
                path=self._job.source,
                hint=t"choose another output directory, or use {Option('force')}",
            )

    def _apply_corrections(self, files: CallFiles, manifest: Manifest, call: Call) -> Call:
        job = self._job
        files.recover_corrections(manifest.audio_digest)
        if job.uses_stored_turns:
            files.claim_rttm()
        files.import_edits()
        if stored := files.call:
            if job.uses_stored_turns and any(speaker.role for speaker in stored.speakers):
                call = corrections.carry_over_fields(stored, call, ["turns", "sounds"])
            elif "turns" in job.sidecars:
                call = replace(call, sounds=call.sounds or stored.sounds)
                if manifest.turns_digest != (files.manifest.turns_digest or ""):
                    files.call = self._import_turns_file(files, stored, call)
        return files.apply_corrections(call)

    def _import_turns_file(self, files: CallFiles, stored: Call, call: Call) -> Call:
        """Return `stored`, corrected with the turns of `call` if those differ."""
        path = redact_url(self._job.sidecars["turns"].location)
        roles = [[(s.id, s.role) for s in result.speakers] for result in (stored, call)]
        if stored.render("rttm") == call.render("rttm") and roles[0] == roles[1]:
            return stored
        if files.has_unsaved_edits:
            raise InputError(
                "differs from the call's edited files in the output directory",
                path=path,
                hint=t"run without {Option('turns')}, or use {Option('discard_corrections')}",
            )
        edited = corrections.apply_edited_turns(stored, call.turns, path)
        if {speaker.id for speaker in edited.speakers} == {speaker.id for speaker in call.speakers}:
            edited = replace(edited, speakers=call.speakers)
        return corrections.mark_corrected(edited, ["turns"])

    def _merge_stored_fields(self, manifest: Manifest, stored: Manifest) -> Manifest:
        """Set the call list's columns, and keep what an earlier run knew about the same audio."""
        config = self._config
        columns, call_list = self._job.columns, config.call_list
        is_same_audio = stored.audio_digest == manifest.audio_digest
        if columns is None:
            is_kept = is_same_audio and stored.source == manifest.source and not config.force
            is_kept &= call_list is None or call_list != stored.call_list
            columns, call_list = (stored.columns, stored.call_list) if is_kept else ({}, None)
        turns_digest = manifest.turns_digest
        if is_same_audio and not config.discard_corrections and stored.corrections:
            turns_digest = turns_digest or stored.turns_digest
        return structs.replace(
            manifest, columns=dict(columns), call_list=call_list, turns_digest=turns_digest
        )
