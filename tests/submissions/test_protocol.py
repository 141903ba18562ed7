import re
from pathlib import Path

import pytest

from duologue.formats.submission import parse_utterance_id, read_submission

SUBMISSION = """#Free remarks.
#-----
#1. Independent
#2. Dependent
#-----
#1. Independent
LIST THE CUTTER+S ALERTS (ABC0-ST0412)
#a comment
CLEAR THE CHART (XYZ1- ST0077)
(abc0-st0077)
#2. Dependent
SHOW TOO TRACKS (ABC0-ST0301)
"""
TEST = """
[[test]]
site = "X"
system = "one"
submission = "x.sub"
number = {}
set = "{}"
training = "{}"
grammar = "{}"
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_split_replaces_and_pack_restores(newline, write, duologue):
    write("x.sub", SUBMISSION.replace("\n", newline))
    for _ in range(2):
        assert (
            "x.sub:9: spaces in the id"
            in duologue("submission", "split", "x.sub", "-o", "out").stderr
        )
    assert {path.as_posix(): path.read_text() for path in Path("out").rglob("*.hyp")} == {
        "out/test1/ABC0.hyp": "LIST THE CUTTER+S ALERTS (ST0412)\n(st0077)\n",
        "out/test1/XYZ1.hyp": "CLEAR THE CHART (ST0077)\n",
        "out/test2/ABC0.hyp": "SHOW TOO TRACKS (ST0301)\n",
    }
    write("a.trn", "A B (tdde-abc01-st0412-b.adc)\n(ABC0-ST0001)")
    packed = duologue("submission", "pack", "n=1 test=a.trn", "-o", "y.sub", "--remark", "-----")
    assert packed.exit_code == 0
    (section,) = read_submission("y.sub").values()
    assert (section.title, [*section.hypotheses]) == ("n=1 test", ["abc0-st0412", "abc0-st0001"])
    assert duologue("submission", "pack", "T=a.trn", "-o", "a.trn").exit_code == 2
    refused = duologue("submission", "pack", "T=a.trn", "-o", write("call.wav", "audio"))
    assert refused.stderr.endswith("is a recording; choose another output path\n")


def test_check_reports_every_error_by_line(write, duologue):
    lines = ["#-----", "#1. One", "#2. Two", "#-----", "EARLY (ABC0-S1)", "#1. Other", "NO ID"]
    lines += ["A (ABC0-S1)", "B (abc0-s1)", "C (../x-S1)", "#3. Three"]
    result = duologue("submission", "check", write("x.sub", "\n".join(lines)))
    assert result.exit_code == 1
    assert re.findall(r"x.sub:(\d+)", result.stderr) == ["3", "5", "6", "7", "9", "10", "11"]
    assert duologue("submission", "split", "x.sub", "-o", "out").exit_code == 1
    assert not Path("out").exists()


def test_old_file_names():
    assert (
        parse_utterance_id("tdde-abc01-st0412-b.adc")
        == parse_utterance_id("abc0-st0412.adc")
        == "abc0-st0412"
    )


@pytest.fixture
def evaluate(write, duologue):
    write("x.sub", SUBMISSION)
    write(
        "ref",
        "list the cutter's alerts (st0412)\nCLEAR THE CHART (ST0077)\nSHOW TWO TRACKS (ST0301)",
    )
    write("same", "TO TOO\nto, two\n")

    def run(tests):
        toml = write("e.toml", f'reference = "ref"\nhomophones = "same"\n{tests}')
        return duologue("submission", "tabulate", toml, "--json")

    return run


def test_homophones_count_only_without_grammar(evaluate):
    tests = [(1, "si", "full", "none"), (2, "sd", "full", "none"), (2, "sd", "full", "word-pair")]
    result = evaluate("".join(TEST.format(*test) for test in tests))
    assert {table["title"]: table["systems"][0]["errors"] for table in result.json["tables"]} == {
        "Speaker dependent, full training, no grammar": 0,
        "Speaker dependent, full training, word-pair grammar": 1,
        "Speaker independent, full training, no grammar": 3,
    }
    assert "not 10 x 30" in result.stderr


def test_repeat_is_flagged_and_short_training_is_compared_with_full(evaluate):
    result = evaluate(
        TEST.format(2, "sd", "full", "none") * 2 + TEST.format(2, "sd", "short", "none")
    )
    full, _, comparison = result.json["tables"]
    assert [system["repeat"] for system in full["systems"]] == [False, True]
    assert "repeats its use of a test set" in result.stderr
    assert [comparison["pairs"][0][side] for side in "ab"] == ["full", "short"]


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (TEST.format(3, "si", "full", "none"), "has no test 3"),
        (TEST.format(1, "si", "short", "none"), "use full, adapted"),
        (TEST.format(1, "si-retest", "full", "none"), "a retest needs february"),
        (TEST.format(1, "si-retest", "full", "class"), "no grammar"),
        (TEST.format('"1"', "si", "full", "none"), "Expected `int`, got `str`"),
        (TEST.format(1, "si", "full", "none") + "sight = 1", "unknown field `sight`"),
        ("[[test]", "not TOML"),
    ],
)
def test_invalid_evaluation_file(tests, message, evaluate):
    result = evaluate(tests)
    assert result.exit_code == 1
    assert message in result.stderr
