"""Assignment of the roles `agent` and `customer`, from the strongest available evidence."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from duologue.calls.cues import CUE_WEIGHT, CueScores
from duologue.calls.participants import (
    find_channel_participants,
    find_interlocutor,
    find_opening_turns,
    find_participants,
    is_replaced_by,
    merge_consecutive_turns,
)
from duologue.calls.role_model import compute_agent_probability, compute_role_features
from duologue.core.types import Diarization, Direction, Role, Speaker, Turn

OTHER_ROLE: dict[Role, Role] = {"agent": "customer", "customer": "agent"}
# Whoever answers the telephone speaks first.
FIRST_ROLE_BY_DIRECTION: dict[Direction, Role] = {"inbound": "agent", "outbound": "customer"}
# The ids that diarizers generate. Any other id is a name, and is kept.
ANONYMOUS_ID = re.compile(r"(speaker|spk|spkr|s|ch|channel)?[ _-]?(\d+|[a-z])", re.IGNORECASE)
MIN_SCORE_MARGIN = CUE_WEIGHT  # One cue, or three hints.
MIN_ROLE_PROBABILITY = 0.65  # Below this, the role model abstains.
MAX_ROLE_PROBABILITY = 0.99  # The model's error rate is not lower than this implies.
MAX_VOICEMAIL_RUNS = 3  # A prompt, the message and a closing prompt.


class RoleAssignment(NamedTuple):
    """A role for one speaker; `confidence` is 1 unless the role model estimates it."""

    speaker_id: str
    role: Role
    evidence: str | None
    confidence: float | None = 1.0


class _Dialogue:
    """The participants of a call.

    Attributes:
        participants: Their ids, by first utterance.
        by_channel: Each channel's participants, main voice first; empty for a mixed call.
        runs: Their merged turns, from the opening on.
    """

    def __init__(self, diarization: Diarization, scores: Mapping[str, CueScores]) -> None:
        self.diarization = diarization
        turns = diarization.turns
        ivr_ids = {
            speaker_id
            for speaker_id, score in scores.items()
            if score.recording >= max(MIN_SCORE_MARGIN, score.agent, score.customer)
        }
        self._find_participants([turn for turn in turns if turn.speaker not in ivr_ids])
        if len(self.participants) < 2 and len(merge_consecutive_turns(turns)) > MAX_VOICEMAIL_RUNS:
            self._find_participants(turns)  # An agent can say "press one" too.
        # On a split call, a fragment or an announcement counts toward its channel's main voice.
        main_voices = {
            speaker.id: self.by_channel[speaker.channel][0]
            for speaker in diarization.speakers
            if speaker.channel in self.by_channel and speaker.id not in self.participants
        }
        self._turns = [t._replace(speaker=main_voices.get(t.speaker, t.speaker)) for t in turns]
        self.runs = find_opening_turns(self._turns, diarization.sounds, self.participants)

    def _find_participants(self, turns: Sequence[Turn]) -> None:
        self.by_channel = find_channel_participants(turns, self.diarization.speakers)
        self._leg_by_id = {s: leg for leg in self.by_channel.values() for s in leg}
        if self.by_channel:
            speaker_ids = dict.fromkeys(turn.speaker for turn in turns)
            self.participants = [s for s in speaker_ids if s in self._leg_by_id]
        else:
            self.participants = find_participants(turns, self.diarization.sounds)

    def get_leg(self, speaker_id: str) -> list[str]:
        """Return the participants on `speaker_id`'s channel; on a mixed call, that speaker."""
        return self._leg_by_id.get(speaker_id, [speaker_id])

    def find_counterpart(self, speaker_id: str, candidates: Sequence[str]) -> str:
        """Return the one of `candidates` who talks with `speaker_id`, preferring main voices."""
        channel = next(s.channel for s in self.diarization.speakers if s.id == speaker_id)
        main_voices = {leg[0] for index, leg in self.by_channel.items() if index != channel}
        candidates = [s for s in candidates if s in main_voices] or candidates
        return find_interlocutor(self._turns, speaker_id, candidates)

    def merge_sides(self, first_id: str, second_id: str) -> list[Turn]:
        """Return the turns from the opening on, each labeled with the side that it belongs to.

        A side includes its speaker's channel, and whoever replaces that speaker in a transfer.
        """
        sides = {s: side for side in (first_id, second_id) for s in self.get_leg(side)}
        for speaker_id in self.participants:
            replaced = [
                s for s in (first_id, second_id) if is_replaced_by(self.runs, s, speaker_id)
            ]
            if len(replaced) == 1:
                sides.setdefault(speaker_id, replaced[0])
        turns = [turn for turn in self._turns if turn.speaker in sides]
        opening = self.runs[0].start, self.runs[0].speaker
        turns = turns[[(turn.start, turn.speaker) for turn in turns].index(opening) :]
        return [turn._replace(speaker=sides[turn.speaker]) for turn in turns]


def assign_roles(
    diarization: Diarization,
    *,
    first: Role | None = None,
    direction: Direction | None = None,
    agent_channel: int | None = None,
    cues: Mapping[str, CueScores] | None = None,
    is_in_progress: bool = False,
) -> list[Speaker]:
    """Return `diarization.speakers` with roles; the ids are unchanged.

    The evidence, strongest first: an existing role (from an enrolled voice or corrected turns),
    `agent_channel`, `cues`, `first`, `direction`, and the role model, which may abstain.

    Args:
        diarization: The speakers, turns and sounds of a call.
        first: The stated role of the first speaker.
        direction: The stated direction of the call.
        agent_channel: The stated zero-based channel of the agent.
        cues: The result of `score_cues`.
        is_in_progress: The call continues, so its last turns are not a closing.
    """
    speakers = {
        s.id: s._replace(role_confidence=s.role_confidence or 1.0) if s.role else s
        for s in diarization.speakers
    }
    scores = {speaker_id: (cues or {}).get(speaker_id, CueScores()) for speaker_id in speakers}
    dialogue = _Dialogue(diarization, scores)
    participants, runs = dialogue.participants, dialogue.runs

    def set_role(assignment: RoleAssignment) -> None:
        """Assign a role; on a split call, to the main voice, or to every agent of the channel."""
        leg = dialogue.get_leg(assignment.speaker_id)
        for speaker_id in leg if assignment.role == "agent" else leg[:1]:
            if speakers[speaker_id].role is None:
                speakers[speaker_id] = speakers[speaker_id]._replace(
                    role=assignment.role,
                    role_evidence=assignment.evidence,
                    role_confidence=assignment.confidence,
                )

    def list_unassigned() -> list[str]:
        return [speaker_id for speaker_id in participants if speakers[speaker_id].role is None]

    def find_by_role(role: Role) -> Speaker | None:
        return next((speaker for speaker in speakers.values() if speaker.role == role), None)

    if agent_channel is not None and not _contradicts_channel(diarization.speakers, agent_channel):
        for speaker_id in participants:
            if speakers[speaker_id].channel == agent_channel:
                set_role(RoleAssignment(speaker_id, "agent", "channel"))
        far_end = [s for s in participants if speakers[s].channel not in (agent_channel, None)]
        if far_end and not find_by_role("customer"):
            set_role(RoleAssignment(far_end[0], "customer", "channel"))
    first_role = first or (FIRST_ROLE_BY_DIRECTION[direction] if direction else None)
    if not find_by_role("agent") and not find_by_role("customer"):
        assignment = _infer_from_words(participants, scores)
        if not assignment and first and runs:
            assignment = RoleAssignment(runs[0].speaker, first, "opening")
        elif not assignment and len(participants) > 1 and runs:
            if first_role:
                assignment = RoleAssignment(runs[0].speaker, first_role, "direction")
            else:
                assignment = _infer_from_timing(dialogue, is_in_progress)
        if assignment:
            set_role(assignment)
    for role, other_role in OTHER_ROLE.items():
        known = find_by_role(role)
        if known and not find_by_role(other_role) and (candidates := list_unassigned()):
            if role == "agent":  # A colleague of the agent may speak before the customer.
                non_agents = [s for s in candidates if scores[s].role_score < MIN_SCORE_MARGIN]
                candidates = non_agents or candidates
            other_id = dialogue.find_counterpart(known.id, candidates)
            set_role(
                RoleAssignment(other_id, other_role, known.role_evidence, known.role_confidence)
            )
    for speaker_id in list_unassigned():
        if scores[speaker_id].role_score >= MIN_SCORE_MARGIN:
            set_role(RoleAssignment(speaker_id, "agent", "words"))
    # After a transfer, the evidence so far may cover only the second agent.
    agent = find_by_role("agent")
    if (
        agent
        and runs
        and first_role != "customer"
        and is_replaced_by(runs, runs[0].speaker, agent.id)
    ):
        set_role(RoleAssignment(runs[0].speaker, "agent", "opening", agent.role_confidence))
    return list(speakers.values())


def _contradicts_channel(speakers: Sequence[Speaker], agent_channel: int) -> bool:
    """Return whether the known agents are all on other channels than `agent_channel`."""
    channels = {s.channel for s in speakers if s.role == "agent" and s.channel is not None}
    return bool(channels) and agent_channel not in channels


def _infer_from_words(
    participants: Sequence[str], scores: Mapping[str, CueScores]
) -> RoleAssignment | None:
    ranked = sorted(participants, key=lambda s: (scores[s].role_score, s))
    role_scores = [scores[speaker_id].role_score for speaker_id in ranked]
    if len(ranked) < 2:
        if ranked and abs(role_scores[0]) >= MIN_SCORE_MARGIN:
            return RoleAssignment(ranked[0], "agent" if role_scores[0] > 0 else "customer", "words")
        return None
    # The customer is tested first, since after a transfer two speakers have agent cues.
    if role_scores[1] - role_scores[0] >= MIN_SCORE_MARGIN:
        return RoleAssignment(ranked[0], "customer", "words")
    if role_scores[-1] - role_scores[0] >= MIN_SCORE_MARGIN:
        return RoleAssignment(ranked[-1], "agent", "words")
    return None


def _infer_from_timing(dialogue: _Dialogue, is_in_progress: bool) -> RoleAssignment | None:
    """Apply the role model to the first speaker and that speaker's counterpart."""
    first_id = dialogue.runs[0].speaker
    candidates = [s for s in dialogue.participants if s not in dialogue.get_leg(first_id)]
    second_id = dialogue.find_counterpart(first_id, candidates)
    duration = None if is_in_progress else dialogue.diarization.duration
    features = compute_role_features(dialogue.merge_sides(first_id, second_id), duration)
    probability = compute_agent_probability(features)
    confidence = min(round(max(probability, 1 - probability), 3), MAX_ROLE_PROBABILITY)
    if confidence < MIN_ROLE_PROBABILITY:
        return None
    if probability > 0.5:
        return RoleAssignment(first_id, "agent", "opening", confidence)
    evidence = "greeting" if features.short_opening >= 0.5 else "conversation"
    return RoleAssignment(first_id, "customer", evidence, confidence)


def assign_speaker_ids(before: Sequence[Speaker], after: Sequence[Speaker]) -> dict[str, str]:
    """Map each speaker's current id to its id in the result.

    A name is kept. Any other speaker gets its role as its id if that is unused, else `speaker_N`.

    Args:
        before: The speakers before role assignment.
        after: The same speakers, in the same order, with their roles.
    """
    ids = {old.id: old.id for old, new in zip(before, after, strict=True) if _keeps_id(old, new)}
    used_ids = set(ids)
    numbered_ids = (name for n in count(1) if (name := f"speaker_{n}") not in used_ids)
    for speaker in after:
        if speaker.id not in ids:
            unused_role = speaker.role not in used_ids and speaker.role
            ids[speaker.id] = unused_role or next(numbered_ids)
            used_ids.add(ids[speaker.id])
    return ids


def _keeps_id(before: Speaker, after: Speaker) -> bool:
    if before.id in OTHER_ROLE:
        return before.id == after.role
    return before.role_evidence == "voice" or not ANONYMOUS_ID.fullmatch(before.id)
