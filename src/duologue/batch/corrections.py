"""Corrections: the fields of a result that the user changed, and that later runs preserve."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count
from typing import Any

from duologue import transcripts
from duologue.calls.call import Call
from duologue.calls.turn_edits import apply_turn_edits
from duologue.core.errors import InputError
from duologue.core.types import DURATION_TOLERANCE_SECONDS, Role, Speaker, Turn, Word, join_turns

# `turns` stands for the turns and the speakers, which refer to each other.
CORRECTABLE_FIELDS = ("turns", "words", "sounds", "agent_name")

_ROLE_BY_LABEL: dict[str, Role] = {"agent": "agent", "customer": "customer"}
_TRANSCRIPT_INPUTS = ("transcript", "whisper")


def get_corrections(call: Call) -> tuple[str, ...]:
    """Return the names of the corrected fields, which the result's provenance records."""
    fields = call.provenance.get("corrections")
    return tuple(name for name in CORRECTABLE_FIELDS if isinstance(fields, list) and name in fields)


def mark_corrected(call: Call, fields: Iterable[str]) -> Call:
    """Return `call` with `fields` added to its corrections."""
    names = {*get_corrections(call), *fields}
    if not names:
        return call
    ordered_names = [name for name in CORRECTABLE_FIELDS if name in names]
    warnings = [w for w in call.warnings if w.code != "doubtful_roles" or "turns" not in names]
    provenance = {**call.provenance, "corrections": ordered_names}
    return replace(call, provenance=provenance, warnings=tuple(warnings))


def apply_edited_turns(call: Call, turns: Iterable[Turn], path: str) -> Call:
    """Return `call` with the turns of the edited RTTM file `path`, without marking it corrected."""
    turns = (t._replace(speaker=_ROLE_BY_LABEL.get(t.speaker.lower(), t.speaker)) for t in turns)
    edited = apply_turn_edits(call, turns)
    speakers = (s._replace(role=_ROLE_BY_LABEL.get(s.id, s.role)) for s in edited.speakers)
    edited = replace(edited, speakers=tuple(speakers), words=call.words)
    return apply_edited_result(call, Call.from_result(edited), path)


def apply_edited_result(call: Call, edited: Call, path: str, *, keep_words: bool = False) -> Call:
    """Return `call` with the correctable fields of `edited`, without marking it corrected.

    Args:
        call: The stored result.
        edited: Its edited copy.
        path: The edited file, for error messages.
        keep_words: Keep the words' speakers even if only the turns were edited.

    Raises:
        InputError: A turn lies beyond the end of the recording.
    """
    if (edited.turns, edited.speakers) != (call.turns, call.speakers):
        has_edited_words = keep_words or edited.words != call.words
        edited = _rename_speakers_to_roles(edited)
        edited = replace(edited, turns=_clip_turns(edited.turns, call.duration, path))
        if edited.words and not has_edited_words:
            edited = replace(edited, words=_attribute_words(edited.words, edited))
        edited = replace(edited, speakers=_list_active_speakers(call, edited))
    return replace(
        call,
        turns=edited.turns,
        speakers=edited.speakers,
        words=edited.words,
        sounds=edited.sounds,
        agent_name=edited.agent_name,
        interruptions_null_reason=edited.interruptions_null_reason,
    )


def list_changed_fields(call: Call, edited: Call) -> list[str]:
    """Return those of `CORRECTABLE_FIELDS` that differ."""
    fields = [name for name in CORRECTABLE_FIELDS if getattr(call, name) != getattr(edited, name)]
    return fields if call.speakers == edited.speakers else [*fields, "turns"]


def carry_over_fields(stored: Call, call: Call, fields: Iterable[str]) -> Call:
    """Return `call`, a new result for the same audio, with `fields` taken from `stored`."""
    fields = set(fields)
    changes: dict[str, Any] = {name: getattr(stored, name) for name in fields - {"words"}}
    if "turns" in fields:
        changes["interruptions_null_reason"] = stored.interruptions_null_reason
    if fields & {"turns", "words"}:
        changes |= {"turns": stored.turns, "speakers": stored.speakers}
    call = replace(call, **changes)
    if "words" in fields and _may_keep_words(stored, call):
        inputs = _get_input_digests(call) | _get_transcript_digests(stored)
        provenance = {**call.provenance, "inputs": inputs}
        return replace(call, words=stored.words, language=stored.language, provenance=provenance)
    if not call.words or "turns" not in changes:
        return call
    corrected_words = (stored.words or ()) if "words" in fields else ()
    speaker_by_interval = {(word.start, word.end): word.speaker for word in corrected_words}
    words = (
        word._replace(speaker=speaker_by_interval.get((word.start, word.end), word.speaker))
        for word in _attribute_words(call.words, call)
    )
    call = replace(call, words=tuple(words))
    return replace(call, speakers=_list_active_speakers(stored, call))


def is_redacted(call: Call) -> bool:
    return bool(call.provenance.get("options", {}).get("redact"))


def have_same_redactions(first: Call, second: Call) -> bool:
    return (is_redacted(first), first.redactions) == (is_redacted(second), second.redactions)


def _may_keep_words(stored: Call, call: Call) -> bool:
    """Corrected words yield to another transcript and to another redaction."""
    if not have_same_redactions(stored, call):
        return False
    return call.words is None or _get_transcript_digests(stored) == _get_transcript_digests(call)


def _get_input_digests(call: Call) -> dict[str, Any]:
    return dict(call.provenance.get("inputs", {}))


def _get_transcript_digests(call: Call) -> dict[str, Any]:
    return {k: v for k, v in _get_input_digests(call).items() if k in _TRANSCRIPT_INPUTS}


def _attribute_words(words: tuple[Word, ...], call: Call) -> tuple[Word, ...]:
    return tuple(transcripts.reattribute_words(words, call.turns, call.duration))


def _clip_turns(turns: tuple[Turn, ...], duration: float, path: str) -> tuple[Turn, ...]:
    """Clip turns to `duration`, round them to milliseconds and merge a speaker's overlaps."""
    if (
        end := max((turn.end for turn in turns), default=0)
    ) > duration + DURATION_TOLERANCE_SECONDS:
        raise InputError(
            f"a turn ends at {end:.1f} s but the recording lasts {duration:.1f} s",
            path=path,
            hint="correct the turn, or delete the file to restore it",
        )
    rounded = (
        t._replace(start=round(t.start, 3), end=round(min(t.end, duration), 3)) for t in turns
    )
    return tuple(join_turns((turn for turn in rounded if turn.duration > 0), pause=0.0))


def _rename_speakers_to_roles(call: Call) -> Call:
    """Rename speakers whose id is a role that they no longer have."""
    # An id without a role was typed into a turn, and implies the role.
    speakers = [s._replace(role=s.role or _ROLE_BY_LABEL.get(s.id)) for s in call.speakers]
    ids = {s.id: s.id for s in speakers if s.id not in _ROLE_BY_LABEL or s.id == s.role}
    for speaker in speakers:
        candidates = chain([str(speaker.role)], (f"speaker_{n}" for n in count(1)))
        ids.setdefault(speaker.id, next(name for name in candidates if name not in ids.values()))
    return replace(
        call,
        speakers=tuple(speaker._replace(id=ids[speaker.id]) for speaker in speakers),
        turns=tuple(
            turn._replace(speaker=ids.get(turn.speaker, turn.speaker)) for turn in call.turns
        ),
        words=call.words
        and tuple(w._replace(speaker=ids.get(str(w.speaker), w.speaker)) for w in call.words),
    )


def _list_active_speakers(original: Call, call: Call) -> tuple[Speaker, ...]:
    """Return the speakers with a turn or a word, with the evidence `turns` for a changed role."""
    listed = {speaker.id: speaker for speaker in call.speakers}
    original_speakers = {speaker.id: speaker for speaker in original.speakers}
    original_ids = {(turn.start, turn.end, turn.speaker) for turn in original.turns}
    retained_ids = {t.speaker for t in call.turns if (t.start, t.end, t.speaker) in original_ids}
    channel_by_interval = {
        (turn.start, turn.end): original_speakers[turn.speaker].channel for turn in original.turns
    }
    speakers = []
    ids = [turn.speaker for turn in call.turns] + [str(word.speaker) for word in call.words or ()]
    for speaker_id in dict.fromkeys(ids):
        speaker = listed.get(speaker_id) or Speaker(speaker_id)
        previous = original_speakers.get(speaker_id)
        if (
            speaker_id not in retained_ids
        ):  # The label moved to another voice, and so may its channel.
            intervals = [(t.start, t.end) for t in call.turns if t.speaker == speaker_id]
            channels = {channel_by_interval[i] for i in intervals if i in channel_by_interval}
            if len(channels) == 1:
                speaker = speaker._replace(channel=channels.pop())
        if not (previous and previous.role == speaker.role and speaker_id in retained_ids):
            speaker = speaker._replace(role_evidence=speaker.role and "turns", role_confidence=None)
        speakers.append(speaker)
    return tuple(speakers)
