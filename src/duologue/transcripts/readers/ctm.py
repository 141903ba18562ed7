"""CTM. It may hold many recordings; of an alternation, the first branch is read."""

from duologue.core.files import StrPath
from duologue.formats.ctm import CtmItem, iterate_words, read_ctm
from duologue.formats.word_escapes import unescape_word
from duologue.transcripts.readers.fields import convert_confidence
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


def read_file(path: StrPath) -> dict[str | None, Transcript]:
    recordings: dict[str, dict[str, list[CtmItem]]] = {}
    for (recording, channel), items in read_ctm(path).items():
        recordings.setdefault(recording, {})[channel] = items
    return {name: _convert_channels(channels) for name, channels in recordings.items()}


def _convert_channels(channels: dict[str, list[CtmItem]]) -> Transcript:
    """Number the channels in the order of their labels, such as `A`, `B` or `1`, `2`."""
    segments = []
    for index, label in enumerate(sorted(channels, key=lambda label: (len(label), label))):
        words = [
            AsrWord(
                unescape_word(word.word),
                word.start,
                word.start + word.duration,
                convert_confidence(word.confidence),
                word.speaker,
                index,
            )
            for word in iterate_words(channels[label])
        ]
        segments.append(AsrSegment(words))
    return Transcript(segments)
