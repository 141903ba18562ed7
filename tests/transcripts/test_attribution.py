import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.core.types import Turn, Word, join_turns
from duologue.transcripts import AsrSegment, AsrWord, Transcript, attribute_words, reattribute_words
from duologue.transcripts.types import interleave_channels

TURNS = [Turn(1, 4, "a"), Turn(6, 9, "c")]


def attribute_segments(segments, turns, duration):
    return attribute_words(Transcript(segments), turns, duration)


def build_cue(text, start=None, end=None):
    return AsrSegment([AsrWord(word) for word in text.split()], start, end)


def join_speakers(words):
    return "".join(word.speaker for word in words)


def test_words_outside_every_turn_go_to_the_nearest():
    sources = [AsrWord("w", start, start + 0.2) for start in (0, 2, 4.7, 5.5, 7, 11)]
    assert join_speakers(attribute_segments([AsrSegment(sources)], TURNS, 12)) == "aaaccc"


def test_early_first_word_of_a_reply_goes_to_the_next_speaker():
    sources = [AsrWord("number?", 3.5, 4.02), AsrWord("My", 4.02, 4.1), AsrWord("phone", 4.1, 6.4)]
    assert join_speakers(attribute_segments([AsrSegment(sources)], TURNS, 10)) == "acc"


def test_last_word_extended_over_the_pause_stays_with_its_sentence():
    sources = [AsrWord("thank", 3.4, 3.7), AsrWord("you.", 3.7, 5.9), AsrWord("Great.", 6, 6.5)]
    assert join_speakers(attribute_segments([AsrSegment(sources)], TURNS, 10)) == "aac"


@pytest.mark.parametrize(("last_word", "expected"), [("checkbook.", "aaa"), ("okay", "aac")])
def test_punctuation_outweighs_a_turn_boundary_before_the_last_word(last_word, expected):
    sources = [AsrWord("a", 1, 1.5), AsrWord("new", 1.5, 2), AsrWord(last_word, 2, 2.5)]
    turns = [Turn(1, 2.1, "a"), Turn(2.1, 2.5, "c")]
    assert join_speakers(attribute_segments([AsrSegment(sources)], turns, 3)) == expected


def test_word_without_times_gets_them_from_its_neighbors():
    sources = [
        AsrWord("is", 1, 2),
        AsrWord("42."),
        AsrWord("Okay", 6, 7),
        AsrWord("7"),
        AsrWord("x", 8, 9),
    ]
    words = attribute_segments([AsrSegment(sources)], TURNS, 10)
    assert (words[1], words[3]) == (Word(2, 4, "42.", "a"), Word(7, 8, "7", "c"))


def test_cue_is_split_where_the_speaker_changes_and_the_sentence_ends():
    words = attribute_segments(
        [build_cue("Can I help? Yes I lost my bank card.", 0.5, 9.5)], TURNS, 10
    )
    assert join_speakers(words) == "aaacccccc"
    assert (words[0].start, words[2].end, words[3].start, words[-1].end) == (1, 4, 6, 9)


def test_back_channel_takes_no_word_from_the_sentence_over_it():
    sources = [AsrWord("w", n / 2, n / 2 + 0.5) for n in range(2, 8)]
    words = attribute_segments([AsrSegment(sources)], [Turn(1, 4, "a"), Turn(1.9, 2.6, "c")], 5)
    assert join_speakers(words) == "aaaaaa"


def test_simultaneous_words_have_different_speakers():
    sources = [AsrWord("so", 1, 2), AsrWord("then", 2, 3), AsrWord("yes", 2.2, 2.8)]
    words = attribute_segments([AsrSegment(sources)], [Turn(1, 3, "a"), Turn(2.1, 2.9, "c")], 5)
    assert join_speakers(words) == "aac"


def test_imprecise_times_do_not_imply_two_speakers():
    sources = [AsrWord("w", n / 4, n / 4 + 0.4) for n in range(4, 15)]
    words = attribute_segments([AsrSegment(sources)], [Turn(1, 4, "a"), Turn(4.2, 6, "c")], 6)
    assert join_speakers(words) == "a" * 11


def test_channels_words_stay_with_its_speaker():
    left = [AsrWord("a", time, time + 1, channel=0) for time in (1, 2, 3, 7)]
    right = [AsrWord("c", time, time + 1, channel=1) for time in (2.5, 6, 8)]
    words = attribute_segments(interleave_channels([left, right]), TURNS, 10)
    assert join_speakers(words) == "".join(word.word for word in words) == "aacacac"


TIME = st.none() | st.integers(0, 300).map(lambda tenths: tenths / 10)
CHANNEL = st.sampled_from([None, 0, 1])
WORD = st.builds(
    AsrWord, st.sampled_from(["a", "longer", "end.", "-"]), TIME, TIME, channel=CHANNEL
)
SEGMENT = st.builds(AsrSegment, st.lists(WORD, max_size=6), TIME, TIME)
TURN = st.builds(
    lambda start, length, speaker: Turn(start, start + length, speaker),
    *(st.integers(0, 20), st.integers(1, 5), st.sampled_from("acx")),
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(SEGMENT, max_size=4), st.lists(TURN, max_size=6).map(join_turns))
def test_no_word_is_lost_changed_reordered_or_left_without_a_speaker(segments, turns):
    sources = [word for segment in segments for word in segment.words]
    words = attribute_segments([*segments, AsrSegment([], 0, 25)], turns, 25)
    assert [word.word for word in words] == [word.word for word in sources]
    for word, source in zip(words, sources, strict=True):
        assert word.speaker in ({turn.speaker for turn in turns} or {"speaker_1"})
        assert 0 <= word.start <= word.end <= 30
        if None not in (source.start, source.end) and source.start <= source.end:
            assert (word.start, word.end) == (source.start, source.end)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.integers(0, 12), max_size=4), st.lists(TURN, max_size=6).map(join_turns))
def test_estimated_times_keep_their_order_and_their_cue(sizes, turns):
    segments = [build_cue(f"{n} {n}. " * size, 6 * n, 6 * n + 5) for n, size in enumerate(sizes)]
    words = attribute_segments(segments, turns, 25)
    assert [word.start for word in words] == sorted(word.start for word in words)
    assert all(0 <= w.start - 6 * int(w.word[0]) <= w.end - 6 * int(w.word[0]) <= 5 for w in words)


def test_reattribution_changes_only_speakers():
    words = [Word(2, 3, "one", "x", confidence=0.5), Word(7, 8, "two", "x")]
    first, second = reattribute_words(words, TURNS, 10)
    assert (first, second, first.confidence) == (
        Word(2, 3, "one", "a"),
        Word(7, 8, "two", "c"),
        0.5,
    )
