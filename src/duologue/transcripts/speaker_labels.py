"""Words and turns according to a transcript's own speaker labels, without any audio."""

from collections import defaultdict

from duologue.core.errors import InputError
from duologue.core.intervals import IntervalSet
from duologue.core.types import Turn, Word, join_turns
from duologue.transcripts.timing import MAX_ESTIMATED_WORD_SECONDS, estimate_word_times
from duologue.transcripts.types import AsrWord, Transcript


def list_labeled_words(transcript: Transcript) -> list[Word]:
    """Return every word, with times and the transcript's own speaker.

    Untimed words divide their segment by text length. A channel stands in for a missing speaker,
    as `channel_1` for the first. An unlabeled word takes the speaker of the previous word, and
    all speakers are None if the transcript has no labels.
    """
    sources = transcript.words
    ends = [item.end or item.start or 0.0 for item in transcript.list_items()]
    # This bounds only trailing words that have no end time.
    duration = max(ends, default=0.0) + MAX_ESTIMATED_WORD_SECONDS * len(sources)
    segments = (s for s in transcript.segments if s.start is not None and s.end is not None)
    speech = IntervalSet((segment.start, segment.end) for segment in segments)
    timed_words = estimate_word_times(transcript.segments, speech, duration)
    return [
        Word(round(t.start, 3), round(t.end, 3), w.word, speaker, w.confidence, w.channel)
        for t, w, speaker in zip(timed_words, sources, _list_speakers(sources), strict=True)
    ]


def list_labeled_turns(transcript: Transcript) -> list[Turn]:
    """Return the sorted turns that the labeled words cover, joined across short pauses.

    Raises:
        InputError: The transcript has words, but no speaker labels or no times.
    """
    if transcript.words and not (transcript.has_speakers and transcript.has_times):
        raise InputError(
            "has no times" if transcript.has_speakers else "has no speaker labels",
            path=transcript.name,
            hint="transcribe again with diarization and timestamps enabled",
        )
    turns = [Turn(w.start, w.end, str(w.speaker)) for w in list_labeled_words(transcript)]
    turns += [
        Turn(segment.start, segment.end, segment.speaker)
        for segment in transcript.segments
        if not segment.words and segment.speaker and segment.start is not None and segment.end
    ]
    return join_turns(turn for turn in turns if turn.duration > 0)


def _list_speakers(words: list[AsrWord]) -> list[str | None]:
    channels_by_speaker = defaultdict(set)
    for word in words:
        channels_by_speaker[word.speaker].add(word.channel)
    is_multichannel = len({word.channel for word in words} - {None}) > 1
    # Some vendors number the speakers of each channel separately.
    is_ambiguous = any(len(channels) > 1 for channels in channels_by_speaker.values())

    def get_label(word: AsrWord) -> str | None:
        if not is_multichannel or word.channel is None or (word.speaker and not is_ambiguous):
            return word.speaker
        return "_".join(filter(None, (f"channel_{word.channel + 1}", word.speaker)))

    labels = [get_label(word) for word in words]
    previous = next(filter(None, labels), None)
    return [previous := label or previous for label in labels]
