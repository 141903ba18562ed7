"""The trained parameters of the i-vector method, and their serialization as named arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from duologue.diarization.ivector.gmm import Gmm
from duologue.diarization.ivector.mfcc import MFCC_COUNT
from duologue.diarization.ivector.plda import Plda
from duologue.diarization.ivector.total_variability import TotalVariability
from duologue.features.mel import Floats
from duologue.features.vectors import normalize_length


@dataclass(frozen=True, eq=False)
class IvectorModel:
    """The VAD's two GMMs, the i-vector extractor and the PLDA backend."""

    speech: Gmm
    silence: Gmm
    extractor: TotalVariability
    plda: Plda

    def extract_ivectors(self, segments: Iterable[Floats]) -> Floats:
        """Return length-normalized i-vectors (segment_count, rank) of MFCC `segments`."""
        return normalize_length(self.extractor.extract_ivectors(segments))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a model file."""
        submodels: dict[str, Gmm | Plda] = {
            "speech": self.speech,
            "silence": self.silence,
            "background": self.extractor.ubm,
            "plda": self.plda,
        }
        arrays = {
            f"{prefix}_{field.name}": getattr(submodel, field.name).astype(np.float32)
            for prefix, submodel in submodels.items()
            for field in fields(submodel)
        }
        return arrays | {"loadings": self.extractor.t_matrix.astype(np.float16)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build the model from the arrays of a model file.

        Raises:
            KeyError: An array is missing.
            ValueError: An array has the wrong shape or values out of range.
        """

        def read_array(name: str, *shape: int, lower_bound: float = -np.inf) -> Floats:
            array = arrays[name].astype(np.float32)
            if array.shape != shape or not array.size or not (array > lower_bound).all():
                raise ValueError(f"{name} must have shape {shape} and values above {lower_bound}")
            return array

        def read_gmm(prefix: str, component_count: int) -> Gmm:
            return Gmm(
                read_array(f"{prefix}_weights", component_count, lower_bound=0),
                read_array(f"{prefix}_means", component_count, MFCC_COUNT),
                read_array(f"{prefix}_variances", component_count, MFCC_COUNT, lower_bound=0),
            )

        ubm_size, _, rank = arrays["loadings"].shape
        vad_size = arrays["speech_weights"].size
        t_matrix = read_array("loadings", ubm_size, MFCC_COUNT, rank)
        plda = Plda(
            read_array("plda_mean", rank),
            read_array("plda_transform", rank, rank),
            read_array("plda_between", rank, lower_bound=-1e-9),
        )
        extractor = TotalVariability(read_gmm("background", ubm_size), t_matrix)
        return cls(read_gmm("speech", vad_size), read_gmm("silence", vad_size), extractor, plda)
