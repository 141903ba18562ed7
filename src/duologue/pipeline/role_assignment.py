"""Applies the role options of a call, and warns about doubtful roles and unused options."""

from collections.abc import Sequence
from functools import partial

from duologue.calls.cues import score_cues
from duologue.calls.roles import assign_roles
from duologue.core.diagnostics import warn
from duologue.core.errors import Option
from duologue.core.types import Diarization, Speaker, Word
from duologue.pipeline.options import CHOICES
from duologue.pipeline.resources import Resources

MIN_ROLE_CONFIDENCE = 0.75


def resolve_roles(
    diarization: Diarization,
    words: Sequence[Word] | None,
    resources: Resources,
    audio_name: str,
    *,
    is_in_progress: bool = False,
) -> list[Speaker]:
    """Return `diarization.speakers` with their roles; the ids are unchanged.

    Set `is_in_progress` for a live call, whose last turns are not a closing.
    """
    options = resources.options
    if options.first == "none":
        return [Speaker(speaker.id, channel=speaker.channel) for speaker in diarization.speakers]
    agent_channel = None
    if options.agent_channel:
        agent_channel = CHOICES["agent_channel"].index(options.agent_channel)
        if {speaker.channel for speaker in diarization.speakers} == {None}:
            warn(
                t"the parties are not on separate channels, so {Option('agent_channel')} is unused",
                code="agent_channel_unused",
                path=audio_name,
            )
    cues = score_cues(words, resources.cues, options.agent_name) if words else None
    assign = partial(
        assign_roles,
        diarization,
        first=options.first,
        direction=options.direction,
        agent_channel=agent_channel,
        is_in_progress=is_in_progress,
    )
    speakers = assign(cues=cues)
    name = "first" if options.first else "direction"
    value = getattr(options, name)
    uses_words = any(speaker.role_evidence == "words" for speaker in speakers)
    if value and uses_words and _list_customers(assign()) != _list_customers(speakers):
        cause = t"the roles follow what is said, not {Option(name, value)}"
        warn(cause, code="doubtful_roles", path=audio_name)
    _warn_if_doubtful(speakers, audio_name)
    return speakers


def _warn_if_doubtful(speakers: Sequence[Speaker], audio_name: str) -> None:
    confidences = [s.role_confidence for s in speakers if s.role and s.role_confidence is not None]
    if len(speakers) > 1 and not any(speaker.role for speaker in speakers):
        cause = "there is too little evidence to assign roles"
    elif (confidence := max(confidences, default=1.0)) < MIN_ROLE_CONFIDENCE:
        cause = f"the roles have a confidence of only {confidence:.2f}"
    else:
        return
    hint = (
        t"state them with {Option('first')}, {Option('direction')} or "
        t"{Option('agent_channel')}, or add {Option('voices')} or {Option('transcript')}"
    )
    warn(cause, code="doubtful_roles", path=audio_name, hint=hint)


def _list_customers(speakers: Sequence[Speaker]) -> list[str]:
    return [speaker.id for speaker in speakers if speaker.role == "customer"]
