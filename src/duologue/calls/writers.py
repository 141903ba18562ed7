"""The writer of each output format."""

from collections.abc import Callable
from operator import attrgetter

from duologue.calls.analyzed_call import AnalyzedCall
from duologue.calls.phrases import build_phrase_lines
from duologue.core.errors import Option, UsageError
from duologue.core.result import AudioInfo
from duologue.core.text import Line, replace_control_characters
from duologue.formats.catalog import WORD_FORMATS
from duologue.formats.corpora import format_kaldi, format_lhotse
from duologue.formats.ctm import format_ctm
from duologue.formats.delimited import format_csv
from duologue.formats.labels import format_audacity, format_textgrid
from duologue.formats.plain_text import format_dialogue, format_timeline
from duologue.formats.result_json import format_result
from duologue.formats.rttm import format_rttm
from duologue.formats.stm import StmSegment, format_stm
from duologue.formats.subtitles import format_srt, format_vtt


def render_files(call: AnalyzedCall, format_name: str) -> list[str]:
    """Return the text of each file of a format, in the order of its suffixes.

    Raises:
        UsageError: The format needs words, and `call` has none.
    """
    if format_name in WORD_FORMATS and call.words is None:
        raise build_missing_words_error(format_name)
    texts = _WRITERS[format_name](call)
    return [texts] if isinstance(texts, str) else texts


def build_missing_words_error(format_name: str) -> UsageError:
    """Return the error for a format that needs a transcript."""
    return UsageError(
        f"the format {format_name} needs words",
        option="format",
        hint=t"add {Option('transcript')} or {Option('transcribe')}",
    )


def _get_audio_with_location(call: AnalyzedCall) -> AudioInfo:
    """A call from an array or a JSON refers to RECORDING.wav, which the user must supply."""
    audio = call.audio or AudioInfo(8000, 1)
    return audio._replace(locations=audio.locations or (f"{call.recording}.wav",))


def _build_subtitle_lines(call: AnalyzedCall) -> list[Line]:
    """Apply the broadcast convention: two lines of 42 characters, shown for at most 7 s."""
    return build_phrase_lines(call, max_pause_seconds=1.5, max_seconds=7.0, max_characters=84)


def _render_stm(call: AnalyzedCall) -> str:
    lines = sorted(build_phrase_lines(call, max_pause_seconds=1.0), key=attrgetter("start"))
    return format_stm(
        StmSegment(call.recording, "1", line.speaker, line.start, line.end, line.text)
        for line in lines
    )


def _render_ctm(call: AnalyzedCall) -> str:
    words = sorted(call.words or (), key=attrgetter("start"))
    for index, word in enumerate(words):
        if not word.word.isprintable():
            words[index] = word._replace(word=replace_control_characters(word.word))
    return format_ctm(call.recording, words)


def _render_csv(call: AnalyzedCall) -> str:
    roles = {speaker.id: speaker.role for speaker in call.speakers}
    rows = (
        (call.recording, t.start, t.end, t.speaker, roles[t.speaker], t.confidence, line.text)
        for t, line in zip(call.turns, call.lines, strict=True)
    )
    return format_csv(("recording", "start", "end", "speaker", "role", "confidence", "text"), rows)


_WRITERS: dict[str, Callable[[AnalyzedCall], str | list[str]]] = {
    "rttm": lambda call: format_rttm(call.recording, call.turns),
    "json": lambda call: format_result(call, call.metrics),
    "timeline": lambda call: format_timeline(call, call.lines, call.metrics),
    "csv": _render_csv,
    "txt": lambda call: format_dialogue(build_phrase_lines(call)),
    "srt": lambda call: format_srt(_build_subtitle_lines(call)),
    "vtt": lambda call: format_vtt(_build_subtitle_lines(call)),
    "stm": _render_stm,
    "ctm": _render_ctm,
    "textgrid": lambda call: format_textgrid(call.lines, call.duration),
    "audacity": lambda call: format_audacity(call.lines),
    "kaldi": lambda call: format_kaldi(call, _get_audio_with_location(call), call.lines),
    "lhotse": lambda call: format_lhotse(call, _get_audio_with_location(call), call.lines),
}
