"""Loading the texts to score from files, directories or objects in memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath, find_files, is_directory
from duologue.core.types import Word
from duologue.formats.ctm import CtmItem, iterate_words, parse_ctm
from duologue.formats.kaldi_directory import find_kaldi_directories, read_kaldi_directory
from duologue.formats.rttm import ChannelKey
from duologue.formats.stm import StmSegment, parse_stm
from duologue.formats.text_file import escape_field, read_text
from duologue.formats.trn import UtteranceLine, parse_kaldi_text, parse_trn
from duologue.formats.word_escapes import unescape_word
from duologue.scoring.messages import format_id_list
from duologue.scoring.system_output import (
    SYSTEM_OUTPUT_SUFFIXES,
    SystemOutput,
    convert_result,
    read_system_outputs,
)
from duologue.scoring.wer.format_detection import SUFFIXES, detect_format, is_path
from duologue.scoring.wer.normalization import NormalizationConfig, TextNormalizer

type TextFormat = Literal["trn", "kaldi", "lines", "stm", "ctm"]

TEXT_FORMATS = ("trn", "kaldi", "lines", "stm", "ctm")


class TranscribedRecording(Protocol):
    """The attributes of a `Call` that word scoring reads."""

    @property
    def recording(self) -> str: ...
    @property
    def words(self) -> Sequence[Word] | None: ...


type WordSource = StrPath | TranscribedRecording | Iterable[str] | Mapping[Any, str]


class Corpus(NamedTuple):
    """All texts of the reference or of the hypothesis.

    Attributes:
        name: The path, or `reference` or `hypothesis`, for messages.
        format: `lines` fills `lines`; `trn` and `kaldi` fill `utterances`; `ctm` fills `channels`;
            `stm`, `kaldi_directory` and `words` (one segment per word) fill `segments`.
        has_ids: The source states its recording IDs. Otherwise they are placeholders.
        has_speakers: The segments have speaker labels.
        has_literal_braces: The format has no alternations.
    """

    name: str
    format: str
    lines: Sequence[str] = ()
    utterances: Sequence[UtteranceLine] = ()
    segments: Sequence[StmSegment] = ()
    channels: Mapping[ChannelKey, list[CtmItem]] = {}
    has_ids: bool = True
    has_speakers: bool = False
    has_literal_braces: bool = False

    @property
    def is_timed(self) -> bool:
        return self.format not in ("trn", "kaldi", "lines")

    @property
    def is_word_level(self) -> bool:
        return self.format == "words"

    def create_normalizer(self, config: NormalizationConfig) -> TextNormalizer:
        """Return a normalizer for the markup of this corpus's format."""
        return TextNormalizer(config, self.format, literal_braces=self.has_literal_braces)

    def select_lines(self, line_numbers: Sequence[int]) -> Sequence[str]:
        """Return the lines with these increasing numbers, counted from 1."""
        if len(line_numbers) == len(self.lines):
            return self.lines
        return [self.lines[number - 1] for number in line_numbers]

    def convert_labeled_ctm(self) -> Corpus:
        """Return a CTM as `words` if every word has a speaker; otherwise return this corpus."""
        if self.format != "ctm":
            return self
        segments = []
        for (recording, channel), items in self.channels.items():
            for row in iterate_words(items):
                if row.speaker is None:
                    return self
                end = row.start + row.duration
                segments.append(
                    StmSegment(
                        recording, channel, row.speaker, row.start, end, unescape_word(row.word)
                    )
                )
        return Corpus(
            self.name,
            "words",
            segments=segments,
            has_speakers=bool(segments),
            has_literal_braces=True,
        )

    def sample_text(self) -> str:
        """Return up to 20,000 characters from the start of the texts."""
        texts = self.lines[:300]
        if not texts:
            texts = [text for _, text, _ in self.utterances[:300]]
            texts += [segment.text for segment in self.segments[:1000]]
            for items in islice(self.channels.values(), 1):
                texts += [row.word for row in iterate_words(items[:1000])]
        return " ".join(texts)[:20_000]


def load_corpora(
    reference: WordSource, hypothesis: WordSource, format: TextFormat | None
) -> tuple[Corpus, Corpus]:
    """Load both sides, as described in `score_words`.

    Raises:
        InputError: A file is unreadable or malformed.
        UsageError: `format` is unknown, or a side has an unsupported type.
    """
    if format is not None and format not in TEXT_FORMATS:
        hint = f"use {', '.join(TEXT_FORMATS)}"
        raise UsageError(t"{Option('format', format)} is unknown", hint=hint)
    references = _load_corpus(reference, hypothesis, "reference", format, None)
    hypotheses = _load_corpus(hypothesis, reference, "hypothesis", format, references.format)
    return _select_kaldi_view(references, hypotheses), _select_kaldi_view(hypotheses, references)


def _select_kaldi_view(corpus: Corpus, other: Corpus) -> Corpus:
    """Pair a Kaldi directory by utterance ID if `other` has only such IDs, else by recording."""
    if corpus.format != "kaldi_directory":
        return corpus
    ids = {utterance_id.casefold() for utterance_id, _, _ in corpus.utterances}
    if not other.is_timed and any(key.casefold() in ids for key, _, _ in other.utterances):
        return corpus._replace(format="kaldi", segments=())
    return corpus._replace(utterances=())


def _load_corpus(
    source: Any, other: object, name: str, format: str | None, reference_format: str | None
) -> Corpus:
    if is_path(source, other):
        path = os.fspath(source)
        if is_directory(path):
            return _load_directory(path, format)
        return _load_file(path, format, reference_format)
    if isinstance(source, str):
        _check_unrecognized_path(source, other)
        return Corpus(name, "lines", [source], has_ids=False)
    if hasattr(source, "recording"):
        return _convert_outputs([convert_result(source)], name)
    texts: list[Any] = (
        list(source.values() if isinstance(source, Mapping) else source)
        if isinstance(source, Iterable)
        else [None]
    )
    if not all(issubclass(text_type, str) for text_type in set(map(type, texts))):
        hint = "give a string, a list or dict of strings, or a path"
        raise UsageError(f"the {name} is not text", hint=hint)
    if isinstance(source, Mapping):
        utterances = [(str(key), text, k) for k, (key, text) in enumerate(source.items(), 1)]
        return Corpus(name, "kaldi", utterances=utterances)
    return Corpus(name, "lines", texts, has_ids=False)


def _check_unrecognized_path(text: str, other: object) -> None:
    """Warn if a string that is scored as text was probably meant as a path."""
    if " " in text or text == other or not os.path.lexists(text):
        return
    if not isinstance(other, str) or os.path.lexists(other):
        cause = f"{text!r} is scored as text, though a file has that name"
        warn(cause, code="text_names_file", hint=f"for the file, pass Path({text!r})")


def _load_file(path: str, format: str | None, reference_format: str | None) -> Corpus:
    if format is None and path.lower().endswith(SYSTEM_OUTPUT_SUFFIXES):
        return _convert_outputs(read_system_outputs(path, Path(path).stem), path)
    if path.lower().endswith(".rttm"):
        raise InputError(
            "RTTM contains turns, not words", path=path, hint="use `duologue score turns`"
        )
    text = read_text(path)
    match format := format or detect_format(path, text, reference_format):
        case "trn":
            return Corpus(path, format, utterances=parse_trn(text, path))
        case "kaldi":
            return Corpus(path, format, utterances=parse_kaldi_text(text))
        case "stm":
            return Corpus(path, format, segments=parse_stm(text, path).segments, has_speakers=True)
        case "ctm":
            return Corpus(path, format, channels=parse_ctm(text, path))
    return Corpus(path, format, text.removesuffix("\n").split("\n") if text else [], has_ids=False)


def _convert_outputs(outputs: Sequence[SystemOutput], name: str) -> Corpus:
    segments = []
    for output in outputs:
        if (words := output.list_words()) is None:
            hint = t"diarize with {Option('transcript')} or {Option('transcribe')}"
            raise InputError("has no words", path=name, hint=hint)
        segments += [
            StmSegment(output.recording, "", escape_field(w.speaker or ""), w.start, w.end, w.word)
            for w in words or [Word(0.0, 0.0, "")]
        ]
    return Corpus(
        name,
        "words",
        segments=segments,
        has_ids=all(output.has_id for output in outputs),
        has_speakers=all(output.has_speakers for output in outputs),
        has_literal_braces=True,
    )


def _load_kaldi_directory(directory: Path) -> Corpus:
    utterances, segments = read_kaldi_directory(directory)
    if not any(text for _, text, _ in utterances):
        hint = t"diarize with {Option('transcript')} or {Option('transcribe')}"
        raise InputError("has no words", path=directory / "text", hint=hint)
    return Corpus(
        str(directory / "text"),
        "kaldi_directory" if segments else "kaldi",
        utterances=utterances,
        segments=segments,
        has_speakers=any(segment.speaker for segment in segments),
        has_literal_braces=True,
    )


def _load_directory(directory: str, format: str | None) -> Corpus:
    """Merge the files of one format. A file with no recording ID is named by its relative path."""
    all_paths = find_files(directory, SUFFIXES)
    # A Kaldi directory may also contain `stm` or `words.txt`; these are not its transcript.
    if not all_paths or Path(directory, "text").is_file():
        parts = {path: _load_kaldi_directory(path) for path in find_kaldi_directories(directory)}
        if not parts:
            cause = f"contains no {', '.join(SUFFIXES)} file and no Kaldi `text`"
            raise InputError(cause, path=directory, hint="check the path")
        return _merge_corpora(parts, directory)
    suffix = min((path.suffix.lower() for path in all_paths), key=SUFFIXES.index)
    paths = [path for path in all_paths if path.suffix.lower() == suffix]
    stems = {path.with_suffix("") for path in paths}
    if skipped := [path.name for path in all_paths if path.with_suffix("") not in stems]:
        cause = f"only {suffix} files are read, not {format_id_list(skipped)}"
        warn(cause, code="skipped_file", path=directory)
    parts = {}
    for path in paths:
        recording = escape_field(path.relative_to(directory).with_suffix("").as_posix())
        if suffix in SYSTEM_OUTPUT_SUFFIXES:
            parts[path] = _convert_outputs(read_system_outputs(path, recording), str(path))
        elif suffix == ".txt" and format in (None, "lines"):
            parts[path] = Corpus(directory, "kaldi", utterances=[(recording, read_text(path), 1)])
        else:
            parts[path] = _load_file(str(path), format, None)
    return _merge_corpora(parts, directory)


def _merge_corpora(parts: dict[Path, Corpus], directory: str) -> Corpus:
    first_paths: dict[str, Path] = {}
    for path, part in parts.items():
        channels = {*part.channels, *((s.recording, s.channel) for s in part.segments)}
        for key in sorted({key for key, _, _ in part.utterances} | set(map(" ".join, channels))):
            if first_paths.setdefault(key, path) != path:
                cause = f"{key.strip()} is also in {first_paths[key]}"
                raise InputError(cause, path=path, hint="give it once")
    corpora = parts.values()
    return Corpus(
        directory,
        min(part.format for part in corpora),
        utterances=[utterance for part in corpora for utterance in part.utterances],
        segments=[segment for part in corpora for segment in part.segments],
        channels={key: items for part in corpora for key, items in part.channels.items()},
        has_ids=len(parts) > 1 or all(part.has_ids for part in corpora),
        has_speakers=all(part.has_speakers for part in corpora),
        has_literal_braces=all(part.has_literal_braces for part in corpora),
    )
