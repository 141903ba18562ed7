"""The structure of a call from its turns alone: who takes part in the dialogue, and who opens it.

A run is the consecutive turns of one speaker, merged into one `Turn`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from duologue.core.intervals import IntervalSet, get_duration
from duologue.core.types import Seconds, Sound, Speaker, Turn

MIN_UTTERANCE_SECONDS: Seconds = 0.3  # A shorter turn is a click or a breath.
MAX_NOISE_SECONDS: Seconds = 0.5  # So is a turn up to this length that gets no response.
MAX_RESPONSE_SECONDS: Seconds = 5.0
MIN_RINGBACK_SECONDS: Seconds = 1.5  # A beep or a few DTMF tones are shorter.
MIN_MUSIC_SECONDS: Seconds = 1.0
MIN_TALK_FRACTION = 0.2  # Of the main voice's talk time; another voice on its channel needs this.
# By the number of runs after which a speaker resumes: 2 in a dialogue, 3 among three speakers.
_RESUMPTION_WEIGHTS = {2: 1.0, 3: 0.5}


def select_utterances(turns: Iterable[Turn]) -> list[Turn]:
    """Return the turns of at least `MIN_UTTERANCE_SECONDS`."""
    return [turn for turn in turns if get_duration(turn) >= MIN_UTTERANCE_SECONDS]


def merge_consecutive_turns(turns: Iterable[Turn]) -> list[Turn]:
    """Return the runs of `turns`."""
    groups = [list(group) for _, group in groupby(turns, key=lambda turn: turn.speaker)]
    return [group[0]._replace(end=group[-1].end) for group in groups]


def find_participants(turns: Sequence[Turn], sounds: Sequence[Sound]) -> list[str]:
    """Return the ids of the speakers who take part in the dialogue, by first utterance.

    A participant speaks, gets a response and speaks again. An announcement plays once, or repeats
    only after music or a long pause.
    """
    runs = merge_consecutive_turns(select_utterances(turns))
    speaker_ids = list(dict.fromkeys(run.speaker for run in runs))
    if len(speaker_ids) <= 2:
        return speaker_ids
    music = IntervalSet(sound for sound in sounds if sound.kind == "music")
    has_response = [
        following.start - run.end <= MAX_RESPONSE_SECONDS
        and music.get_overlap_seconds(run.end, following.start) < MIN_MUSIC_SECONDS
        for run, following in pairwise(runs)
    ]
    resumptions = dict.fromkeys(speaker_ids, 0.0)
    exchange_counts: Counter[str] = Counter()
    last_indexes: dict[str, int] = {}
    for index, run in enumerate(runs):
        last_index = last_indexes.get(run.speaker, index)
        if index - last_index in _RESUMPTION_WEIGHTS and all(has_response[last_index:index]):
            resumptions[run.speaker] += _RESUMPTION_WEIGHTS[index - last_index]
        exchange_counts[run.speaker] += sum(has_response[max(index - 1, 0) : index + 1])
        last_indexes[run.speaker] = index
    run_counts = Counter(run.speaker for run in runs)
    # The fraction excludes a repeated announcement with one coincidental exchange.
    participants = {s for s in speaker_ids if resumptions[s] >= max(1, run_counts[s] / 4)}
    # A call too short for any resumption still has two participants; ties go to the later ones.
    ranked = sorted(
        speaker_ids, key=lambda s: (s in participants, exchange_counts[s], run_counts[s])
    )
    participants.update(ranked[-2:])
    return [speaker_id for speaker_id in speaker_ids if speaker_id in participants]


def find_channel_participants(
    turns: Sequence[Turn], speakers: Sequence[Speaker]
) -> dict[int, list[str]]:
    """Return each channel's participants, main voice first; empty unless two channels have one.

    The main voice has the most talk time of those that regularly alternate with another channel.
    An announcement does not alternate, and a fragment of a split voice has little talk time.
    """
    channels = {speaker.id: speaker.channel for speaker in speakers}
    talk_seconds: dict[str, Seconds] = defaultdict(float)
    utterances = select_utterances(turns)
    for turn in utterances:
        talk_seconds[turn.speaker] += turn.duration
    ids_by_channel = defaultdict(list)
    for speaker_id in sorted(talk_seconds, key=lambda speaker_id: -talk_seconds[speaker_id]):
        if (channel := channels[speaker_id]) is None:
            return {}
        ids_by_channel[channel].append(speaker_id)
    exchange_counts: Counter[str] = Counter()
    for turn, following in pairwise(utterances):
        is_response = following.start - turn.end <= MAX_RESPONSE_SECONDS
        if is_response and channels[turn.speaker] != channels[following.speaker]:
            exchange_counts.update([turn.speaker, following.speaker])
    participants = {}
    for channel, speaker_ids in ids_by_channel.items():
        max_count = max(exchange_counts[speaker_id] for speaker_id in speaker_ids)
        min_count = max(max_count / 4, min(max_count, 2))
        speaker_ids = [s for s in speaker_ids if exchange_counts[s] >= min_count]
        min_seconds = MIN_TALK_FRACTION * talk_seconds[speaker_ids[0]]
        participants[channel] = [s for s in speaker_ids if talk_seconds[s] >= min_seconds]
    return participants if len(participants) > 1 else {}


def find_opening_turns(
    turns: Sequence[Turn], sounds: Sequence[Sound], participants: Sequence[str]
) -> list[Turn]:
    """Return the runs of `participants`, starting with the one that opens the dialogue.

    The first run is dropped if it is noise, precedes ringback, lies within queue music, or
    responds to an IVR.
    """
    utterances = select_utterances(turns)
    runs = merge_consecutive_turns(turn for turn in utterances if turn.speaker in participants)
    if len(runs) < 2:
        return runs
    first, response = runs[:2]
    gap = first.end, response.start
    tones = IntervalSet(sound for sound in sounds if sound.kind == "tone")
    music = IntervalSet(sound for sound in sounds if sound.kind == "music")
    is_noise = (
        get_duration(first) <= MAX_NOISE_SECONDS
        and response.start - first.end > MAX_RESPONSE_SECONDS
    )
    precedes_ringback = tones.get_overlap_seconds(*gap) >= MIN_RINGBACK_SECONDS
    music_seconds = min(music.get_cumulative_seconds(first.end), music.get_overlap_seconds(*gap))
    first_id = utterances[0].speaker
    first_speech = IntervalSet(turn for turn in utterances if turn.speaker == first_id)
    responds_to_ivr = first_id not in participants and first_speech.get_overlap_seconds(*gap) > 0
    if is_noise or precedes_ringback or music_seconds >= MIN_MUSIC_SECONDS or responds_to_ivr:
        return runs[1:]
    return runs


def find_interlocutor(turns: Sequence[Turn], speaker_id: str, candidates: Sequence[str]) -> str:
    """Return the first of `candidates` who has a sustained dialogue with `speaker_id`."""
    runs = merge_consecutive_turns(
        turn for turn in select_utterances(turns) if turn.speaker in (speaker_id, *candidates)
    )
    exchange_counts: Counter[str] = Counter(dict.fromkeys(candidates, 0))
    for pair in pairwise(run.speaker for run in runs):
        if speaker_id in pair:
            exchange_counts[pair[pair[0] == speaker_id]] += 1
    # Excludes a background speaker, without preferring a later participant who speaks more.
    max_count = max(exchange_counts.values())
    min_count = max(max_count / 4, min(max_count, 2))
    return next(candidate for candidate in candidates if exchange_counts[candidate] >= min_count)


def is_replaced_by(runs: Sequence[Turn], speaker_id: str, successor_id: str) -> bool:
    """Return whether `speaker_id` has no run after the first run of `successor_id`."""
    speaker_ids = [run.speaker for run in runs]
    return (
        successor_id in speaker_ids
        and speaker_id not in speaker_ids[speaker_ids.index(successor_id) :]
    )
