"""The corrections that the editor sends, applied to a stored call."""

from dataclasses import replace

import msgspec

from duologue.calls.call import Call
from duologue.core.errors import InputError
from duologue.core.types import DURATION_TOLERANCE_SECONDS, Speaker, Turn, Word, join_turns
from duologue.formats.result_schema import SpeakerEntry, TurnEntry

MAX_SPEAKER_COUNT = 100


class Correction(msgspec.Struct):
    """The body of a save request. `version` is that of the call on which the edits were made."""

    version: str
    speakers: list[SpeakerEntry]
    turns: list[TurnEntry]
    agent_name: str | None = None
    word_speakers: list[str] | None = None


def apply_correction(call: Call, correction: Correction) -> Call:
    """Return `call` with the speakers, turns and word attributions of `correction`.

    Raises:
        InputError: The correction is inconsistent with itself or with the call's duration.
    """
    speaker_ids = {speaker.id for speaker in correction.speakers}
    labels = {turn.speaker for turn in correction.turns} | set(correction.word_speakers or ())
    if not len(speaker_ids) == len(correction.speakers) <= MAX_SPEAKER_COUNT or "" in speaker_ids:
        raise InputError(f"a call has at most {MAX_SPEAKER_COUNT} speakers, with distinct names")
    if not labels <= speaker_ids:
        raise InputError(f"{min(labels - speaker_ids)!r} is not among the speakers")
    if any(turn.end > call.duration + DURATION_TOLERANCE_SECONDS for turn in correction.turns):
        raise InputError(f"a turn ends after the call, which lasts {call.duration} s")
    turns = join_turns((Turn(t.start, t.end, t.speaker, t.confidence) for t in correction.turns), 0)
    words = call.words
    if words:
        word_speakers = correction.word_speakers or []
        if len(word_speakers) != len(words):  # The transcript was replaced during the edits.
            if not turns:
                raise InputError("a call with words needs at least one turn")
            word_speakers = [_find_nearest_speaker(turns, word) for word in words]
        words = tuple(w._replace(speaker=s) for w, s in zip(words, word_speakers, strict=True))
    speakers = tuple(
        Speaker(s.id, s.role, s.role_evidence, s.channel, s.role_confidence)
        for s in correction.speakers
    )
    return replace(
        call, turns=tuple(turns), speakers=speakers, words=words, agent_name=correction.agent_name
    )


def _find_nearest_speaker(turns: list[Turn], word: Word) -> str:
    time = (word.start + word.end) / 2
    return min(turns, key=lambda turn: max(turn.start - time, time - turn.end)).speaker
