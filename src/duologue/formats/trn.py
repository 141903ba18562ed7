"""One utterance per line, with its ID: NIST's `words (id)` and Kaldi's `id words`."""

from collections.abc import Iterable

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import enumerate_lines

type UtteranceLine = tuple[str, str, int]  # utterance ID, text, line number

COMMENT_PREFIXES = (";;", "**")


def split_id(line: str) -> tuple[str, str] | None:
    """Return the text and the ID of a stripped trn line, or None if it has no ID."""
    text, parenthesis, rest = line.rpartition("(")
    return (text, rest[:-1]) if parenthesis and rest.endswith(")") and rest[:-1].strip() else None


def parse_trn(content: str, path: StrPath) -> list[UtteranceLine]:
    """Return the utterances of a trn file.

    Raises:
        InputError: A line has no ID; `path` names the file in the message.
    """
    utterances = []
    for line_number, line in enumerate_lines(content, COMMENT_PREFIXES):
        if not (parts := split_id(line)):
            raise InputError(
                "no utterance id",
                path=path,
                line=line_number,
                hint="end the line with one, such as (abc-01)",
            )
        text, utterance_id = parts
        utterances.append((utterance_id.strip(), text, line_number))
    return utterances


def parse_kaldi_text(content: str) -> list[UtteranceLine]:
    """Return the utterances of a Kaldi `text` file."""
    rows = ((line.split(None, 1), line_number) for line_number, line in enumerate_lines(content))
    return [(fields[0], "".join(fields[1:]), line_number) for fields, line_number in rows]


def format_trn(utterances: Iterable[tuple[str, str]]) -> str:
    """Return one trn line per (utterance ID, text). The texts may have markup, which is kept."""
    lines = (" ".join([*text.split(), f"({utterance_id})\n"]) for utterance_id, text in utterances)
    return "".join("\\" * line.startswith(COMMENT_PREFIXES) + line for line in lines)


def get_speaker_id(utterance_id: str) -> str:
    """Return the ID up to its first `-`, else up to its first `_`, else all of it."""
    return utterance_id.partition("-" if "-" in utterance_id else "_")[0]
