"""`duologue search`, and the index following the directory."""

import json
import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from review_helpers import build_call, store_call

from duologue import Call, Word, demo
from duologue.cli.main import cli
from duologue.review import indexing
from duologue.review.query import Query
from duologue.review.search import search_results

RELEASED_DIRECTORY = Path(__file__).parents[1] / "data" / "release-0.1.0" / "output_directory"


@pytest.fixture
def results(tmp_path):
    store_call(tmp_path / "results", build_call("a"))
    return tmp_path / "results"


def run_search(directory, *arguments):
    return CliRunner().invoke(cli, ["search", str(directory), *arguments])


def find_hits(directory, text, role=None):
    return [
        (hit.recording, hit.start) for hit in search_results(directory, Query.parse(text, role))
    ]


def test_json_hit_has_the_matched_times_and_the_sentence(results):
    result = run_search(results, "REFUND is", "--json")
    assert json.loads(result.stdout) == {
        "recording": "a",
        "start": 10.5,
        "end": 11.5,
        "speaker": "agent",
        "role": "agent",
        "text": "The refund is done.",
    }
    line = run_search(results, "refund", "--role", "customer").stdout
    assert line == "a  0:06.5  customer: I need a refund for my café order.\n"


@pytest.mark.parametrize(
    ("query", "expected_starts"),
    [
        ("refund", [6.5, 10.5]),
        ("CAFE order!", [8]),
        ('"hello thank"', [1]),
        ("fund", []),
        ("order café", []),
        ("ref*", [6.5, 10.5]),
        ('"for call*"', [2.5]),
        ("calling the", []),  # The agent's words are 6.5 s apart.
        ("order the", []),  # The speakers differ.
        ("hello OR café OR nothing", [1, 8]),
        ("hello AND café", [1, 8]),
        ('"hello" "café"', [1, 8]),
        ("hello AND nothing", []),
        ("OR", []),
        ('refund" (', [6.5, 10.5]),
        ("NEAR(hello thank) agent: ^ -- ; '", []),
    ],
)
def test_query_syntax(results, query, expected_starts):
    assert find_hits(results, query) == [("a", start) for start in expected_starts]


def test_chinese_matches_across_word_segmentation(results):
    store_call(results, build_call("zh", [(1, "customer", "我 想要 申请退 款， 谢谢")]))
    assert find_hits(results, "退款") == [("zh", 2)]
    assert find_hits(results, "要申") == [("zh", 1.5)]
    assert find_hits(results, "款退") == []
    (hit,) = search_results(results, Query.parse("谢谢"))
    assert hit.text[slice(*hit.span)] == "谢谢"


def test_phrase_spans_a_backchannel_and_odd_words(results):
    words = (
        Word(1, 2, "don’t\ncancel", "agent"),
        Word(2, 2.2, "mm", "customer"),
        Word(2.2, 3, "—", "agent"),
        Word(3, 4, "e-mail", "agent"),
    )
    store_call(results, build_call("b", words=words))
    assert find_hits(results, "don't cancel e mail") == [("b", 1)]
    assert find_hits(results, "mail") == [("b", 3)]


def test_hits_equal_a_brute_force_scan(tmp_path):
    rng, vocabulary = random.Random(0), ["a", "ab", "b", "ba"]
    calls = [
        build_call(
            name, [(7 * i, role, " ".join(rng.choices(vocabulary, k=6))) for i, role in turns], 30
        )
        for name in "uvwxyz"
        for turns in [enumerate(rng.choices(["agent", "customer"], k=4))]
    ]
    for call in calls:
        store_call(tmp_path, call)
    for _ in range(30):
        phrase, role = rng.choices(vocabulary, k=rng.randint(1, 3)), rng.choice(["agent", None])
        expected = []
        for call in calls:
            for turn_start in range(0, 24, 6):
                words = call.words[turn_start : turn_start + 6]
                while words:
                    is_match = [word.word for word in words[: len(phrase)]] == phrase
                    if is_match and role in (None, words[0].speaker):
                        expected.append((call.recording, words[0].start))
                    words = words[len(phrase) if is_match else 1 :]
        assert find_hits(tmp_path, " ".join(phrase), role) == expected


def test_index_follows_new_edited_and_deleted_calls(results):
    assert find_hits(results, "café") == [("a", 8)]
    store_call(results, build_call("night/b"))
    build_call("loose").write(results / "loose.json")
    (results / "transcript.json").write_text('{"segments": []}')
    assert [name for name, _ in find_hits(results, "café")] == ["a", "loose", "night/b"]
    edited_path = results / "a.json"
    edited_path.write_text(edited_path.read_text("utf-8").replace("café", "pizza"), "utf-8")
    shutil.rmtree(results / "night")
    (results / "loose.json").unlink()
    assert (find_hits(results, "café"), find_hits(results, "pizza")) == ([], [("a", 8)])
    assert b"cafe" not in (results / ".duologue" / "review.sqlite3").read_bytes()


@pytest.mark.parametrize("retained_bytes", [0, 5000])
def test_damaged_index_is_rebuilt(results, retained_bytes):
    expected = find_hits(results, "refund")
    index_path = results / ".duologue" / "review.sqlite3"
    assert index_path.stat().st_mode & 0o077 == 0
    content = index_path.read_bytes()
    index_path.write_bytes(content[:retained_bytes].ljust(len(content), b"x"))
    assert find_hits(results, "refund") == expected


def test_worker_processes_index_every_call_with_progress(results, monkeypatch):
    monkeypatch.setattr(indexing, "MIN_PARALLEL_CALL_COUNT", 2)
    monkeypatch.setattr(indexing, "BATCH_SIZE", 1)
    for name in "bcde":
        store_call(results, build_call(name))
    progress = []
    hits = search_results(results, Query.parse("café"), lambda *counts: progress.append(counts))
    assert [hit.recording for hit in hits] == list("abcde")
    assert progress == [(count, 5) for count in range(6)]


def test_damaged_result_is_reported_and_others_are_searched(results):
    key = store_call(results, build_call("b"))
    (results / ".duologue" / f"{key}.receipt").write_text("{")
    (results / "c.json").write_text('{"format": 1, "recor')
    result = run_search(results, "café")
    assert (result.exit_code, result.stdout.count("\n")) == (1, 1)
    assert "c.json" in result.stderr
    assert "the record is damaged" in result.stderr


def test_search_reads_the_output_of_diarize(tmp_path):
    arguments = ["diarize", str(demo.AUDIO), "--transcript", str(demo.WORDS), "-o", str(tmp_path)]
    assert CliRunner().invoke(cli, arguments).exit_code == 0
    words = Call.read(tmp_path / "demo.json").words
    expected = [("demo", word.start) for word in words if word.word.startswith("router")]
    assert find_hits(tmp_path, "router") == expected != []


def test_unusable_inputs_name_the_fix(tmp_path):
    released = shutil.copytree(RELEASED_DIRECTORY, tmp_path / "released")
    (tmp_path / "empty").mkdir()
    for directory, query, exit_code, message in [
        (released, "hello", 1, "--transcribe"),
        (tmp_path / "empty", "hello", 1, "has no results"),
        (tmp_path / "missing", "hello", 1, "is not a directory"),
        (released, "a*", 2, "at least 3"),
        (released, "?!", 2, "no letter or digit"),
        (released, "a " * 300, 2, "exceeds"),
    ]:
        result = run_search(directory, query)
        assert (result.exit_code, message in result.stderr) == (exit_code, True)
