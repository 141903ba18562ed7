"""Writing a recording with its redactions silenced, in its own format where that is possible."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import soundfile
from numpy.typing import NDArray

from duologue.audio import Recording, Source, open_audio
from duologue.audio.encoder import FORMATS, convert_to_int16, encode_audio
from duologue.audio.silencing import silence_blocks
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath, write_atomically
from duologue.core.output_paths import is_recording, validate_output_path
from duologue.core.result import CallResult

# libsndfile's name of each container that it writes without loss.
_CONTAINERS = {
    ".wav": "WAV",
    ".flac": "FLAC",
    ".aif": "AIFF",
    ".aiff": "AIFF",
    ".au": "AU",
    ".caf": "CAF",
    ".sph": "NIST",
    ".w64": "W64",
}
# A-law is absent because it has no code for zero. It is written as 16-bit PCM.
_EXACT_SUBTYPES = {"PCM_U8", "PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"}
_LOSSY_SUFFIXES = (".mp3", ".opus")
_MAX_FLAC_CHANNELS = 8
_MAX_WAV_BYTES = 2**32 - 2**20
_BLOCK_LENGTH = 1 << 17


class _SourceFormat(NamedTuple):
    """A file that libsndfile decodes exactly."""

    path: Path
    subtype: str


def validate_audio_path(path: StrPath, inputs: Iterable[object], *, force: bool = False) -> None:
    """Check that redacted audio may be written to `path`.

    Raises:
        UsageError: The suffix is not that of a writable format.
        InputError: `path` is one of `inputs` or, without `force`, is a recording or read-only.
    """
    if Path(path).suffix.lower() not in _CONTAINERS | FORMATS:
        hint = f"end it in {', '.join(_CONTAINERS | FORMATS)}"
        raise UsageError("not a known audio format", path=path, hint=hint)
    validate_output_path(path, inputs=inputs, force=force)


def has_audio_suffix(path: StrPath) -> bool:
    """Return whether `path` is named as an audio file, and not as a directory."""
    return Path(path).suffix.lower() in _CONTAINERS | FORMATS or is_recording(path)


def write_redacted_audio(
    source: Source, call: CallResult, path: StrPath, *, force: bool = False
) -> None:
    """Write `source` atomically, with `call.redactions` as digital silence and without tags.

    Args:
        source: The audio of `call`.
        call: A result made with the option `redact`.
        path: The output file; its suffix selects the format.
        force: Replace a read-only file, or a recording other than `source`.

    Raises:
        UsageError: `call` was not redacted, or the suffix is unknown.
        InputError: `call` describes other audio, or `path` must not be replaced.
    """
    options = call.provenance.get("options", {})
    if not options.get("redact"):
        raise UsageError(
            "the call has not been redacted", hint=t"diarize it with {Option('redact')}"
        )
    audio = open_audio(source, raw=options.get("raw"))
    if call.provenance.get("inputs", {}).get("audio") != audio.digest():
        raise InputError(
            f"is not the audio of the call {call.recording}",
            path=audio.name,
            hint="give the recording that was diarized",
        )
    validate_audio_path(path, audio.paths, force=force)
    with write_atomically(path, force=force) as file:
        _encode_redacted_audio(file, Path(path).suffix.lower(), audio, call)


@dataclass(frozen=True)
class RedactedAudioExporter:
    """Adds the redacted audio to the outputs of a batch."""

    def export(self, call: CallResult, audio: Recording, directory: Path) -> dict[str, Path]:
        """Write the audio to `directory`, and return its path by suffix."""
        suffix = Path(audio.name).suffix.lower()
        if suffix not in (*_CONTAINERS, *_LOSSY_SUFFIXES) or len(audio.paths) > 1:
            suffix = ".flac" if audio.channels <= _MAX_FLAC_CHANNELS else ".wav"
        path = directory / f"redacted{suffix}"
        write_redacted_audio(audio, call, path)
        return {suffix: path}


def _encode_redacted_audio(file: BinaryIO, suffix: str, audio: Recording, call: CallResult) -> None:
    rate, channels = audio.rate, audio.channels
    if suffix not in _CONTAINERS:
        blocks = silence_blocks(audio.blocks(rate), call.redactions, rate)
        encode_audio(file, suffix, blocks, rate, channels)
        return
    container, subtype = _CONTAINERS[suffix], "PCM_16"
    source_blocks: Iterable[NDArray] = map(convert_to_int16, audio.blocks(rate))
    source = _find_exact_source(audio, call)
    if source and soundfile.check_format(container, source.subtype):
        subtype = source.subtype
        if subtype != "PCM_16":  # Float32 holds 16-bit samples exactly, and decodes faster.
            source_blocks = _read_exact_blocks(source)
    sample_bytes = {"PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}.get(subtype, 2)
    if container == "WAV" and call.duration * rate * channels * sample_bytes > _MAX_WAV_BYTES:
        container = "RF64"
    level = 0.0 if container == "FLAC" else None  # 40% faster than the default, and 1% larger.
    try:
        with soundfile.SoundFile(
            file, "w", rate, channels, subtype, format=container, compression_level=level
        ) as output:
            for block in silence_blocks(source_blocks, call.redactions, rate):
                output.write(block)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"cannot be rewritten as {container} ({error.error_string})",
            path=audio.name,
            hint="check the free space, or write a .wav file",
        ) from None


def _find_exact_source(audio: Recording, call: CallResult) -> _SourceFormat | None:
    """Return the file of `audio` if libsndfile reads the same timeline from it, without loss."""
    if len(audio.paths) != 1 or any(item.code == "truncated_audio" for item in call.warnings):
        return None
    try:
        info = soundfile.info(audio.paths[0])
    except soundfile.LibsndfileError:
        return None
    is_same = (info.samplerate, info.channels) == (audio.rate, audio.channels)
    if is_same and info.subtype in _EXACT_SUBTYPES and abs(info.duration - call.duration) <= 0.001:
        return _SourceFormat(audio.paths[0], info.subtype)
    return None


def _read_exact_blocks(source: _SourceFormat) -> Iterator[NDArray]:
    dtype = "float64" if source.subtype in ("FLOAT", "DOUBLE") else "int32"
    return soundfile.blocks(source.path, _BLOCK_LENGTH, dtype=dtype, always_2d=True)
