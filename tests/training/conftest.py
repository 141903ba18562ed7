import pytest
from synthetic_speech import load_demo_samples

from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.config import FeatureConfig


@pytest.fixture
def training(library):
    """Import a module of `duologue.training`, which needs the extra `train`."""
    library("onnx")
    library("torch")
    return lambda name: library(f"duologue.training.{name}")


@pytest.fixture
def torch(library):
    return library("torch")


@pytest.fixture(scope="session")
def demo_fbank():
    config = FeatureConfig()
    (features,), _ = extract_features([load_demo_samples()[:, None]], config)
    return features.compute_log_fbank(slice(0, 1000))
