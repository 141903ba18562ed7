"""SRT and WebVTT subtitles, with their conventions for speakers and word times."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import lazy_loader

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.text import Line, format_speaker_name
from duologue.core.types import Seconds
from duologue.formats.text_file import read_text

webvtt = lazy_loader.load("webvtt")  # Only reading needs it.

_WORD_JOINER = "\u2060"  # An invisible character.
_CUE_HINT = "write a cue as its number, `00:01:02,500 --> 00:01:04,000` (WebVTT: dots) and its text"
_MALFORMED_TIMING = re.compile(r"(?m)^\d+:\d\d\S* *-+> *\d+:\d\d.*")
# A line of whitespace that is followed by more cue text, not by the start of another block.
_SPACE_WITHIN_CUE = re.compile(r"(?m)(?<=.\n)[ \t]+$(?=\n *\S)(?!\n(?:NOTE|WEBVTT|(?:.+\n)?.*-->))")
_INLINE_TIMESTAMP = re.compile(r"<((?:\d+:)?\d\d:\d\d\.\d{3})>")
_HIGHLIGHT = re.compile(r"<(u|b|font|c)\b[^<>]*>([^<>]+)</\1>")
_VOICE_START = re.compile(r"(?=<v[ .\t])")
_GENERIC_LABEL = re.compile(r"Agent|Customer|Speaker \d+|\[SPEAKER_\d+\]")
_LABEL_PREFIX = re.compile(r"\s*([^\n]{1,80}?):(?:\s+|$)")
_MAX_NAME_WORD_COUNT = 4


class TimedSpan(NamedTuple):
    """The text between two inline timestamps of a WebVTT cue."""

    start: Seconds
    end: Seconds
    text: str


class Cue(NamedTuple):
    """One speaker's part of a subtitle cue.

    Attributes:
        text: The spoken text, without markup or speaker label.
        highlight: The range of `text` that is emphasized, if there is exactly one.
        timed_spans: The parts of `text`, if it has inline timestamps.
    """

    start: Seconds
    end: Seconds
    text: str
    speaker: str | None = None
    highlight: slice | None = None
    timed_spans: Sequence[TimedSpan] = ()


def read_subtitles(path: StrPath) -> list[Cue]:
    """Read an SRT or WebVTT file.

    Raises:
        InputError: The file cannot be read, or contains text that is not part of a valid cue.
    """
    captions = _parse_captions(read_text(path), path)
    # Captions with inline timestamps, such as YouTube's, scroll: each repeats the previous line.
    is_scrolling = any(_INLINE_TIMESTAMP.search(caption.raw_text) for caption in captions)
    cues: list[Cue] = []
    previous_line = None
    for caption in captions:
        lines = [line for line in caption.lines if line.strip(" \t" + _WORD_JOINER)]
        is_repeated = is_scrolling and lines and lines[0].strip() == previous_line
        previous_line = _strip_markup(lines[-1]).strip() if lines else None
        start, end = caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000
        cues += _split_voices("\n".join(lines[1:] if is_repeated else lines), start, end)
    if not any(cue.speaker for cue in cues):
        cues = _extract_speaker_prefixes(cues)
    if all(cue.text == cue.speaker for cue in cues):  # Our own output, made without a transcript.
        cues = [cue._replace(text="") for cue in cues]
    return [
        cue._replace(
            text=cue.text.replace(_WORD_JOINER, ""),
            speaker=cue.speaker and _parse_speaker(cue.speaker),
        )
        for cue in cues
    ]


def _parse_captions(text: str, path: StrPath) -> list[Any]:
    text = _SPACE_WITHIN_CUE.sub(_WORD_JOINER, text)
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    if not (body := text.lstrip()):
        return []
    skipped_line_count = text.count("\n", 0, len(text) - len(body))
    try:
        parsed = webvtt.from_string(body, format="vtt" if body.startswith("WEBVTT") else "srt")
    except webvtt.WebVTTError:
        cause = "starts with neither WEBVTT nor a cue"
        raise InputError(cause, path=path, line=1, hint=_CUE_HINT) from None
    # The library skips a block that it cannot parse, or reads it as text. Either loses words.
    for issue in parsed.parse_issues:
        if "-->" not in issue.lines[-1] or not re.search(r"\d[,.]\d{3}\s*$", issue.lines[-1]):
            line = skipped_line_count + issue.line
            raise InputError("not a cue", path=path, line=line, hint=_CUE_HINT)
    for caption in parsed.captions:
        if timing := _MALFORMED_TIMING.search(caption.text):
            line = text.count("\n", 0, max(text.find(timing[0]), 0)) + 1
            raise InputError("cannot read the cue's times", path=path, line=line, hint=_CUE_HINT)
    return list(parsed.captions)


def _build_caption(markup: str) -> Any:
    caption = webvtt.Caption()
    caption.raw_text = markup
    return caption


def _strip_markup(markup: str) -> str:
    return _build_caption(markup).text if "<" in markup or "&" in markup else markup


def _split_voices(markup: str, start: Seconds, end: Seconds) -> Iterator[Cue]:
    for part in filter(str.strip, _VOICE_START.split(markup)):
        speaker = _build_caption(part).voice if part.startswith("<v") else None
        text = _strip_markup(part)
        highlight = None
        if len(matches := list(_HIGHLIGHT.finditer(part))) == 1:
            offset = len(_strip_markup(part[: matches[0].start()]))
            highlight = slice(offset, offset + len(_strip_markup(matches[0][2])))
        pieces = _INLINE_TIMESTAMP.split(part)
        inline_times = (webvtt.Timestamp.from_string(piece) for piece in pieces[1::2])
        times = [start, *(time.in_milliseconds() / 1000 for time in inline_times), end]
        spans = map(TimedSpan, times[:-1], times[1:], map(_strip_markup, pieces[::2]), strict=True)
        yield Cue(start, end, text, speaker, highlight, list(spans) if len(pieces) > 1 else ())


def _extract_speaker_prefixes(cues: Sequence[Cue]) -> list[Cue]:
    """Move `Name: ` from the text to the speaker, where it is a label and not speech.

    It is a label if it is generic, if every cue has one, or if the first cue has one and the name
    is capitalized and recurs. A cue without a label continues the previous speaker.
    """
    prefixes = [_LABEL_PREFIX.match(cue.text) for cue in cues]
    if not any(prefixes) and _are_bare_labels(cues):
        return [cue._replace(speaker=cue.text) for cue in cues]
    counts = Counter(prefix[1] for prefix in prefixes if prefix)
    is_mostly_labeled = 2 * counts.total() > len(cues)

    def is_label(name: str) -> bool:
        if counts.total() == len(cues) or _GENERIC_LABEL.fullmatch(name):
            return True
        parts = name.split()
        is_name = len(parts) <= _MAX_NAME_WORD_COUNT and not any(p[0].islower() for p in parts)
        return bool(prefixes[0]) and is_name and (counts[name] > 1 or is_mostly_labeled)

    labeled_cues, speaker = [], None
    for cue, prefix in zip(cues, prefixes, strict=True):
        if prefix and is_label(prefix[1]):
            speaker, length = prefix[1], prefix.end()
            span = cue.highlight
            is_in_text = span is not None and span.start >= length
            highlight = (
                slice(span.start - length, span.stop - length) if span and is_in_text else None
            )
            cue = cue._replace(text=cue.text[length:], highlight=highlight)
        labeled_cues.append(cue._replace(speaker=speaker))
    return labeled_cues


def _are_bare_labels(cues: Sequence[Cue]) -> bool:
    """Return whether every cue is only a speaker's name, as `format_srt` writes without words."""
    counts = Counter(cue.text for cue in cues)
    generic_count = sum(bool(_GENERIC_LABEL.fullmatch(text)) for text in counts)
    is_short = all(len(text.split()) <= _MAX_NAME_WORD_COUNT for text in counts)
    return generic_count > 0 and is_short and len(counts) - generic_count <= 2


def _parse_speaker(label: str) -> str:
    """Invert `format_speaker_name`, and remove the brackets of WhisperX's labels."""
    if _GENERIC_LABEL.fullmatch(label):
        return label[1:-1] if label[0] == "[" else label.lower().replace(" ", "_")
    return label.replace(_WORD_JOINER, "")


def _format_timing(line: Line, decimal_mark: str) -> str:
    start_ms = round(line.start * 1000)
    end_ms = max(round(line.end * 1000), start_ms + 1)  # Players drop a cue of zero duration.
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}"
        f"{decimal_mark}{ms % 1000:03}"
        for ms in (start_ms, end_ms)
    )


def format_srt(lines: Sequence[Line]) -> str:
    """Return an SRT file with one cue per line, each prefixed with its speaker's name."""
    cues = []
    for number, line in enumerate(lines, 1):
        # SRT has no escapes. A word joiner keeps text from being read as a separator or markup.
        name = format_speaker_name(line.speaker).replace(":", ":" + _WORD_JOINER)
        text = f"{name}: {line.text}" if line.text else name
        text = re.sub(r"<(?=/?[A-Za-z])|\{(?=\\)|--(?=>)", rf"\g<0>{_WORD_JOINER}", text)
        cues.append(f"{number}\n{_format_timing(line, ',')}\n{text}\n\n")
    return "".join(cues)


def format_vtt(lines: Sequence[Line]) -> str:
    """Return a WebVTT file with one cue per line, each in its speaker's voice span."""
    cues = ["WEBVTT\n\n"]
    for line in sorted(lines, key=lambda line: line.start):  # The standard requires this order.
        name = _escape_vtt(format_speaker_name(line.speaker))
        cues.append(f"{_format_timing(line, '.')}\n<v {name}>{_escape_vtt(line.text) or name}\n\n")
    return "".join(cues)


def _escape_vtt(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
