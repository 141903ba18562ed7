"""The small classifiers that calibrate the method's decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Classifier:
    """A logistic regression over input features and, optionally, a hidden layer of tanh units.

    Attributes:
        hidden_weights: Shape (feature_count, hidden_count).
        weights: Shape (feature_count + hidden_count,).
    """

    hidden_weights: np.ndarray
    weights: np.ndarray

    def compute_log_odds(self, features: np.ndarray) -> np.ndarray:
        """Apply the classifier along the last axis; features past `feature_count` are ignored."""
        count = len(self.hidden_weights)
        inputs = features[..., :count]
        hidden = np.tanh(inputs @ self.hidden_weights)
        return inputs @ self.weights[:count] + hidden @ self.weights[count:]

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays that a model file stores under `name`."""
        return {f"{name}_weights": self.weights, f"{name}_hidden_weights": self.hidden_weights}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], name: str, max_feature_count: int
    ) -> Self:
        """The inverse of `to_arrays`; raises KeyError or ValueError for invalid arrays."""
        weights = arrays[f"{name}_weights"]
        hidden_weights = arrays.get(f"{name}_hidden_weights", np.empty((len(weights), 0)))
        feature_count, hidden_count = hidden_weights.shape
        if feature_count > max_feature_count or weights.shape != (feature_count + hidden_count,):
            raise ValueError(
                f"{name} has weights of shapes {weights.shape}, {hidden_weights.shape}"
            )
        return cls(hidden_weights, weights)
