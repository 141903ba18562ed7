"""Time and size of `view`'s page, and time of `extract`, for five minutes and for an hour.

python benchmarks/page.py DATA/calls/mono
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from call_sets import concatenate_calls
from playwright.sync_api import sync_playwright
from timing import print_table, time_command

from duologue.audio.encoder import write_audio

DUOLOGUE = [sys.executable, "-m", "duologue"]
WORDS_PER_SECOND = 3
WAIT_UNTIL_PLAYABLE = """async () => {
    if (audio.readyState < 3) await new Promise((done) => (audio.oncanplay = done));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}"""


def time_opening(browser, path):
    """Return the seconds from navigation until the page is drawn and can play."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.evaluate(WAIT_UNTIL_PLAYABLE)
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def measure_call(browser, speech, minutes, directory):
    audio, words, page = directory / "call.wav", directory / "call.ctm", directory / "call.html"
    write_audio(audio, np.resize(speech, minutes * 60 * 8000), 8000)
    starts = np.arange(minutes * 60 * WORDS_PER_SECOND) / WORDS_PER_SECOND
    words.write_text("".join(f"call 1 {start:.2f} 0.3 word\n" for start in starts))
    view = time_command([*DUOLOGUE, "view", audio, "--transcript", words, "-o", page], repeats=3)
    extract = time_command(
        [*DUOLOGUE, "extract", audio, "-o", directory / "customer.wav"], repeats=3
    )
    return (
        f"{minutes} minutes",
        f"{view.cpu:.2f} s, {view.megabytes:.0f} MB",
        f"{page.stat().st_size / 1e6:.1f} MB",
        f"{min(time_opening(browser, page) for _ in range(3)):.2f} s",
        f"{extract.cpu:.2f} s, {extract.megabytes:.0f} MB",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="mono FLAC files, to be joined and repeated")
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    arguments = parser.parse_args()
    speech = concatenate_calls(arguments.calls)
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=arguments.chromium)
        rows = [measure_call(browser, speech, minutes, Path(directory)) for minutes in (5, 60)]
    print_table(["Call", "`view`", "Page", "Opens in", "`extract`"], rows)


if __name__ == "__main__":
    main()
