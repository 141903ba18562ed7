"""Whether a string is text or a path, and the format of a text file."""

import os
from pathlib import PurePath

from duologue.formats.text_file import enumerate_lines
from duologue.formats.trn import COMMENT_PREFIXES, split_id

# In a directory with several of these, only files with the first are read.
SUFFIXES = (".stm", ".json", ".trn", ".ctm", ".txt", ".srt", ".vtt", ".seglst", ".jsonl")
SAMPLE_CHARACTERS = 100_000
SAMPLE_LINES = 50


def _is_spelled_as_path(source: object) -> bool:
    if not isinstance(source, str):
        return hasattr(source, "__fspath__")
    if source.lower().endswith((*SUFFIXES, ".rttm")):
        return "\n" not in source
    if "/" not in source and os.sep not in source:
        return False
    name = source.replace(os.sep, "/")
    return "\n" not in name and (
        name.startswith(("./", "../"))
        or (PurePath(source).is_absolute() and name[1:2] not in ("", " "))
        or (name.endswith(("/", "/text")) and " " not in name)
    )


def is_path(source: object, other: object) -> bool:
    """Return whether `source` names a file or directory. The file system is not consulted.

    A string is spelled as a path if it has a transcript's suffix, starts with `/`, `./` or `../`,
    or ends with `/` or `/text`. It is a path if it is spelled as one or `other`, the other side,
    is; but if it contains a space, it is text unless it is spelled as one and `other` is no text.
    """
    if not isinstance(source, str) or hasattr(source, "__fspath__"):
        return hasattr(source, "__fspath__")
    if " " in source:
        return _is_spelled_as_path(source) and (
            not isinstance(other, str) or _is_spelled_as_path(other)
        )
    if _is_spelled_as_path(source):
        return True
    return source.split() == [source] and _is_spelled_as_path(other)


def detect_format(path: str, text: str, reference_format: str | None) -> str:
    """Return `trn`, `kaldi`, `lines`, `stm` or `ctm`, from the file's name or first lines.

    Args:
        path: The file's path.
        text: Its content.
        reference_format: If the file is a hypothesis, the format of its reference.
    """
    name_parts = PurePath(path).name.lower().split(".")
    if name_parts == ["text"]:
        return "kaldi"
    if formats := [part for part in name_parts if part in ("trn", "stm", "ctm")]:
        return formats[-1]  # also as in ref.stm.filt
    if reference_format == "lines":
        return reference_format
    numbered_lines = enumerate_lines(text[:SAMPLE_CHARACTERS], COMMENT_PREFIXES)
    lines = [line for _, line in numbered_lines][:SAMPLE_LINES]
    rows = [line.split(None, 5) for line in lines]

    def has_times_at(index: int) -> bool:
        fields = (f for row in rows for f in (row[index : index + 2] if len(row) > 4 else [""]))
        return all(field == "*" or field.replace(".", "", 1).isdecimal() for field in fields)

    def has_trailing_ids() -> bool:
        is_truncated = len(text) > SAMPLE_CHARACTERS
        complete_lines = [text.rstrip().rpartition("\n")[2]] if is_truncated else lines
        return 2 * sum(bool(split_id(line)) for line in complete_lines) > len(complete_lines)

    if not lines:
        return "ctm" if reference_format == "stm" else reference_format or "lines"
    if reference_format != "kaldi" and has_trailing_ids():
        return "trn"
    if reference_format not in ("trn", "kaldi") and (has_times_at(2) or has_times_at(3)):
        return "stm" if has_times_at(3) else "ctm"
    first_words = [row[0] for row in rows]
    if reference_format == "kaldi" or (
        all("_" in word or any(map(str.isdecimal, word)) for word in first_words)
        and not any(len(word) < 5 and word[0].isdecimal() for word in first_words)  # 2020, 1st
    ):
        return "kaldi"
    return "lines"
