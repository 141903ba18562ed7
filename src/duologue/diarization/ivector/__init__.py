"""The method of Chang, Lee, Wang and Jang (ROCLING 2017): i-vectors, PLDA, GMM-HMM alignment."""

from duologue.diarization.ivector.model import IvectorModel
from duologue.diarization.ivector.settings import Settings
from duologue.diarization.ivector.stages import Stages, diarize

__all__ = ["IvectorModel", "Settings", "Stages", "diarize"]
