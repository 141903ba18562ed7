"""The checks file, and each check's state and time on a call."""

import pytest
from review_helpers import build_call

from duologue import Turn
from duologue.core.errors import InputError
from duologue.review.checks import parse_checks, read_checks_text
from duologue.review.findings import list_check_findings

VALID_CHECK = '[[check]]\nname = "first"\nrequire = ["a"]\n\n'


def evaluate_rule(rule, call):
    (finding,) = list_check_findings(call, parse_checks(f'[[check]]\nname = "x"\n{rule}', "f"))
    return finding.state, finding.start


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('require = ["nothing", "Refund"]', ("passed", 6.5)),
        ('require = ["refund"]\nrole = "agent"', ("passed", 10.5)),
        ('require = ["refund"]\nrole = "agent"\nfirst_seconds = 10', ("failed", 0)),
        ('require = ["refund"]\nlast_seconds = 6', ("passed", 10.5)),
        ('require = ["hello"]\nlast_seconds = 6', ("failed", 9)),
        ('forbid = ["caf*"]', ("failed", 8)),
        ('forbid = ["café"]\nrole = "agent"', ("passed", None)),
        ('require = ["bonjour"]\nlanguages = ["fr"]', ("skipped", None)),
        ('metric = "duration"\nmax = 15', ("passed", None)),
        ('metric = "duration"\nmin = 15.5', ("failed", None)),
    ],
)
def test_rule_states_and_times(rule, expected):
    assert evaluate_rule(rule, build_call("a", language="en")) == expected


def test_check_is_skipped_without_its_input():
    assert evaluate_rule('require = ["a"]', build_call("a", words=None))[0] == "skipped"
    customer_only = build_call("a", [(1, "customer", "hello")])
    assert evaluate_rule('require = ["a"]\nrole = "agent"', customer_only)[0] == "skipped"
    mono = build_call("a", interruptions_null_reason="mono")
    assert evaluate_rule('metric = "interruptions"\nmin = 1', mono)[0] == "skipped"


def test_failed_metric_starts_before_its_longest_event():
    turns = (
        *(Turn(1, 5, "customer"), Turn(4, 8, "agent"), Turn(12, 14, "agent")),
        *(Turn(13, 20, "customer"), Turn(30, 31, "agent"), Turn(70, 72, "customer")),
    )
    call = build_call("a", duration=73, turns=turns)
    for metric, start in ("agent_interruptions", 2), ("dead_air", 18), ("longest_hold", 29):
        assert evaluate_rule(f'metric = "{metric}"\nmax = 0', call) == ("failed", start)


def test_default_checks_pass_a_good_call_and_flag_an_escalation(tmp_path):
    checks = parse_checks(read_checks_text(tmp_path / "checks.toml"), "default")
    assert {finding.state for finding in list_check_findings(build_call("a"), checks)} == {"passed"}
    call = build_call(
        "b", [(1, "agent", "您好"), (2, "customer", "我要 投 诉"), (4, "agent", "再见")], 6
    )
    findings = list_check_findings(call, checks)
    assert [(f.label, f.detail) for f in findings if f.state == "failed"] == [
        ("Escalation", "“投诉”")
    ]


@pytest.mark.parametrize(
    ("lines", "line", "message"),
    [
        ('name = "b"\nrequire = ["a"', 7, "not valid TOML"),
        ('name = "b"\nrequires = ["a"]', 7, "did you mean `require`"),
        ('name = "b"\nrequire = "a"', 7, "Expected `array"),
        ('name = "b"\nforbid = ["a"]\nrole = "boss"', 8, "boss"),
        ('name = "b"\nforbid = ["?"]', 7, "a letter or a digit"),
        ('name = "b"\nforbid = ["a"]\nmax = 3', 8, "does not apply"),
        ('name = "b"\nmetric = "dead_ari"\nmax = 3', 7, "did you mean `dead_air`"),
        ('name = "b"\nmetric = "dead_air"', 7, "needs `min`"),
        ('name = "b"\nmetric = "agent_talk_ratio"\nmax = 80', 8, "write 0.8"),
        ('name = "first"\nforbid = ["a"]', 6, "two checks"),
        ('name = "b"', 5, "exactly one"),
        ('forbid = ["a"]', 5, "`name`"),
        ('name = "b"\nforbid = ["a"]\n[[checks]]', 8, "outside any check"),
    ],
)
def test_error_names_its_line(lines, line, message):
    with pytest.raises(InputError) as error:
        parse_checks(f"{VALID_CHECK}[[check]]\n{lines}", "checks.toml")
    assert str(error.value).startswith(f"checks.toml:{line}: ")
    assert message in str(error.value)


def test_file_with_bom_and_crlf_is_read(tmp_path):
    path = tmp_path / "checks.toml"
    path.write_text(VALID_CHECK, "utf-8-sig", newline="\r\n")
    assert parse_checks(read_checks_text(path), path) == parse_checks(VALID_CHECK, path)
