"""Labels for audio editors: Praat's TextGrid and Audacity's label track."""

from collections.abc import Iterator, Sequence

from duologue.core.text import Line
from duologue.core.types import Seconds


def format_audacity(lines: Sequence[Line]) -> str:
    """Return an Audacity label track with a label per line."""
    return "".join(
        f"{line.start:.3f}\t{line.end:.3f}\t{line.speaker}{line.text and ': '}{line.text}\n"
        for line in lines
    )


def format_textgrid(lines: Sequence[Line], duration: Seconds) -> str:
    """Return a TextGrid with a tier per speaker. A turn's mark is its text or its speaker."""
    tiers: dict[str, list[Line]] = {}
    for line in lines:
        tiers.setdefault(line.speaker, []).append(line)
    tiers = tiers or {"speech": []}  # Praat rejects a grid without tiers.
    extent = ("xmin = 0", f"xmax = {duration:.3f}")
    rows = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    rows += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (speaker, speaker_lines) in enumerate(tiers.items(), 1):
        intervals = list(_fill_gaps(speaker_lines, duration))
        header = ['class = "IntervalTier"', f"name = {_quote_text(speaker)}", *extent]
        rows.append(f"    item [{number}]:")
        rows += [f"        {row}" for row in (*header, f"intervals: size = {len(intervals)}")]
        for index, (start, end, mark) in enumerate(intervals, 1):
            rows.append(f"        intervals [{index}]:")
            fields = f"xmin = {start:.3f}", f"xmax = {end:.3f}", f"text = {_quote_text(mark)}"
            rows += [f"            {field}" for field in fields]
    return "\n".join(rows) + "\n"


def _fill_gaps(lines: Sequence[Line], duration: Seconds) -> Iterator[tuple[Seconds, Seconds, str]]:
    previous_end = 0.0
    for line in lines:
        if line.start > previous_end:
            yield previous_end, line.start, ""
        yield max(line.start, previous_end), line.end, line.text or line.speaker
        previous_end = line.end
    if previous_end < duration:
        yield previous_end, duration, ""


def _quote_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
