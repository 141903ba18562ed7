from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.core.text import join_words
from duologue.transcripts import AsrWord
from duologue.transcripts.tokens import build_words, split_text


def build_tokens(*texts):
    return [AsrWord(text, index, index + 1) for index, text in enumerate(texts)]


def list_spans(words):
    return [(word.word, word.start, word.end) for word in words]


PHRASES = [
    "$1,250.50",
    "Wi-Fi",
    "C'est noté ?",
    "¿Qué tal?",
    "İstanbul'da",
    "สวัสดีครับ",
    "नमस्ते दुनिया",
    "مرحبا بك",
    "안녕하세요 고객님",
    "VIP您好，我的iPhone坏了。「请问」OK",
    "Aこんにちは、元気ですかB",
    "...",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PHRASES), min_size=1, max_size=5), st.data())
def test_joined_words_equal_the_text_for_any_tokenization(phrases, data):
    text = " " + " ".join(phrases)
    cuts = sorted(data.draw(st.sets(st.integers(2, len(text)))) | {0, len(text)})
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    alphanumeric = ["".join(filter(str.isalnum, piece.lower())) for piece in pieces]
    for words in (
        build_words(build_tokens(*pieces)),
        build_words(build_tokens(*map(str.strip, pieces)), text),
        build_words(build_tokens(*alphanumeric), text),
        build_words(build_tokens(*pieces[::2]), text),
        split_text(text),
    ):
        assert join_words(word.word for word in words) == text.strip()
        starts = [word.start for word in words if word.start is not None]
        assert starts == sorted(starts)


def test_word_spans_its_spoken_pieces_and_has_their_minimum_confidence():
    tokens = build_tokens(" e", "-mail", " $1", ",250", ".")
    scores = [0.9, 0.4, 0.7, 0.8, 0.1]
    words = build_words([t._replace(confidence=c) for t, c in zip(tokens, scores, strict=True)])
    assert words == [AsrWord("e-mail", 0, 2, 0.4), AsrWord("$1,250.", 2, 4, 0.7)]


def test_display_text_takes_the_times_of_lexical_words():
    words = build_words(build_tokens("it", "is", "ten", "dollars", "today"), "It is $10 today.")
    assert [word.word for word in words] == ["It", "is", "$10", "today."]
    assert list_spans(words[1::2]) == [("is", 1, 2), ("today.", 4, 5)]
    assert 2 <= words[2].start < words[2].end <= 4


def test_chinese_is_split_between_tokens():
    words = build_words(build_tokens("您好", "，", "请问", "是"), "您好，请问是")
    assert list_spans(words) == [("您好，", 0, 1), ("请问", 2, 3), ("是", 3, 4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("您好，请问是VIP吗？", ["您", "好，", "请", "问", "是VIP吗？"]),
        ("您好 请问 是 谁", ["您好", "请问", "是", "谁"]),
        ("¿Qué tal?", ["¿Qué", "tal?"]),
    ],
)
def test_untimed_chinese_is_split_by_character_unless_it_is_segmented(text, expected):
    words = [word.word for word in split_text(text)]
    assert words == expected
    assert join_words(words).replace(" ", "") == text.replace(" ", "")
