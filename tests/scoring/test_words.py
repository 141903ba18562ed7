import itertools
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from duologue import DuologueWarning, InputError, UsageError, score_words
from duologue.core.diagnostics import collect_warnings
from duologue.core.types import Word
from duologue.formats.ctm import format_ctm
from duologue.formats.stm import StmSegment, format_stm
from duologue.formats.trn import format_trn
from duologue.formats.word_escapes import escape_word, unescape_word
from duologue.scoring.wer import line_pairing
from duologue.scoring.wer.report import format_alignment

pytestmark = pytest.mark.filterwarnings("error::duologue.DuologueWarning")

STM = "call 1 agent 0 2 how can i help\ncall 1 customer 2 4 my card is lost\n"


def get_counts(score):
    return score.substitutions, score.deletions, score.insertions, score.words


def format_result_json(text, recording="call"):
    """Words of 0.5 s each; those in capitals are the customer's."""
    words = [
        {"start": k / 2, "end": k / 2 + 0.5, "word": w, "speaker": "c" if w.isupper() else "a"}
        for k, w in enumerate(text.split())
    ]
    return json.dumps(
        {"format": 1, "recording": recording, "duration": 9, "turns": [], "words": words}
    )


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("librispeech/test-other.ref", "librispeech/test-other.b1", (3903, 563, 563, 52343)),
        ("librispeech/test-other.ref", "librispeech/test-other.s1", (3562, 536, 501, 52343)),
        ("librispeech/test-other.ref", "librispeech/test-other.s1_500", (3671, 530, 528, 52343)),
        ("earnings21/ref", "earnings21/amazon", (10143, 6031, 2428, 96681)),
    ],
)
def test_known_counts(reference, hypothesis, expected, data):
    files = (data / f"scoring/{name}.trn" for name in (reference, hypothesis))
    assert get_counts(score_words(*files)) == expected


def test_known_cpwer(data, duologue):
    files = (data / f"scoring/earnings21/{name}.turns.stm" for name in ("ref", "amazon"))
    total = duologue("score", "words", *files, "--json").json["total"]
    assert (total["cpwer_errors"], total["cpwer"]) == (78191, 78191 / 96681)


def test_strings_lists_and_dicts():
    assert score_words("the cat sat", "the cat sat down").wer == 1 / 3
    assert get_counts(score_words(["a b", "c"], ("a", "d"))) == (1, 1, 0, 3)
    score = score_words({"x-1": "a b", "y-1": "c"}, {"Y-1": "c", "x-1": "a"})
    assert {name: counts.wer for name, counts in score.speakers.items()} == {"x": 0.5, "y": 0}
    assert score_words("", "a").wer is None


@pytest.mark.parametrize("files_exist", [False, True])
def test_text_or_path_is_independent_of_working_directory(files_exist, write):
    for name in ("yes", "no", "open notes.txt") if files_exist else ():
        write(name, "no")
    assert score_words("yes", "yes please").insertions == 1
    assert score_words(["yes"], ["no"]).wer == 1
    with collect_warnings():
        assert score_words("yes", "no").wer == 1
    assert score_words("24/7", "n/a").wer == 1
    assert score_words("open notes.txt", "open notes").wer == 0.5
    for paths in ("ref.trn", "hyp.trn"), ("my ref.trn", "my hyp.trn"), ("./ref", "hyp"):
        with pytest.raises(InputError, match=f"{paths[0]}: cannot read it"):
            score_words(*paths)


def test_file_names_without_suffix_need_path_spelling(write):
    write("yes", "no")
    write("no", "no")
    assert score_words("./yes", "no").wer == score_words(Path("yes"), Path("no")).wer == 0
    with pytest.warns(DuologueWarning, match="is scored as text"):
        score_words("yes", "no")


@pytest.mark.parametrize(
    ("names", "reference", "hypothesis"),
    [
        (("r", "h"), "a b (x-1)\n;; note\nc d (x-2)", "\ufeffC (X-2)\r\n\r\na z (x-1)"),
        (("r/text", "h/text"), "one a b\ntwo c d\n", "two c\none\ta z\n"),
        (("r.txt", "h.txt"), "utt1 a b\nutt2 c d\n", "utt2 c\nutt1 a z\n"),
        (("r.trn", "h.txt"), "a b (utt1)\nc d (utt2)\n", "utt2 c\nutt1 a z\n"),
        (("r.txt", "h.txt"), "a b\nc\nd\n\n\n", "a z\nc\n\n"),
        (("r", "h"), "f 1 s 0 2 a b\nf 1 s 2 4 c d", "f 1 3 1 c\nf 1 0 1 a\nf 1 1 1 z"),
        (
            ("r.ctm", "h.ctm"),
            "f 1 0 1 a\nf 1 1 1 b\nf 1 2 1 c\nf 1 3 1 d",
            "f 1 0 1 a\nf 1 1 1 z\nf 1 2 1 c",
        ),
        (
            ("r.txt", "h.json"),
            "a b\nc d",
            '{"segments": [{"start": 0, "end": 1, "text": " a z c"}]}',
        ),
        (("r.trn", "h.json"), "a b c d (call)", format_result_json("a z c")),
    ],
)
def test_each_format(names, reference, hypothesis, write):
    files = map(Path, map(write, names, (reference, hypothesis), strict=False))
    assert get_counts(score_words(*files)) == (1, 1, 0, 4)


def test_directories(write):
    write("ref/mon/1.txt", "a b\nc")
    write("ref/2.txt", "d")
    write("out/mon/1.json", format_result_json("a b z", "mon/1"))
    write("out/2.json", format_result_json("d", "2"))
    write("out/2.srt", "not read")
    assert get_counts(score_words("ref/", "out")) == (1, 0, 0, 4)


def test_missing_hypothesis_is_deletions_natively_and_skipped_by_sclite(write, duologue):
    files = write("r.trn", "a b (x-1)\nc (x-2)\n"), write("h.trn", "c (x-2)")
    with pytest.warns(DuologueWarning, match="x-1; scored as all deletions"):
        assert get_counts(score_words(*files)) == (0, 2, 0, 3)
    result = duologue("sclite", "-r", files[0], "-h", files[1], "-i", "rm")
    assert "| Sum/Avg|    1      1 |100.0" in result.stdout
    assert "x-1; left out" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("h.trn", "a (x-1)\nb (X-1)", "h.trn:2: the id x-1 is also on line 1"),
        ("h.trn", "a (x-9)", "lacks the id x-9"),
        ("h.trn", "\na b", "h.trn:2: no utterance id"),
        ("h.trn", "{ a / b (x-1)", "h.trn:1: a { with no }"),
        ("h.trn", "{" * 31 + "a" + "}" * 31 + " (x-1)", "h.trn:1: alternations nest over 30"),
        ("h.trn", "a (x-1)".encode("utf-16"), "not UTF-8"),
        ("h.txt", "a b", "plain lines, but the other side has ids"),
        ("h.json", '{"format": 1, "recording": "x", "duration": 1, "turns": []}', "has no words"),
    ],
)
def test_invalid_input_prints_one_error_line(name, text, message, write, duologue):
    result = duologue("score", "words", write("r.trn", "a (x-1)"), write(name, text))
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_lists_of_unequal_length_are_rejected():
    with pytest.raises(InputError, match="1 lines against the reference's 2"):
        score_words(["a", "b"], ["a"])
    with pytest.raises(UsageError, match="not text"):
        score_words([1], ["a"])


def test_punctuation():
    reference = "well known i don't owe 3.5 or 1000 to the us 你好"
    hypothesis = "“Well-known”: I don’t owe 3.5 — or 1,000, to the U.S.! 你好。"
    assert score_words(reference, hypothesis, normalize=True).wer == 0
    with pytest.warns(DuologueWarning, match="hypothesis: only this side is punctuated"):
        assert score_words("hello world", "Hello, world.").wer == 1
    assert score_words("mr. smith of the u. s.", "mister smith of the u s").substitutions == 3


def test_case_and_characters():
    assert score_words("ÉCOLE Straße", "e\u0301cole STRASSE").wer == 0
    assert score_words("A b", "a b", case_sensitive=True).wer == 0.5
    assert get_counts(score_words("你好 ok", "你 号ok", characters=True)) == (1, 0, 0, 4)
    assert score_words("你好ok", "你好 no", characters=True, keep_ascii=True).words == 3


def test_markup_and_glm(write):
    assert get_counts(score_words("a { b c / @ } d", "a d")) == (0, 0, 0, 2)
    assert get_counts(
        score_words("(uh) th- cat", "the cat", optional_words=True, fragments=True)
    ) == (
        0,
        0,
        0,
        3,
    )
    glm = write("x.glm", ";; rules\nOK => OKAY / [ ] __ [ ]\n[HE'S] => [{HE IS / HE HAS}]\n")
    assert score_words("okay he has a book", "ok he's a book", glm=glm).wer == 0


def test_speakers_from_a_result(write):
    result = write("h.json", format_result_json("how can i HELP MY CARD WAS LOST"))
    score = score_words(write("r.stm", STM), result)
    assert (score.wer, score.cpwer, score.wder) == (1 / 8, 3 / 8, 1 / 8)
    assert [alignment.edits for alignment in score.utterances] == ["CCCC", "CCSC"]
    assert score.recordings["call"].mapping == {"agent": "a", "customer": "c"}
    assert score.confusions() == [("is", "was", 1)]


def test_ignored_time_and_markup_with_speakers(write):
    ref = STM.replace("how", "(uh) { what / how }") + "call 1 x 4 9 IGNORE_TIME_SEGMENT_IN_SCORING"
    result = write("h.json", format_result_json("how can i help MY CARD IS LOST la la"))
    score = score_words(write("r.stm", ref), result, optional_words=True)
    assert (score.wer, score.cpwer, score.wder) == (0, 0, 0)


def compute_edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def test_cpwer_matches_brute_force(write):
    rng = random.Random(0)
    for _ in range(40):
        sides = []
        for name in "rh":
            turns = [(rng.randrange(4), rng.choices("abc", k=rng.randint(1, 5))) for _ in range(6)]
            lines = [f"x 1 s{s} {k} {k + 1} {' '.join(w)}\n" for k, (s, w) in enumerate(turns)]
            write(f"{name}.stm", "".join(rng.sample(lines, 6)))
            sides.append([[w for s, words in turns if s == k for w in words] for k in range(4)])
        expected = min(
            sum(map(compute_edit_distance, sides[0], order, strict=False))
            for order in itertools.permutations(sides[1])
        )
        assert score_words("r.stm", "h.stm").recordings["x"].errors == expected


def test_format_alignment():
    (alignment,) = score_words("the 猫 sat \x1b", "a 猫 \x1b down").utterances
    assert format_alignment(alignment, 80, lambda _, text: text.upper()).splitlines()[1:] == [
        "ref THE 猫 SAT \\x1b ****",
        "hyp A   猫 *** \\x1b DOWN",
        "    S      D        I",
    ]


def test_scoring_loads_no_numpy():
    code = "import sys, duologue; duologue.score_words('a', 'b'); duologue.score_turns([], [])"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numpy' not in sys.modules"], check=True)


@pytest.mark.parametrize("options", [{}, {"normalize": True}, {"case_sensitive": True}])
def test_bulk_counts_match_alignments(options, monkeypatch):
    rng = random.Random(0)
    vocabulary = [
        "a",
        "A",
        "b",
        "\0a",
        "telephoned",
        "telephones",
        "telephonesystem",
        "telephon",
        "",
        "\t",
        "\x1c",
    ]
    references, hypotheses = (
        [" ".join(rng.choices(vocabulary, k=rng.randint(0, 12))) for _ in range(3000)] for _ in "rh"
    )
    references[::400] = ["é\u2003É", "a\nb", "{ a / b }", "a b " * 300, "\udc80", "", "a-b", "b"]
    expected = score_words(references, hypotheses, **options)
    monkeypatch.setattr(line_pairing, "MIN_BULK_LINES", 1)
    monkeypatch.setattr(line_pairing, "BATCH_LINES", 70)
    actual = score_words(references, hypotheses, **options)
    references.clear()
    assert actual.as_dict() == expected.as_dict()
    assert actual.utterances == expected.utterances


@pytest.mark.parametrize(
    "arguments",
    [["score", "words", "r.trn", "r.trn"], ["sclite", "-r", "r.trn", "-h", "r.trn", "-i", "rm"]],
)
def test_full_stdout_prints_one_error_line(arguments, write):
    write("r.trn", "a (x-1)")
    with Path("/dev/full").open("w") as stdout:
        command = [sys.executable, "-m", "duologue", *arguments]
        process = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert process.stderr.count("\n") == process.stderr.count("No space left") == 1


@pytest.mark.parametrize("options", [{}, {"split_hyphens": True}])
def test_written_stm_and_ctm_read_back_literally(options, write):
    words = ["<unk>", "<alt>", "<alt_begin>", "<alt_end>", "ignore_time_segment_in_scoring"]
    for length in 1, 2, 3:
        words += map("".join, itertools.product("a;*@\\{}/<", repeat=length))
    reference = write("r.stm", format_stm([StmSegment(";;x", "1", "a", 0, 9999, " ".join(words))]))
    timed_words = [Word(k, k + 1, word) for k, word in enumerate(words)]
    score = score_words(reference, write("h.ctm", format_ctm(";;x", timed_words)), **options)
    assert list(score.utterances[0].steps()) == [("C", word, word) for word in words]
    assert [unescape_word(escape_word(word)) for word in words] == words


def test_trn_line_is_never_a_comment(write):
    path = write("r.trn", format_trn([("x-1", "**a b")]))
    assert get_counts(score_words(path, {"x-1": "**a b"})) == (0, 0, 0, 2)


def test_literal_at_sign_is_not_the_null_word():
    assert get_counts(score_words(["{ a b / @ } c"], ["@ c"])) == (0, 0, 1, 1)
    assert get_counts(score_words(["{ x / @ } { y / z z }"], ["@"])) == (1, 0, 0, 1)
