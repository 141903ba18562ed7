"""The default method's trained parameters: its networks, classifiers and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from duologue.diarization.neural.classifier import Classifier
from duologue.diarization.neural.config import NeuralConfig
from duologue.diarization.neural.onnx_model import OnnxModel
from duologue.diarization.neural.vad import CLASS_COUNT
from duologue.features.mel import Floats

PAIR_FEATURE_COUNT = 22
TURN_FEATURE_COUNT = 7
GALLERY_SIZES = np.array([1, 10, 100])


def encode_config(config: NeuralConfig) -> np.ndarray:
    """Return the array that a model file stores as `config`."""
    return np.frombuffer(msgspec.json.encode(config), np.uint8)


def _load_network(model_bytes: np.ndarray, context_frames: int, config: NeuralConfig) -> OnnxModel:
    return OnnxModel(
        model_bytes.tobytes(),
        context_output_frames=context_frames,
        subsampling_factor=config.features.subsampling_factor,
    )


@dataclass(frozen=True, eq=False)
class NeuralModel:
    """A trained model with its settings.

    Attributes:
        activity_model: The VAD, which also detects overlap, music and tones.
        embedder: The frame-level speaker embedding network.
        wccn_projection: Compensates embeddings for the channel, shape (dim, dim).
        pair_classifier: Whether two clusters are different speakers.
        turn_classifier: Whether a turn's speaker is correct.
        arrays: The arrays from which the model was built.
    """

    activity_model: OnnxModel
    embedder: OnnxModel
    wccn_projection: Floats
    pair_classifier: Classifier
    turn_classifier: Classifier
    config: NeuralConfig
    arrays: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        expected_dim = self.config.features.subsampling_factor * CLASS_COUNT
        if self.activity_model.output_dim != expected_dim:
            raise ValueError(
                f"activity_model has {self.activity_model.output_dim} outputs, not {expected_dim}"
            )

    @cached_property
    def identifier(self) -> OnnxModel | None:
        """A separate embedding network for voiceprints, if there is one; loaded on first use."""
        if "identifier" not in self.arrays:
            return None
        embedding = self.config.embedding
        return _load_network(
            self.arrays["identifier"],
            embedding.identifier_context_output_frames,
            self.config,
        )

    @property
    def identification(self) -> dict[str, np.ndarray]:
        """The calibration of speaker identification; empty for a format 1 model."""
        return {k: v for k, v in self.arrays.items() if k.startswith("identification_")}

    def get_identification_threshold(self, gallery_size: int) -> float:
        """Return a format 1 model's minimum cosine similarity, which grows with `gallery_size`."""
        log_size = np.log(max(gallery_size, 1))
        return float(np.interp(log_size, np.log(GALLERY_SIZES), self.arrays["voice_thresholds"]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of the model file."""
        return {
            **self.arrays,
            "config": encode_config(self.config),
            **self.pair_classifier.to_arrays("pair"),
            **self.turn_classifier.to_arrays("turn"),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build the model from the arrays of a model file.

        Raises:
            KeyError: An array is missing.
            ValueError: An array has the wrong size or is not an ONNX model.
        """
        config = NeuralConfig()
        if "config" in arrays:
            config = msgspec.json.decode(arrays["config"].tobytes(), type=NeuralConfig)
        embedder = _load_network(
            arrays["embedder"],
            config.embedding.context_output_frames,
            config,
        )
        dim = embedder.output_dim
        return cls(
            _load_network(arrays["detector"], config.vad.context_output_frames, config),
            embedder,
            arrays["voice_space"].reshape(dim, dim).astype(np.float32),
            Classifier.from_arrays(arrays, "pair", PAIR_FEATURE_COUNT),
            Classifier.from_arrays(arrays, "turn", TURN_FEATURE_COUNT),
            config,
            arrays,
        )
