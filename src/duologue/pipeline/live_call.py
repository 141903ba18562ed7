"""The running state of a live call: its turns, speakers, roles and metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from duologue.calls.metrics import compute_metrics
from duologue.core.diagnostics import collect_warnings
from duologue.core.intervals import IntervalSet
from duologue.core.result import CallResult
from duologue.core.types import (
    MAX_TURN_PAUSE_SECONDS,
    Diarization,
    Role,
    Seconds,
    Sound,
    Speaker,
    Turn,
)
from duologue.diarization.neural.online import OnlineDiarizer, OnlineSegment, OnlineUpdate
from duologue.pipeline.assembly import get_interruptions_null_reason
from duologue.pipeline.events import (
    MetricsEvent,
    SegmentEvent,
    SoundEvent,
    SpeakerEvent,
    StreamEvent,
)
from duologue.pipeline.resources import Resources
from duologue.pipeline.role_assignment import resolve_roles

MIN_METRICS_INTERVAL_SECONDS: Seconds = 5.0
# Roles and metrics take time proportional to the call's length, so their interval grows with it.
METRICS_INTERVAL_FRACTION = 1 / 60
# Voices are identified each time a speaker's talk time passes one of these.
IDENTIFICATION_SECONDS = (3.0, 6.0, 12.0, 24.0, 48.0)


class LiveCall:
    """Converts the updates of `engine` to events, under the options and gallery of `resources`."""

    def __init__(self, engine: OnlineDiarizer, resources: Resources) -> None:
        self._engine = engine
        self._resources = resources
        self._turns: list[Turn] = []
        self._sounds: list[Sound] = []
        self._last_turn_indices: dict[int, int] = {}
        self._channels: dict[int, int | None] = {}
        self._talk_times = defaultdict[int, Seconds](float)
        self._identities: dict[int, tuple[str, Role]] = {}
        self._announced_states: dict[int, tuple[str | None, Role | None, int | None]] = {}
        self._next_metrics_time = MIN_METRICS_INTERVAL_SECONDS

    def apply_update(
        self, update: OnlineUpdate, audio_time: Seconds, *, is_last: bool = False
    ) -> list[StreamEvent]:
        """Record `update` and return its events. A speaker is announced before their segments."""
        previous_talk_times = self._talk_times.copy()
        events: list[StreamEvent] = []
        for segment in update.segments:
            turn = self._add_segment(segment)
            events.append(
                SegmentEvent(
                    start=turn.start, end=turn.end, speaker=turn.speaker, audio_time=audio_time
                )
            )
        for sound in map(self._add_sound, update.sounds):
            events.append(
                SoundEvent(start=sound.start, end=sound.end, kind=sound.kind, audio_time=audio_time)
            )
        has_new_identities = self._update_identities(previous_talk_times)
        has_new_speaker = len(self._announced_states) < len(self._channels)
        are_metrics_due = is_last or audio_time >= self._next_metrics_time
        if not (are_metrics_due or has_new_speaker or has_new_identities):
            return events
        result = self._build_result(audio_time)
        events[:0] = self._announce_speakers(result.speakers, audio_time)
        if are_metrics_due:
            metrics = compute_metrics(result, self._resources.options.metrics_config)
            events.append(MetricsEvent(metrics=metrics, audio_time=audio_time))
            interval = max(MIN_METRICS_INTERVAL_SECONDS, METRICS_INTERVAL_FRACTION * audio_time)
            self._next_metrics_time = audio_time + interval
        return events

    def map_speaker_ids(self, final_turns: Iterable[Turn]) -> dict[str, str]:
        """Return the speaker of `final_turns` that overlaps most with each live speaker."""
        turns_by_speaker = defaultdict(list)
        for turn in final_turns:
            turns_by_speaker[turn.speaker].append(turn)
        activities = {speaker: IntervalSet(turns) for speaker, turns in turns_by_speaker.items()}
        overlaps = defaultdict[str, dict[str, Seconds]](lambda: dict.fromkeys(activities, 0.0))
        for turn in self._turns:
            for speaker, activity in activities.items():
                overlaps[turn.speaker][speaker] += activity.get_overlap_seconds(*turn[:2])
        return {
            live_id: max(seconds, key=seconds.__getitem__)
            for live_id, seconds in overlaps.items()
            if any(seconds.values())
        }

    def _add_segment(self, segment: OnlineSegment) -> Turn:
        """Extend or start a turn, and return `segment` with rounded times and a speaker id."""
        index = segment.speaker_index
        turn = Turn(_round_time(segment.start), _round_time(segment.end), _format_id(index))
        self._channels[index] = segment.channel_index
        self._talk_times[index] += turn.duration
        last_index = self._last_turn_indices.get(index)
        last_turn = None if last_index is None else self._turns[last_index]
        if last_turn and round(turn.start - last_turn.end, 3) < MAX_TURN_PAUSE_SECONDS:
            self._turns[self._last_turn_indices[index]] = last_turn._replace(end=turn.end)
        else:
            self._last_turn_indices[index] = len(self._turns)
            self._turns.append(turn)
        return turn

    def _add_sound(self, sound: Sound) -> Sound:
        sound = Sound(_round_time(sound.start), _round_time(sound.end), sound.kind)
        last_sound = self._sounds[-1] if self._sounds else None
        if last_sound and last_sound.kind == sound.kind and sound.start <= last_sound.end:
            self._sounds[-1] = last_sound._replace(end=sound.end)
        else:
            self._sounds.append(sound)
        return sound

    def _update_identities(self, previous_talk_times: dict[int, Seconds]) -> bool:
        """Identify the speakers if one has enough new speech; return whether a name changed."""
        gallery = self._resources.gallery
        if gallery is None or not any(
            previous_talk_times[index] < threshold <= talk_time
            for index, talk_time in self._talk_times.items()
            for threshold in IDENTIFICATION_SECONDS
        ):
            return False
        previous_identities = self._identities
        self._identities = gallery.identify(self._engine.get_speakers())
        return self._identities != previous_identities

    def _build_result(self, audio_time: Seconds) -> CallResult:
        """Return the call so far, with roles by the offline method's rules."""
        speakers = [
            Speaker(_format_id(index), identity[1], "voice", channel)
            if (identity := self._identities.get(index))
            else Speaker(_format_id(index), channel=channel)
            for index, channel in self._channels.items()
        ]
        turns, sounds = tuple(sorted(self._turns)), tuple(self._sounds)
        with collect_warnings():  # Only the final result's warnings are reported.
            diarization = Diarization(audio_time, turns, tuple(speakers), sounds)
            speakers = resolve_roles(
                diarization, None, self._resources, "stream", is_in_progress=True
            )
        null_reason = get_interruptions_null_reason(speakers)
        return CallResult(
            "", audio_time, turns, tuple(speakers), sounds, interruptions_null_reason=null_reason
        )

    def _announce_speakers(
        self, speakers: Sequence[Speaker], audio_time: Seconds
    ) -> Iterator[SpeakerEvent]:
        """Yield an event for each new speaker, and for each change of name, role or channel."""
        for index, speaker in zip(self._channels, speakers, strict=True):
            name = self._identities[index][0] if index in self._identities else None
            if self._announced_states.get(index) != (
                state := (name, speaker.role, speaker.channel)
            ):
                self._announced_states[index] = state
                yield SpeakerEvent(
                    speaker=speaker.id,
                    name=name,
                    role=speaker.role,
                    role_evidence=speaker.role_evidence,
                    role_confidence=speaker.role_confidence,
                    channel=speaker.channel,
                    audio_time=audio_time,
                )


def _format_id(speaker_index: int) -> str:
    return f"speaker_{speaker_index + 1}"


def _round_time(time: Seconds) -> Seconds:
    return round(float(time), 3)
