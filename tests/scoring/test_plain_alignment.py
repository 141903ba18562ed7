import random
import tracemalloc

import pytest

from duologue import InputError, score_words
from duologue.scoring.wer import (
    anchors,
    banded_alignment,
    long_counts,
    plain_alignment,
    suffix_bounds,
    utterance_score,
)
from duologue.scoring.wer.alignment import Counts
from duologue.scoring.wer.plain_alignment import align_plain, align_segment


def align_with_full_table(reference, hypothesis):
    cost = [[3 * (i + j) for j in range(len(hypothesis) + 1)] for i in range(len(reference) + 1)]
    for i, a in enumerate(reference):
        for j, b in enumerate(hypothesis):
            cost[i + 1][j + 1] = min(
                cost[i][j] + 4 * (a != b), cost[i][j + 1] + 3, cost[i + 1][j] + 3
            )
    i, j, edits = len(reference), len(hypothesis), ""
    while i or j:
        if (
            i
            and j
            and cost[i][j] == cost[i - 1][j - 1] + 4 * (reference[i - 1] != hypothesis[j - 1])
        ):
            i, j, edits = i - 1, j - 1, "SC"[reference[i - 1] == hypothesis[j - 1]] + edits
        elif j and cost[i][j] == cost[i][j - 1] + 3:
            j, edits = j - 1, "I" + edits
        else:
            i, edits = i - 1, "D" + edits
    return edits


@pytest.mark.parametrize("block", [1, 4, 16, 64])
def test_banded_alignment_matches_full_table(block, monkeypatch):
    monkeypatch.setattr(plain_alignment, "MAX_UNBANDED_WORDS", block // 2)
    monkeypatch.setattr(banded_alignment, "MIN_BLOCK_ROWS", block)
    monkeypatch.setattr(suffix_bounds, "WINDOW_ROWS", 12)
    monkeypatch.setattr(banded_alignment, "MAX_STORED_COLUMNS", 20)
    rng = random.Random(block)
    for _ in range(250):
        vocabulary = [str(k) for k in range(rng.choice([2, 5, 200]))]
        reference = rng.choices(vocabulary, k=rng.randint(0, 90))
        hypothesis = list(reference)
        for _ in range(rng.choice([1, 3, 20])):  # whole stretches lost, added, replaced or moved
            start = rng.randint(0, len(hypothesis))
            added = rng.choice(
                [rng.choices(vocabulary, k=rng.choice([0, 1, 1, 25])), reference[:20]]
            )
            hypothesis[start : start + rng.choice([0, 1, 1, 30])] = added
        assert align_segment(reference, hypothesis) == align_with_full_table(reference, hypothesis)


def test_error_stays_inside_common_prefix():
    assert align_plain(["b", "c"], ["b", "b", "c"]) == "ICC"


def test_huge_unrelated_texts_are_refused_before_the_work():
    with pytest.raises(InputError, match="split them into utterances"):
        align_plain(["a"] * 600_000, ["b"] * 600_000)
    with pytest.raises(InputError, match="utterance x-1: texts of 600000 and 600000 words"):
        score_words({"x-1": "a " * 600_000}, {"x-1": "b " * 600_000})


def generate_long_pair(word_count):
    rng = random.Random(word_count)
    reference = [str(int(rng.paretovariate(0.3))) for _ in range(word_count)]
    edits = (rng.choice([[word]] * 12 + [[], ["x"], [word, "1"]]) for word in reference)
    return reference, [word for words in edits for word in words]


def generate_anchored_pair(rng):
    """Frequent words make ties, and moved or repeated phrases make false anchors."""
    vocabulary_size, unique_ratio = rng.choice([2, 4, 30]), rng.choice([0.1, 0.3, 0.7])

    def generate_words(count):
        sizes = (10**9 if rng.random() < unique_ratio else vocabulary_size for _ in range(count))
        return [str(rng.randrange(size)) for size in sizes]

    reference = generate_words(rng.randint(5, 50))
    hypothesis = list(reference)
    for _ in range(rng.choice([1, 3, 6, 15])):
        start, source = rng.randint(0, len(hypothesis)), rng.randint(0, len(hypothesis))
        phrase = slice(source, source + rng.choice([1, 1, 2, 8]))
        added = rng.choice([hypothesis[phrase], generate_words(rng.choice([0, 1, 2, 6]))])
        if rng.random() < 0.4:
            del hypothesis[phrase]
        hypothesis[start : start + rng.choice([0, 1, 2])] = added
    return reference, hypothesis


def test_anchored_edits_and_counts_match_full_table(monkeypatch):
    for module in plain_alignment, utterance_score:
        monkeypatch.setattr(module, "MAX_UNBANDED_WORDS", 4)
    monkeypatch.setattr(anchors, "CHUNK_WORDS", 5)
    monkeypatch.setattr(anchors, "CONTEXT_WORDS", 1)
    monkeypatch.setattr(long_counts, "MAX_COUNTED_CELLS", 900)
    rng, anchor_count = random.Random(0), 0
    for _ in range(2000):
        reference, hypothesis = generate_anchored_pair(rng)
        expected = align_with_full_table(reference, hypothesis)
        assert align_plain(reference, hypothesis) == expected
        score = score_words([" ".join(reference)], [" ".join(hypothesis)])
        assert score.total.get_edit_counts() == tuple(map(expected.count, "CSDI"))
        assert score.utterances[0].edits == expected
        anchor_count += len(plain_alignment.split_long_texts(reference, hypothesis)) - 1
    assert anchor_count > 5000


def test_anchored_and_banded_edits_are_equal_on_long_texts():
    reference, hypothesis = generate_long_pair(6000)
    for pair in (
        (reference, hypothesis),
        (reference, hypothesis[::-1]),
        (reference, hypothesis[3000:] + hypothesis[:3000]),
        (reference[:700], hypothesis),
    ):
        assert align_plain(*pair) == align_segment(*pair)


def test_long_and_short_utterances_keep_their_order_and_speakers():
    reference, hypothesis = map(" ".join, generate_long_pair(1000))
    references = {"b-1": "{ x / y } z", "a-1": reference, "b-2": reference, "c-1": "x"}
    score = score_words(references, {"b-1": "y", "a-1": hypothesis, "b-2": hypothesis, "c-1": "x"})
    assert [utterance.id for utterance in score.utterances] == list(references)
    assert list(score.speakers) == ["b", "a", "c"]
    assert score.speakers["b"] == Counts.from_alignments(score.utterances[::2])
    assert score.total == Counts.from_alignments(score.utterances)


@pytest.mark.parametrize("align", [align_plain, align_segment])
def test_memory_is_linear_in_length(align, monkeypatch):
    monkeypatch.setattr(banded_alignment, "MAX_STORED_COLUMNS", 100)
    peaks = []
    for pair in map(generate_long_pair, (3000, 15_000)):
        tracemalloc.start()
        align(*pair)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 5 * peaks[0]
