"""Loading a model and running the diarization method that it belongs to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, overload

from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import Diarization
from duologue.diarization.model_file import get_shipped_model_path, read_model
from duologue.diarization.protocol import DiarizationMethod, SpeakerIdentifier
from duologue.features.mel import Floats

if TYPE_CHECKING:
    from duologue.diarization.ivector import IvectorModel
    from duologue.diarization.neural.model import NeuralModel

DEFAULT_METHOD = "bayes"

# Imported on use: one method needs ONNX Runtime, the other Numba and SciPy.
_METHOD_CLASSES = {
    "bayes": "duologue.diarization.neural.method:NeuralMethod",
    "ivector": "duologue.diarization.ivector.method:IvectorMethod",
}


@dataclass(frozen=True, eq=False)
class LoadedModel[Weights = Any]:
    """A model file, ready for inference from any number of threads.

    Attributes:
        method: The method's name, `bayes` or `ivector`.
        digest: The SHA-256 of the file.
        weights: The trained parameters, a `NeuralModel` or an `IvectorModel`.
        implementation: The algorithm that uses `weights`.
    """

    method: str
    digest: str
    weights: Weights
    implementation: DiarizationMethod[Weights]


@overload
def load_model(
    method: Literal["bayes"], model: StrPath | None = None
) -> LoadedModel[NeuralModel]: ...
@overload
def load_model(
    method: Literal["ivector"], model: StrPath | None = None
) -> LoadedModel[IvectorModel]: ...
@overload
def load_model(method: str | None = None, model: StrPath | None = None) -> LoadedModel: ...
def load_model(method: str | None = None, model: StrPath | None = None) -> LoadedModel:
    """Read a model file.

    Args:
        method: `bayes` or `ivector`; by default the method of `model`, or else `bayes`.
        model: The file's path; by default the shipped model of `method`.

    Raises:
        InputError: The file is unreadable, damaged or for an unknown method.
        UsageError: The file is for another method than `method`.
    """
    path = Path(model) if model else get_shipped_model_path(method or DEFAULT_METHOD)
    file = read_model(path)
    if file.method not in _METHOD_CLASSES:
        raise InputError(
            f"a model for the unknown method {file.method!r}", path=path, hint="upgrade duologue"
        )
    if method not in (None, file.method):
        raise UsageError(
            t"a model for {Option('method', file.method)}",
            path=path,
            hint=t"leave out {Option('method')}",
        )
    implementation: DiarizationMethod[Any] = resolve_name(_METHOD_CLASSES[file.method])()
    try:
        weights = implementation.load_weights(file.arrays)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            "damaged model", path=path, hint="copy it again, or train a new one"
        ) from error
    return LoadedModel(file.method, file.digest, weights, implementation)


def find_speakers(
    blocks: Iterable[Floats],
    model: LoadedModel,
    *,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    channels: str = "auto",
    gallery: SpeakerIdentifier | None = None,
) -> Diarization:
    """Diarize a recording.

    Args:
        blocks: Consecutive blocks of 8 kHz audio, each of shape (sample_count, channel_count).
        model: The result of `load_model`.
        min_speakers: Lower bound on the speaker count, met if there is enough speech.
        max_speakers: Upper bound on the speaker count.
        channels: `auto`, `split` (diarize each channel separately) or `mix`.
        gallery: Enrolled voices, which give the identified speakers their names and roles.

    Raises:
        UsageError: The method does not support `gallery` or `channels`.
    """
    return model.implementation.diarize(
        blocks,
        model.weights,
        min_speakers=min_speakers or 1,
        max_speakers=max_speakers or math.inf,
        channels=channels,
        gallery=gallery,
    )
