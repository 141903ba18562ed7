"""Reading a site's calls, and labeling them from their channels or from turns."""

import random
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duologue.audio import Recording
from duologue.audio.mixing import downmix
from duologue.batch.api import Inputs, prepare_batch
from duologue.batch.manifest import compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings, emit_warning, warn
from duologue.core.errors import DuologueError, InputError, Option
from duologue.core.files import StrPath, compute_file_digest
from duologue.core.progress import Progress
from duologue.features.fbank import FRAME_RATE, FRAME_SHIFT_SAMPLES
from duologue.features.masks import Mask
from duologue.finetuning.music import MusicMatcher
from duologue.finetuning.site_call import SiteCall, build_turn_mask, split_channel_frames
from duologue.formats.sidecars import find_sidecar
from duologue.pipeline.diarizer import diarize
from duologue.pipeline.options import COUNT_OPTIONS, Options

MAX_CALL_COUNT = 100
MAX_TOTAL_FRAMES = 100 * 60 * FRAME_RATE  # Shared equally among the calls.
MAX_CALL_FRAMES = 20 * 60 * FRAME_RATE
MIN_CALL_SPEECH_SECONDS = 5.0
_MIX_OPTIONS = ("first", "direction", *COUNT_OPTIONS)
_MIN_SHARED_SPEECH_FRACTION = 0.4
_MIN_PAUSE_FRAMES = 5 * FRAME_RATE  # Turns with less pause in all cannot be tested by it.
_MAX_PAUSE_SPEECH_RATIO = 0.7
# Roles inferred here are only the reference of one figure in the report.
_IGNORED_WARNING_CODES = ("doubtful_roles", "agent_channel_unused", "no_speech")


class Collection(NamedTuple):
    """The result of `collect_calls`.

    Attributes:
        calls: The usable calls, sorted by id.
        errors: One for each input that could not be read.
        unlabeled_speaker_counts: The initial model's count for each unlabeled call with speech.
    """

    calls: list[SiteCall]
    errors: list[DuologueError]
    unlabeled_speaker_counts: list[int]


def _is_uncorrected_output(directory: StrPath, recording: str, path: StrPath) -> bool:
    """Return whether `diarize` wrote `path` to `directory` and nobody has changed its turns."""
    manifest = OutputDirectory(str(directory)).read_manifest(compute_record_key(recording))
    if not manifest or manifest.turns_digest or "turns" in manifest.corrections:
        return False
    return compute_file_digest(path) in manifest.list_digests(Path(path).suffix)


def _validate_turns(labeled: Mask, detected: Mask, path: StrPath, audio_name: str) -> None:
    """Raise `InputError` unless the `labeled` frames agree with the VAD's `detected` frames."""
    shared_fraction = (labeled & detected).sum() / np.max([labeled.sum(), detected.sum(), 1])
    if shared_fraction < _MIN_SHARED_SPEECH_FRACTION:
        cause = f"only {shared_fraction:.0%} of their speech coincides"
    elif (~labeled).sum() >= _MIN_PAUSE_FRAMES and (
        detected[~labeled].mean() > _MAX_PAUSE_SPEECH_RATIO * detected[labeled].mean()
    ):
        cause = f"{detected[~labeled].mean():.0%} of the time between the turns is speech"
    else:
        return
    hint = "give all the turns of this recording, in seconds from its start"
    raise InputError(f"its turns do not fit {audio_name}: {cause}", path=path, hint=hint)


class _CallCollector:
    """An `Exporter` that keeps labeled calls in memory, so its batch must run in this process."""

    def __init__(self, turns: StrPath | None, matcher: MusicMatcher | None) -> None:
        self.calls: list[SiteCall] = []
        self.unlabeled_speaker_counts: list[int] = []
        self._turns, self._matcher = turns, matcher

    def export(self, call: Call, audio: Recording, directory: Path) -> Mapping[str, Path]:
        if site_call := self._label_call(call, audio):
            frame_count = MAX_TOTAL_FRAMES // (len(self.calls) + 1)
            self.calls.append(site_call)
            for index, stored in enumerate(self.calls):
                self.calls[index] = stored.select_excerpt(frame_count)
        return {}

    def _find_turns(self, recording: str, audio_name: str) -> StrPath | None:
        if self._turns is None or not Path(self._turns).is_dir():
            return self._turns
        try:
            path = find_sidecar(self._turns, recording, "turns", audio_name)
        except InputError:
            return None
        return None if _is_uncorrected_output(self._turns, recording, path) else path

    def _label_call(self, call: Call, audio: Recording) -> SiteCall | None:
        if path := self._find_turns(call.recording, audio.name):
            labeled = diarize(audio, recording=call.recording, turns=path, require_matching_id=True)
            site_call = _read_call(labeled, audio)
            frame_count = site_call.activity.shape[1]
            detected = build_turn_mask(call.turns, frame_count)
            if self._matcher:
                detected &= ~self._matcher.find_matches(site_call.compute_mix(), detected)
            _validate_turns(site_call.activity.any(axis=0), detected, path, audio.name)
        elif _has_separate_channels(call):
            site_call = self._remove_music(_read_call(call, audio))
        else:
            kind = "mono" if audio.channels == 1 else "its channels do not hold one party each"
            turns = "no turns" if self._turns is None else "no turns, or only uncorrected ones"
            hint = t"give its turns with {Option('turns')}"
            cause = f"skipped: {kind}, and it has {turns}"
            warn(cause, code="unlabeled_call", path=audio.name, hint=hint)
            if call.speakers:
                self.unlabeled_speaker_counts.append(len(call.speakers))
            return None
        if site_call.speech_seconds < MIN_CALL_SPEECH_SECONDS:
            cause = f"skipped: it has less than {MIN_CALL_SPEECH_SECONDS:g} s of speech"
            warn(cause, code="short_call", path=audio.name)
            return None
        options = {name: call.provenance["options"].get(name) for name in _MIX_OPTIONS}
        return replace(site_call, options=options).drop_silent_speakers()

    def _remove_music(self, call: SiteCall) -> SiteCall:
        """Remove the labels that the VAD gave to a singer or a prompt."""
        for speaker, mask in zip(call.speakers, call.activity, strict=True):
            if self._matcher:
                mask &= ~self._matcher.find_matches(
                    call.get_channel_samples(speaker.channel or 0), mask
                )
        return call


def _has_separate_channels(call: Call) -> bool:
    channels = {speaker.channel for speaker in call.speakers}
    return len(channels) > 1 and None not in channels


def _read_call(call: Call, audio: Recording) -> SiteCall:
    """Return the first `MAX_CALL_FRAMES` of `call`: as two legs if it has them, or as the mix."""
    channels = list(dict.fromkeys(speaker.channel or 0 for speaker in call.speakers))
    has_legs = _has_separate_channels(call) and len(channels) == 2
    blocks, sample_count = [], 0
    for block in audio.blocks():
        blocks.append(block[:, channels] if has_legs else downmix(block)[:, None])
        sample_count += len(block)
        if sample_count >= MAX_CALL_FRAMES * FRAME_SHIFT_SAMPLES:
            break
    frames = split_channel_frames(np.concatenate(blocks))
    activity = np.zeros((len(call.speakers), frames.shape[1]), bool)
    for speaker, mask in zip(call.speakers, activity, strict=True):
        mask |= build_turn_mask((t for t in call.turns if t.speaker == speaker.id), len(mask))
    speakers = (
        speaker._replace(channel=channels.index(speaker.channel or 0) if has_legs else None)
        for speaker in call.speakers
    )
    return SiteCall(call.recording, frames, tuple(speakers), activity, {})


def collect_calls(
    inputs: Inputs,
    *,
    calls: StrPath | None,
    turns: StrPath | None,
    options: Options,
    matcher: MusicMatcher | None,
    seed: int,
    progress: Progress,
) -> Collection:
    """Label up to `MAX_CALL_COUNT` random calls, and keep `MAX_TOTAL_FRAMES` of their audio.

    A call without labels is skipped with a warning.

    Args:
        inputs: As for `diarize_many`.
        calls: A call list.
        turns: A local file or directory of turns, which take precedence over the channels.
        options: The options with which the channels are diarized.
        matcher: Finds the site's music, which is not to be labeled as speech.
        seed: Determines the order in which the calls are read.
        progress: Reports the calls as they are read.
    """
    collector = _CallCollector(turns, matcher)
    with collect_warnings() as warnings:
        batch = prepare_batch(
            inputs, None, options=options, formats=(), calls=calls, jobs=1, exporter=collector
        )
        random.Random(seed).shuffle(batch.pending_jobs)
        with batch:
            for _ in progress(batch, "Labeling calls", batch.due):
                if len(collector.calls) >= MAX_CALL_COUNT:
                    break
    distinct_warnings = {str(warning): warning for warning in warnings}
    for warning in distinct_warnings.values():
        if warning.code not in _IGNORED_WARNING_CODES:
            emit_warning(warning)
    site_calls = sorted(collector.calls, key=lambda call: call.recording)
    return Collection(site_calls, batch.errors, collector.unlabeled_speaker_counts)
