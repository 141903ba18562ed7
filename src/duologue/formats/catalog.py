"""The output formats and the suffixes of their files."""

from collections.abc import Iterable

from duologue.core.errors import UsageError

KALDI_FILES = ("wav.scp", "segments", "utt2spk", "spk2utt", "text")

# Each suffix follows the recording's name, so Kaldi's files go in the directory NAME.kaldi.
SUFFIXES = {
    "rttm": (".rttm",),
    "json": (".json",),
    "timeline": (".timeline.txt",),
    "csv": (".csv",),
    "txt": (".txt",),
    "srt": (".srt",),
    "vtt": (".vtt",),
    "stm": (".stm",),
    "ctm": (".ctm",),
    "textgrid": (".TextGrid",),
    "audacity": (".labels.txt",),
    "kaldi": tuple(f".kaldi/{name}" for name in KALDI_FILES),
    "lhotse": (".recordings.jsonl", ".supervisions.jsonl"),
}
DEFAULT_FORMATS = ("rttm", "json")
WORD_FORMATS = ("txt", "ctm")
ALIASES = {"webvtt": "vtt", "text": "txt", "dialogue": "txt", "labels": "audacity"}


def parse_formats(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the distinct canonical names in a list or in text such as `rttm,json`.

    Raises:
        UsageError: A name is not a format.
    """
    names = names.split(",") if isinstance(names, str) else names
    normalized_names = (name.strip().lower().removeprefix(".") for name in names)
    canonical_names = dict.fromkeys(ALIASES.get(name, name) for name in normalized_names)
    for name in canonical_names:
        if name not in SUFFIXES:
            hint = f"use {', '.join(SUFFIXES)}"
            raise UsageError(f"there is no format {name!r}", option="format", hint=hint)
    return tuple(canonical_names)


def split_extension(file_name: str) -> tuple[str, str]:
    """Return the stem of `file_name` and the format that its extension selects.

    Raises:
        UsageError: No format has the extension.
    """
    format_by_extension = {
        suffix.split("/")[0].lower(): name
        for name, suffixes in SUFFIXES.items()
        for suffix in suffixes
    }
    for extension in sorted(format_by_extension, key=len, reverse=True):
        if file_name.lower().endswith(extension):
            return file_name[: -len(extension)], format_by_extension[extension]
    hint = f"use {', '.join(format_by_extension)}"
    raise UsageError("no format has this extension", path=file_name, hint=hint)
