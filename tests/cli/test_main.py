import shlex
import subprocess
import sys

import pytest

from duologue import demo

SCORE_ARGUMENTS = ["score", "turns", str(demo.TURNS), str(demo.TURNS)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("arguments", [["--help"], SCORE_ARGUMENTS, ["diarize", str(demo.AUDIO)]])
def test_unwritable_stdout_is_a_one_line_error(arguments, redirection):
    command = f"{shlex.join([sys.executable, '-m', 'duologue', *arguments])} {redirection}"
    process = subprocess.run(command, shell=True, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, line.startswith("duologue: error: ")) == (1, True)


@pytest.mark.parametrize("arguments", [["--help"], SCORE_ARGUMENTS])
def test_help_and_scoring_load_no_numpy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "duologue", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert "numpy" not in imports
