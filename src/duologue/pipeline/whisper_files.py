"""Locating, downloading and converting the files of a Whisper model."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from duologue.core.errors import Option, UsageError

# Without tokenizer.json, faster-whisper would download one, possibly of another model.
_REQUIRED_FILES = ("model.bin", "tokenizer.json")
_COPIED_FILES = ["tokenizer.json", "preprocessor_config.json"]


def find_model_directory(model: str) -> Path:
    """Return a directory that holds `model` in the CTranslate2 format.

    The network is used only if the model is not cached.

    Args:
        model: A directory, a size such as `small`, or a Hugging Face id. A repository in the
            Transformers format is converted once, into the Hugging Face cache.

    Raises:
        UsageError: The model cannot be found, downloaded or converted.
    """
    if Path(model).is_dir():
        if not _is_converted(Path(model)):
            raise UsageError(
                t"{Option('whisper', model)} lacks model.bin or tokenizer.json",
                hint=f"convert it with ct2-transformers-converter --model {model} "
                f"--output_dir DIR --copy_files {' '.join(_COPIED_FILES)}",
            )
        return Path(model)

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from faster_whisper import download_model

    for local_files_only in (True, False):
        try:
            snapshot = Path(download_model(model, local_files_only=local_files_only))
        except Exception as error:  # The hub client's exception types vary between versions.
            cause = _summarize_error(error)
            continue
        for directory in (snapshot, _get_conversion_directory(snapshot)):
            if _is_converted(directory):
                return directory
        if not local_files_only:
            return _convert_model(model, _get_conversion_directory(snapshot))
    raise UsageError(
        t"{Option('whisper', model)} is not a directory, is not cached, and cannot be downloaded "
        t"({cause})",
        hint="give a size such as small, a Hugging Face id, or a model's directory",
    )


def _is_converted(directory: Path) -> bool:
    return all((directory / name).is_file() for name in _REQUIRED_FILES)


def _get_conversion_directory(snapshot: Path) -> Path:
    """Return the cache directory for a hub snapshot, whose name is the repository's commit."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "duologue", "whisper", snapshot.name)


def _convert_model(model: str, directory: Path) -> Path:
    if not (find_spec("transformers") and find_spec("torch")):
        raise UsageError(
            t"{Option('whisper', model)} is not in the CTranslate2 format, and converting it "
            t"needs Transformers and PyTorch",
            hint="run `pip install transformers torch`, or give a size such as small",
        )
    from ctranslate2.converters import TransformersConverter

    from duologue.core.locking import lock_file

    with lock_file(directory.with_suffix(".lock")):
        if _is_converted(directory):  # Another worker converted it meanwhile.
            return directory
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            output_directory = Path(temporary_directory, "model")
            try:
                converter = TransformersConverter(model, copy_files=_COPIED_FILES)
                converter.convert(str(output_directory), quantization="int8")
            except Exception as error:  # Transformers has no common exception type.
                raise UsageError(
                    t"{Option('whisper', model)} cannot be converted ({_summarize_error(error)})",
                    hint="give the id of a Whisper model",
                ) from None
            output_directory.rename(directory)
    return directory


def _summarize_error(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:160]
