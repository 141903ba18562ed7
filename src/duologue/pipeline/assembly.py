"""The last stages of the pipeline: from a diarization and its words to a `Call`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from duologue.calls.call import Call
from duologue.calls.roles import assign_speaker_ids
from duologue.core.errors import DuologueWarning
from duologue.core.result import AudioInfo
from duologue.core.types import CallWarning, Diarization, Redaction, Sound, Speaker, Turn, Word
from duologue.pipeline.external_turns import ExternalTurns
from duologue.pipeline.resources import Resources
from duologue.pipeline.role_assignment import resolve_roles
from duologue.version import __version__


def assemble_call(
    diarization: Diarization,
    resources: Resources,
    *,
    recording: str,
    audio_name: str,
    audio: AudioInfo,
    digests: Mapping[str, str | None],
    raw: str | None = None,
    words: Sequence[Word] | None = None,
    language: str | None = None,
    redactions: Sequence[Redaction] = (),
    external: ExternalTurns | None = None,
) -> Call:
    """Assign roles and final speaker ids, and record the provenance.

    Args:
        diarization: The turns, from `round_times`.
        resources: The options and files that produced them.
        recording: The call's id.
        audio_name: The audio's name in warnings.
        audio: The format and location of the audio.
        digests: The SHA-256 of this call's inputs, by kind.
        raw: The headerless format that the audio was opened with.
        words: The words, attributed to the speakers of `diarization`.
        language: The language of the words.
        redactions: The intervals that must be silenced.
        external: The source of the turns, unless they come from the model.
    """
    options, model = resources.options, resources.model
    if words and not diarization.speakers:
        diarization = diarization._replace(speakers=(Speaker(str(words[0].speaker)),))
    speakers = resolve_roles(diarization, words, resources, audio_name)
    names = external.names if external else frozenset()
    ids = {name: name for name in names} | assign_speaker_ids(
        [speaker for speaker in diarization.speakers if speaker.id not in names],
        [speaker for speaker in speakers if speaker.id not in names],
    )
    if words is not None:
        words = tuple(word._replace(speaker=ids[str(word.speaker)]) for word in words)
    return Call(
        recording=recording,
        duration=diarization.duration,
        turns=tuple(sorted(t._replace(speaker=ids[t.speaker]) for t in diarization.turns)),
        speakers=tuple(speaker._replace(id=ids[speaker.id]) for speaker in speakers),
        sounds=diarization.sounds,
        words=words,
        language=language,
        redactions=tuple(redactions),
        agent_name=options.agent_name or (external.result.agent_name if external else None),
        audio=audio,
        provenance={
            "version": __version__,
            "options": options.get_provenance() | {"raw": options.raw or raw},
            "model": model and {"method": model.method, "digest": model.digest},
            "inputs": {**digests, **resources.digests},
        },
        interruptions_null_reason=(
            external.result.interruptions_null_reason
            if external
            else get_interruptions_null_reason(speakers)
        ),
    )


def get_interruptions_null_reason(speakers: Sequence[Speaker]) -> str | None:
    """Return why interruptions among the diarized `speakers` cannot be counted, if so."""
    if len(speakers) > 1 and len({speaker.channel for speaker in speakers}) == 1:
        return (
            "overlapping speech is not detected reliably unless the parties have separate channels"
        )
    return None


def attach_warnings(call: Call, warnings: Iterable[DuologueWarning]) -> Call:
    """Return `call` with the distinct `warnings`, without their paths."""
    entries = (CallWarning(item.code, item.format_without_location()) for item in warnings)
    return replace(call, warnings=tuple(dict.fromkeys(entries)))


def round_times(diarization: Diarization) -> Diarization:
    """Round to milliseconds, as Python floats, so that all output formats agree."""

    def round_value(value: float) -> float:
        return round(float(value), 3)

    turns = (
        Turn(
            round_value(turn.start),
            round_value(turn.end),
            turn.speaker,
            round_value(turn.confidence),
        )
        for turn in diarization.turns
    )
    sounds = (Sound(round_value(s.start), round_value(s.end), s.kind) for s in diarization.sounds)
    return diarization._replace(
        duration=round_value(diarization.duration),
        turns=tuple(turn for turn in turns if turn.end > turn.start),
        sounds=tuple(sounds),
    )
