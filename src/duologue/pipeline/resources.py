"""Loading the files that a `Diarizer` uses for every call."""

import os
from dataclasses import dataclass, field

from duologue import pipeline, redaction
from duologue.calls.cues import Cue, read_cues
from duologue.core.file_cache import FileCache
from duologue.core.files import StrPath, compute_file_digest, get_stat_signature
from duologue.diarization.methods import LoadedModel, load_model
from duologue.enrollment.identification import SpeakerGallery, load_gallery
from duologue.pipeline.options import Options
from duologue.redaction.kinds import parse_kinds

# A dataclass evaluates its annotations; this alias defers the import.
type _Recognizer = pipeline.WhisperRecognizer
type _Redactor = redaction.Redactor


@dataclass(frozen=True)
class ResourceCache:
    """Loaded files. The caches are separate so that per-call sidecars never evict a model."""

    models: FileCache = field(default_factory=FileCache)
    recognizers: FileCache = field(default_factory=lambda: FileCache(max_entries=1))
    sidecars: FileCache = field(default_factory=FileCache)

    def load_model(self, method: str | None = None, path: StrPath | None = None) -> LoadedModel:
        """Return `load_model(method, path)`, loading it again only if the file has changed."""
        key = ("model", method, _get_file_key(path))
        return self.models.load(key, lambda: load_model(method, path))


@dataclass(frozen=True)
class Resources:
    """The files that `options` name, loaded. A field is None if the options do not need it.

    Attributes:
        digests: The SHA-256 of the voices, cues and patterns files, by option name.
    """

    options: Options
    model: LoadedModel | None
    gallery: SpeakerGallery | None
    recognizer: _Recognizer | None
    digests: dict[str, str | None]
    cues: list[Cue]
    redactor: _Redactor | None = None


def load_resources(
    options: Options, cache: ResourceCache, base: Resources | None = None
) -> Resources:
    """Load what `options` need, taking from `base` whatever it loaded for the same options."""

    def is_unchanged(*names: str) -> bool:
        return base is not None and all(
            getattr(base.options, name) == getattr(options, name) for name in names
        )

    model = gallery = recognizer = redactor = None
    if base and base.model and options.turns is None and is_unchanged("method", "model"):
        model = base.model
    elif options.turns is None:
        model = cache.load_model(options.method, options.model)

    if base and model is base.model and is_unchanged("voices"):
        gallery = base.gallery
    elif model and (voices := options.voices):
        key = ("gallery", model.digest, _get_file_key(voices))
        gallery = cache.models.load(key, lambda: load_gallery(voices, model))

    if base and base.recognizer and options.uses_recognizer and is_unchanged("whisper"):
        recognizer = base.recognizer
    elif options.uses_recognizer:
        name = options.whisper_model
        key = ("whisper", name, get_stat_signature(os.path.join(name, "model.bin")))  # noqa: PTH118
        recognizer = cache.recognizers.load(key, lambda: pipeline.WhisperRecognizer.load(name))
    if recognizer:
        recognizer.validate_language(options.language)

    if base and is_unchanged("redact", "redact_kinds", "redact_patterns", "language"):
        redactor = base.redactor
    elif options.redact:
        path = options.redact_patterns
        patterns = None if path is None else cache.models.read(redaction.read_user_patterns, path)
        redactor = redaction.Redactor(parse_kinds(options.redact_kinds), patterns, options.language)

    if base and is_unchanged("cues"):
        cues = base.cues
    else:
        cues = cache.models.read(read_cues, options.cues) if options.cues else []

    digests = {}
    for name in ("voices", "cues", "redact_patterns"):
        if path := getattr(options, name):
            if base and is_unchanged(name):
                digests[name] = base.digests[name]
            else:
                digests[name] = cache.models.read(compute_file_digest, path)
    return Resources(options, model, gallery, recognizer, digests, cues, redactor)


def _get_file_key(path: StrPath | None) -> object:
    """Return a cache key that changes with the file. A pipe's key never matches again."""
    return path and (os.fspath(path), get_stat_signature(path) or object())
