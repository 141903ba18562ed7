"""The steps of the i-vector method, each computed on first access."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from duologue.core.types import Turn
from duologue.diarization.ivector.clustering import (
    Clusters,
    assign_frames,
    build_windows,
    cluster_k_medoids,
)
from duologue.diarization.ivector.gmm import compute_log_likelihoods
from duologue.diarization.ivector.mfcc import (
    FRAMES_PER_SECOND,
    compute_mel_power,
    compute_speaker_mfcc,
    compute_vad_mfcc,
    convert_to_frames,
)
from duologue.diarization.ivector.model import IvectorModel
from duologue.diarization.ivector.plda import PairScores
from duologue.diarization.ivector.realignment import Realigner
from duologue.diarization.ivector.settings import Settings
from duologue.diarization.ivector.viterbi import Regions, decode_regions
from duologue.features.mel import Floats

_DEFAULT_SETTINGS = Settings()
# Confidence calibration: the accuracy of turns with these margins, on simulated calls.
_CALIBRATION_MARGINS = (-10, 5, 15, 30, 120, 400)
_CALIBRATION_ACCURACIES = (0.45, 0.73, 0.84, 0.93, 0.97, 0.99)


@dataclass(frozen=True, eq=False)
class Stages:
    """The intermediate results for one call.

    From `stream` on, frame indices refer to the speech stream; `turns` maps them to recording time.

    Attributes:
        power: Mel power of the recording, shape (frame_count, 24).
        model: The trained parameters.
        speakers: The number of clusters.
        settings: The method's parameters.
    """

    power: Floats
    model: IvectorModel
    speakers: int = 2
    settings: Settings = _DEFAULT_SETTINGS

    @classmethod
    def of(
        cls,
        blocks: Iterable[Floats],
        model: IvectorModel,
        speakers: int = 2,
        settings: Settings = _DEFAULT_SETTINGS,
    ) -> Self:
        """Return the stages of a call whose `blocks` have shape (sample_count,), at 8 kHz."""
        return cls(compute_mel_power(blocks), model, speakers, settings)

    @property
    def mfccs(self) -> Floats:
        """Step 1: shape (frame_count, 13)."""
        return compute_speaker_mfcc(self.power)

    @cached_property
    def speech(self) -> np.ndarray:
        """Step 2: the indices of the frames that the VAD labels as speech."""
        if not len(self.power):
            return np.empty(0, np.intp)
        gmms = [self.model.silence, self.model.speech]
        regions = decode_regions(
            compute_log_likelihoods(gmms, compute_vad_mfcc(self.power)),
            penalties=self.settings.detector_penalty,
            min_frames=convert_to_frames(self.settings.shortest_sound),
        )
        return np.flatnonzero(regions.to_labels())

    @cached_property
    def stream(self) -> Floats:
        """The MFCCs of the speech frames. Raises ValueError if there are none."""
        if not len(self.speech):
            raise ValueError("the audio holds no speech, so no stage follows `speech`")
        return self.mfccs[self.speech]

    @cached_property
    def windows(self) -> np.ndarray:
        """Step 3: a (start, end) row per window."""
        length = convert_to_frames(self.settings.window)
        return build_windows(len(self.stream), length, convert_to_frames(self.settings.overlap))

    @cached_property
    def ivectors(self) -> Floats:
        """Step 4: shape (window_count, rank)."""
        return self.model.extract_ivectors(self.stream[start:end] for start, end in self.windows)

    @cached_property
    def scores(self) -> PairScores:
        """Step 4: the PLDA score of every pair of windows."""
        # Centering on the call removes what all windows share, such as language and recorder.
        return replace(self.model.plda, mean=self.ivectors.mean(axis=0)).score_pairs(self.ivectors)

    @cached_property
    def clusters(self) -> Clusters:
        """Step 5, by window."""
        return cluster_k_medoids(self.scores, self.speakers, restart_count=self.settings.starts)

    @cached_property
    def clustered(self) -> Regions:
        """Step 5, by frame."""
        return assign_frames(self.windows, self.clusters)

    @cached_property
    def first_alignment(self) -> list[Regions]:
        """Step 6: the regions after each iteration."""
        return self.realigner.align_regions(self.clustered)

    @cached_property
    def decoded(self) -> Regions:
        """Step 7."""
        return self.realigner.decode_regions(self.first_alignment[-1])

    @cached_property
    def second_alignment(self) -> list[Regions]:
        """Step 8: the regions after each iteration. The last is the method's result."""
        return self.realigner.align_regions(self.decoded)

    @cached_property
    def realigner(self) -> Realigner:
        """The GMM-HMM of steps 6 to 8."""
        return Realigner.fit(self.stream, self._pauses, self.settings)

    def turns(self, regions: Regions) -> list[Turn]:
        """Return `regions` in recording time, split wherever the VAD removed silence."""
        split = self._split_at_pauses(regions)
        starts = self.speech[split.boundaries[:-1]] / FRAMES_PER_SECOND
        ends = (self.speech[split.boundaries[1:] - 1] + 1) / FRAMES_PER_SECOND
        speakers = [f"speaker_{state + 1}" for state in split.states]
        return list(map(Turn, starts.tolist(), ends.tolist(), speakers, strict=True))

    def compute_margins(self, regions: Regions) -> np.ndarray:
        """Return each turn's log likelihood under its speaker, minus that under the next best."""
        split = self._split_at_pauses(regions)
        log_likelihoods = self.realigner.score_frames(regions)
        totals = np.add.reduceat(log_likelihoods, split.boundaries[:-1], dtype=float)
        is_assigned = split.states[:, None] == np.arange(totals.shape[1])
        return totals[is_assigned] - totals.max(axis=1, where=~is_assigned, initial=-np.inf)

    def _split_at_pauses(self, regions: Regions) -> Regions:
        boundaries = np.union1d(regions.boundaries, np.flatnonzero(self._pauses))
        return Regions(boundaries, regions.to_labels()[boundaries[:-1]])

    @cached_property
    def _pauses(self) -> np.ndarray:
        """The seconds of silence removed before each frame of the stream."""
        return (np.diff(self.speech, prepend=self.speech[0] - 1) - 1) / FRAMES_PER_SECOND


def diarize(mono_blocks: Iterable[Floats], model: IvectorModel, max_speakers: int) -> list[Turn]:
    """Run steps 1 to 8 on blocks of shape (sample_count,) at 8 kHz; return the sorted turns."""
    stages = Stages.of(mono_blocks, model, max_speakers)
    if not len(stages.speech):
        return []
    regions = stages.second_alignment[-1]
    margins = stages.compute_margins(regions)
    confidences = np.interp(margins, _CALIBRATION_MARGINS, _CALIBRATION_ACCURACIES).round(2)
    return [
        turn._replace(confidence=confidence)
        for turn, confidence in zip(stages.turns(regions), confidences.tolist(), strict=True)
    ]
