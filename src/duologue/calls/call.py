"""`Call`: a diarized call, with its metrics and output formats."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Self

from duologue.calls.analyzed_call import AnalyzedCall
from duologue.calls.writers import render_files
from duologue.core.errors import UsageError
from duologue.core.files import StrPath, write_text
from duologue.core.output_paths import validate_output_path
from duologue.core.result import CallResult
from duologue.formats.catalog import SUFFIXES, parse_formats, split_extension
from duologue.formats.result_json import read_result


@dataclass(frozen=True, repr=False)
class Call(AnalyzedCall):
    """The result of `duologue.diarize`. See `CallResult` for its fields."""

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read a result JSON, raising `InputError` if it is invalid."""
        return cls.from_result(read_result(path))

    @classmethod
    def from_result(cls, result: CallResult) -> Self:
        """Return a `Call` with the fields of `result`."""
        return cls(**{name: getattr(result, name) for name in CallResult.__dataclass_fields__})

    def __repr__(self) -> str:
        speakers = ", ".join(speaker.id for speaker in self.speakers) or "nobody"
        return f"<Call {self.recording}: {self.duration} s, {len(self.turns)} turns of {speakers}>"

    def _repr_html_(self) -> str:
        """Return the call's timeline and player, for a notebook."""
        return import_module("duologue.view.notebook").render_notebook_html(self)  # A higher layer.

    def render_files(self, format: str) -> dict[str, str]:
        """Return the text of each file of `format`, by the suffix that follows the call's name."""
        (name,) = parse_formats([format])
        return dict(zip(SUFFIXES[name], render_files(self, name), strict=True))

    def render(self, format: str = "timeline") -> str:
        """Return the call as text.

        Raises:
            UsageError: `format` is unknown, has several files, or needs words that the call lacks.
        """
        text, *other_texts = self.render_files(format).values()
        if other_texts:
            raise UsageError(
                f"the format {format} is several files", hint="write it to an output directory"
            )
        return text

    def write(self, path: StrPath, format: str | None = None, *, force: bool = False) -> None:
        """Write the call atomically.

        Args:
            path: The output file. For a format of several files, their common name.
            format: The format; by default the one that the extension of `path` selects.
            force: Replace a read-only file, or a recording other than the call's own.

        Raises:
            UsageError: The format is unknown, or needs words that the call lacks.
            DuologueError: `path` must not be replaced, or cannot be written.
        """
        path = Path(path)
        stem, format_name = (path.name, format) if format else split_extension(path.name)
        files = self.render_files(format_name)
        paths = [path] if len(files) == 1 else [path.parent / (stem + suffix) for suffix in files]
        for output_path in paths:
            inputs = self.audio.locations if self.audio else ()
            validate_output_path(output_path, inputs=inputs, force=force)
        for output_path, text in zip(paths, files.values(), strict=True):
            write_text(output_path, text, force=True)
