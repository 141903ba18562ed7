"""Applying edited turns to the result that they came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from duologue.core.result import CallResult
from duologue.core.types import Seconds, Speaker, Turn
from duologue.formats.text_file import escape_field


def apply_turn_edits(original: CallResult, turns: Iterable[Turn]) -> CallResult:
    """Return `original` with the edited `turns`, restoring what RTTM cannot store.

    An unchanged turn keeps its confidence, and an edited one keeps its own. A label keeps the
    speaker of that id, including spaces in the name and the role. A new label that replaces a
    speaker takes that speaker's role. Words are dropped, because their speakers may be stale.
    """
    speakers = {escape_field(speaker.id): speaker for speaker in original.speakers}
    original_turns = defaultdict(list)
    for turn in original.turns:
        original_turns[_round_interval(turn)].append(turn)
    turns = sorted(turns)
    previous_ids = defaultdict[str, Counter[str]](Counter)
    for turn in turns:
        previous_ids[turn.speaker].update(t.speaker for t in original_turns[_round_interval(turn)])

    labels = list(previous_ids)
    removed = {s.id: s for label, s in speakers.items() if label not in previous_ids}
    predecessor_ids = {label: speakers[label].id for label in labels if label in speakers}
    for label in labels:
        if label in speakers:
            continue
        candidates = (id for id, _ in previous_ids[label].most_common() if id in removed)
        if (predecessor_id := next(candidates, None)) is None:
            speakers[label] = Speaker(label)
        else:
            predecessor_ids[label] = predecessor_id
            speakers[label] = removed.pop(predecessor_id)._replace(id=label)

    edited_turns = []
    is_unchanged = len(turns) == len(original.turns)
    for turn in turns:
        matches = original_turns[_round_interval(turn)]
        match = next((t for t in matches if t.speaker == predecessor_ids.get(turn.speaker)), None)
        is_unchanged &= match is not None
        edited_turns.append((match or turn)._replace(speaker=speakers[turn.speaker].id))
    return replace(
        original,
        turns=tuple(sorted(edited_turns)),
        speakers=tuple(speakers[label] for label in labels),
        words=None,
        interruptions_null_reason=original.interruptions_null_reason if is_unchanged else None,
    )


def _round_interval(turn: Turn) -> tuple[Seconds, Seconds]:
    return round(turn.start, 3), round(turn.end, 3)
