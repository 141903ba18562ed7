import json

from click.testing import CliRunner

import duologue
from duologue import demo
from duologue.cli.main import cli


def test_demo_prints_a_timeline_and_a_score_and_writes_the_result(tmp_path):
    result = CliRunner().invoke(cli, ["demo", "-o", str(tmp_path)])
    assert result.exit_code == 0
    assert duologue.Call.read(tmp_path / "demo.json").render() in result.stdout
    score = duologue.score_turns(demo.TURNS, tmp_path / "demo.rttm", identity=True)
    assert score.der < 0.1
    assert f"{100 * score.der:.2f}" in result.stdout


def test_every_bundled_word_lies_in_a_turn_of_its_speaker():
    rows = [line.split() for line in demo.TURNS.read_text().splitlines()]
    turns = [(float(row[3]), float(row[3]) + float(row[4]) + 1e-6, row[7]) for row in rows]
    words = [w for part in json.loads(demo.WORDS.read_text())["segments"] for w in part["words"]]
    assert len(words) > 100
    for word in words:
        assert any(
            a <= word["start"] < word["end"] <= b and who == word["speaker"] for a, b, who in turns
        )
