"""Export Harper Valley calls in the layout of the test set, without the test set's speakers.

Each call becomes a two-channel FLAC file with the agent on the left, and an RTTM file from the
source recognizer's word times. `speakers.csv` lists each call's speakers, day and duration.
"""

import argparse
import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile

from duologue.core.types import Turn, join_turns
from duologue.formats.delimited import format_csv
from duologue.formats.rttm import format_rttm
from duologue.simulation.energy_vad import is_aligned

SAMPLE_RATE = 8000
ROLES = {"agent": "agent", "caller": "customer"}
MAX_PAUSE_SECONDS = 0.301
MIN_TURN_COUNT = 2  # Per speaker; a call with fewer was abandoned.


def build_turns(segments):
    """Return the turns on the call's clock, from the segments that contain a word."""
    words = []
    for segment in segments:
        if all(word[0] in "[<" for word in segment["human_transcript"].split()):
            continue
        timings = zip(segment["word_offsets_ms"], segment["word_durations_ms"], strict=True)
        for offset_ms, duration_ms in timings:
            start = (segment["offset_ms"] + offset_ms) / 1000
            words.append(Turn(start, start + duration_ms / 1000, ROLES[segment["speaker_role"]]))
    return join_turns((word for word in words if word.duration > 0), MAX_PAUSE_SECONDS)


def read_channels(directory, call_id, segments):
    """Return both legs on the call's clock, shape (sample_count, 2)."""
    legs = []
    for role in ROLES:
        segment = next(segment for segment in segments if segment["speaker_role"] == role)
        delay = (segment["offset_ms"] - segment["start_ms"]) * SAMPLE_RATE // 1000
        samples, _ = soundfile.read(directory / f"audio/{role}/{call_id}.wav", dtype="int16")
        legs.append(np.pad(samples, (max(delay, 0), 0))[max(-delay, 0) :])
    length = max(map(len, legs))
    return np.column_stack([np.pad(leg, (0, length - len(leg))) for leg in legs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the public data's directory")
    parser.add_argument("corpora", type=Path, help="a directory with a clone of each corpus")
    parser.add_argument("output", type=Path)
    parser.add_argument("--speakers", nargs="+", help="keep only the calls among these speaker ids")
    parser.add_argument("--turns-only", action="store_true", help="write no audio")
    arguments = parser.parse_args()

    with (arguments.data / "bank/speakers.csv").open(newline="") as file:
        test_calls = list(csv.DictReader(file))
    test_speakers = {call[column] for call in test_calls for column in ("agent_id", "customer_id")}
    directory = arguments.corpora / "gridspace-stanford-harper-valley/data"
    arguments.output.mkdir(parents=True, exist_ok=True)
    rows = []
    for path in sorted(directory.glob("metadata/*.json")):
        call_id, metadata = path.stem, json.loads(path.read_text())
        speakers = [str(metadata[role]["speaker_id"]) for role in ROLES]
        if test_speakers & {*speakers} or not {*speakers} <= {*(arguments.speakers or speakers)}:
            continue
        segments = json.loads((directory / "transcript" / path.name).read_text())
        turns = build_turns(segments)
        if min(sum(t.speaker == role for t in turns) for role in ROLES.values()) < MIN_TURN_COUNT:
            continue
        channels = read_channels(directory, call_id, segments)
        agent_intervals = [(turn.start, turn.end) for turn in turns if turn.speaker == "agent"]
        if not is_aligned(channels[:, 0].astype(np.float32), agent_intervals):
            continue  # The source's two files are exchanged.
        (arguments.output / f"{call_id}.rttm").write_text(format_rttm(call_id, turns))
        if not arguments.turns_only:
            soundfile.write(arguments.output / f"{call_id}.flac", channels, SAMPLE_RATE)
        day = datetime.fromtimestamp(metadata["start_time_ms"] / 1000, UTC).date()
        rows.append([call_id, *speakers, day, "left", len(channels) / SAMPLE_RATE])
    header = ["id", "agent_id", "customer_id", "day", "agent_channel", "duration"]
    (arguments.output / "speakers.csv").write_text(format_csv(header, rows), newline="")
    print(f"{len(rows)} calls in {arguments.output}")


if __name__ == "__main__":
    main()
