"""Steps 6 to 8: resegmentation with one GMM-HMM per speaker, trained on the call itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from duologue.diarization.ivector.gmm import Gmm, compute_log_likelihoods
from duologue.diarization.ivector.mfcc import convert_to_frames
from duologue.diarization.ivector.settings import Settings
from duologue.diarization.ivector.viterbi import Regions, align_regions, decode_regions
from duologue.features.mel import Floats

# A GMM that is too large overfits the current regions, errors included. One that is too small
# models loudness instead of the speaker.
_FRAMES_PER_COMPONENT = convert_to_frames(15)
_MIN_COMPONENTS, _MAX_COMPONENTS = 4, 32
_PRIOR_FRAMES_PER_COMPONENT = 300
_RELEVANCE = 16.0


@dataclass(frozen=True, eq=False)
class Realigner:
    """Forced alignment and free decoding of one call.

    Attributes:
        frames: MFCCs of the speech stream, shape (frame_count, 13).
        prior: A GMM of `frames`, from which each speaker's GMM is adapted.
        penalties: The cost of a speaker change before each frame, shape (frame_count,).
        settings: The method's parameters.
    """

    frames: Floats
    prior: Gmm
    penalties: np.ndarray
    settings: Settings

    @classmethod
    def fit(cls, frames: Floats, pauses: np.ndarray, settings: Settings) -> Self:
        """Train the prior. `pauses` holds the seconds of silence removed before each frame."""
        component_count = max(len(frames) // _FRAMES_PER_COMPONENT, _MIN_COMPONENTS)
        component_count = min(component_count, _MAX_COMPONENTS, len(frames))
        stride = len(frames) // (component_count * _PRIOR_FRAMES_PER_COMPONENT) + 1
        prior = Gmm.fit(frames[::stride], component_count, np.random.default_rng(0))
        pause_knots, penalty_knots = np.transpose(settings.switch_penalties)
        return cls(frames, prior, np.interp(pauses, pause_knots, penalty_knots), settings)

    def score_frames(self, regions: Regions) -> Floats:
        """Return log likelihoods (frame_count, speaker_count) under GMMs adapted to `regions`."""
        labels = regions.to_labels()
        gmms = [
            self.prior.refit(self.frames[labels == speaker], relevance=_RELEVANCE)
            for speaker in range(regions.states.max() + 1)
        ]
        return compute_log_likelihoods(gmms, self.frames)

    def align_regions(self, regions: Regions) -> list[Regions]:
        """Return the regions after each iteration of forced alignment, until convergence."""
        history = []
        for _ in range(self.settings.rounds):
            aligned = align_regions(
                self.score_frames(regions),
                regions,
                penalties=self.penalties,
                min_frames=convert_to_frames(self.settings.shortest_turn),
                max_shift_frames=convert_to_frames(self.settings.reach),
            )
            history.append(aligned)
            if np.array_equal(aligned.boundaries, regions.boundaries):
                break
            regions = aligned
        return history

    def decode_regions(self, regions: Regions) -> Regions:
        """Decode freely, with GMMs adapted to `regions`."""
        return decode_regions(
            self.score_frames(regions),
            penalties=self.penalties,
            min_frames=convert_to_frames(self.settings.shortest_turn),
        )
