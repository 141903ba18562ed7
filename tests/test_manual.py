"""Runs the manual's examples, and checks its links.

In an `sh` block, each line that starts with `duologue` must succeed. In a `console` block, the
output must also match, with `...` for omitted lines. A `python` block must raise no exception.
A block directly after `<!-- not run: REASON -->` is skipped.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_speech import RATE, build_conversation, load_demo_samples, write_corpus

import duologue
from duologue import demo
from duologue.audio.encoder import write_audio

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need the public data, a Whisper model or a cluster, or run until stopped.
SKIPPED_COMMAND = re.compile(
    r"\bDATA\b|\$speech|\.\./shared|subset\.tsv|--transcribe|s3://|^duologue (serve|review)\b"
)


def find_blocks(page, language):
    pattern = rf"(<!-- not run\b[^\n]*-->\s*)?```{language}\n(.*?)```"
    return [code for marker, code in re.findall(pattern, page.read_text(), re.S) if not marker]


def find_commands(page):
    lines = "".join(find_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [c for c in lines if c.startswith("duologue") and not SKIPPED_COMMAND.search(c)]


def run_command(command):
    process = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert process.returncode == 0, f"{command}: {process.stderr}"
    return process


PAGES_WITH_EXAMPLES = [
    page for page in PAGES if find_commands(page) or find_blocks(page, "(?:python|console)")
]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """A directory with every file that the examples name."""
    directory = tmp_path_factory.mktemp("manual")
    legs = list(build_conversation(["agent", "customer"] * 3)[0].values())
    for name, samples in {
        "call": load_demo_samples(),
        "night/mon/001": load_demo_samples(),
        "night/mon/002": np.stack(legs[::-1], axis=1),
        "night/mon/003-rx": legs[0],
        "night/mon/003-tx": legs[1],
    }.items():
        write_audio(directory / f"{name}.wav", samples, RATE)
    for name, samples, subtype in [
        ("received.gsm", legs[0], "GSM610"),
        ("sent.gsm", legs[1], "GSM610"),
        ("old.vox", legs[0], "VOX_ADPCM"),
        ("mixmonitor.raw", np.stack(legs, axis=1), "PCM_16"),
    ]:
        soundfile.write(directory / name, samples, RATE, subtype, format="RAW")
    call = duologue.diarize(directory / "call.wav", transcript=demo.WORDS)
    for name in ("call.rttm", "call.srt", "reference.rttm", "theirs.rttm", "ours.json"):
        call.write(directory / name)
    shutil.copy(demo.WORDS, directory / "words.json")
    (directory / "night/list.csv").write_text(find_blocks(ROOT / "docs/batches.md", "csv")[0])
    shutil.copytree(ROOT / "docs/examples", directory / "docs/examples")
    write_corpus(directory)
    return directory


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_run(page, example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(work_directory := shutil.copytree(example_directory, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.stem == "review":
        duologue.diarize("call.wav", transcript=demo.WORDS).write("results/call.json")
    for command in find_commands(page):
        run_command(command)
    for example in re.split(r"(?m)^\$ ", "".join(find_blocks(page, "console")))[1:]:
        command, _, expected_output = example.partition("\n")
        if command.startswith("cd "):
            monkeypatch.chdir(work_directory / command.removeprefix("cd "))
        elif not SKIPPED_COMMAND.search(command):
            process = run_command(command)
            pattern = ".*".join(map(re.escape, expected_output.split("...\n")))
            assert re.fullmatch(pattern, process.stdout, re.S), f"{command}:\n{process.stdout}"
            assert process.stderr == ""
    monkeypatch.chdir(work_directory)
    for code in find_blocks(page, "python"):
        exec(code, {})


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
