import json
import os
import subprocess
import tempfile

import pytest
from click.testing import CliRunner

from duologue.cli.main import cli


@pytest.fixture
def duologue():
    """Runs a command in this process. With --json, the parsed output is `result.json`."""

    def run_command(*arguments, stdin=b""):
        saved_stdin = os.dup(0)
        with tempfile.TemporaryFile() as stdin_file:
            stdin_file.write(stdin)
            stdin_file.seek(0)
            os.dup2(stdin_file.fileno(), 0)
            try:
                result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
            finally:
                os.dup2(saved_stdin, 0)
                os.close(saved_stdin)
        if "--json" in arguments and result.exit_code == 0:
            result.json = json.loads(result.stdout)
        return result

    return run_command


@pytest.fixture
def sctk(program):
    """Runs one of NIST's tools and returns its stdout."""

    def run_command(*arguments, stdin=b""):
        # sclite can loop forever, and `sctk` is a script that would leave it running.
        command = [program("timeout"), "120", program("sctk"), *map(str, arguments)]
        process = subprocess.run(command, input=stdin, capture_output=True, check=True)
        return process.stdout.decode()

    return run_command


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a temporary working directory and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    return write
