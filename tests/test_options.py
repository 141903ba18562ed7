import pickle
from dataclasses import fields

import click
import pytest
from click.testing import CliRunner

from duologue import Options, UsageError
from duologue.cli.options import add_diarize_options


@pytest.mark.parametrize(
    ("keywords", "expected_text"),
    [
        ({"speakers": 0}, "--speakers"),
        ({"speakers": 2.5}, "--speakers"),
        ({"speakers": 2, "max_speakers": 3}, "--max-speakers"),
        ({"min_speakers": 3, "max_speakers": 2}, "--min-speakers"),
        ({"method": "magic"}, "bayes or ivector"),
        ({"channels": None}, "--channels"),
        ({"channels": "mix", "agent_channel": "left"}, "--channels mix"),
        ({"first": "none", "agent_channel": "left"}, "--first none"),
        ({"transcript": "a.json", "transcribe": True}, "--transcribe"),
        ({"language": "en"}, "needs --transcribe"),
        ({"turns": "a.rttm", "speakers": 2}, "--speakers"),
        ({"cues": "a.toml"}, "needs words"),
        ({"turns": 3}, "give a path"),
        ({"hold_seconds": float("nan")}, "--hold-seconds"),
        ({"raw": "pcm"}, "ENCODING:RATE:CHANNELS"),
        ({"speekers": 2}, "speekers"),
    ],
)
def test_invalid_options_raise_usage_error(keywords, expected_text):
    with pytest.raises(UsageError) as raised:
        Options.from_keywords(keywords)
    assert expected_text in raised.value.format(flags=True)
    assert "--" not in str(raised.value)


def test_command_line_has_every_option_with_same_default():
    command = click.command()(add_diarize_options(lambda **keywords: keywords))

    def parse(line):
        return CliRunner().invoke(command, line, standalone_mode=False).return_value

    assert set(parse("")) == {field.name for field in fields(Options)}
    assert Options(**parse("")) == Options()
    options = Options(**parse("--speakers 3 --first Customer --transcribe --hold-seconds 9"))
    expected = Options(speakers=3, first="customer", transcribe=True, hold_seconds=9)
    assert pickle.loads(pickle.dumps(options)) == expected
