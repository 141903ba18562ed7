from pathlib import Path

import numpy as np
import pytest

from duologue.diarization.methods import load_model
from duologue.diarization.neural import onnx_model
from duologue.features.fbank import MEL_BIN_COUNT, SUBSAMPLING_FACTOR

FRAME_COUNT = 100 * SUBSAMPLING_FACTOR
RELEASED_MODEL = Path(__file__).parents[1] / "data/release-0.1.0/bayes.npz"


def run_onnx(model_bytes, network, features):
    model = onnx_model.OnnxModel(
        model_bytes.tobytes(),
        context_output_frames=network.context_frames,
        subsampling_factor=SUBSAMPLING_FACTOR,
    )
    return model.run(features[0].numpy().__getitem__, features.shape[1])


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def features(torch):
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch.randn(1, FRAME_COUNT, MEL_BIN_COUNT)


def test_exported_embedder_matches_pytorch_in_any_chunks(training, features, monkeypatch):
    networks, export = training("networks"), training("export")
    network = networks.ConvNet(networks.EMBEDDER_LAYERS)
    for _ in range(3):  # Moves the batch normalization away from the identity.
        network(3 * features + 1)
    model_bytes = export.export_embedder(network, features)
    expected = network(features)[0].numpy()
    whole = run_onnx(model_bytes, network, features)
    assert compute_relative_error(whole, expected) < 0.08
    monkeypatch.setattr(onnx_model, "_CHUNK_OUTPUT_FRAMES", 24)
    assert np.array_equal(run_onnx(model_bytes, network, features), whole)
    imported = export.import_embedder(model_bytes)(features)[0].numpy()
    assert compute_relative_error(imported, expected) < 0.06


def test_exported_vad_matches_pytorch_in_any_chunks(training, features, monkeypatch):
    export, network = training("export"), training("networks").VadNet()
    model_bytes, context = export.export_vad(network, features), network.encoder.context_frames
    whole = run_onnx(model_bytes, network.encoder, features)
    monkeypatch.setattr(onnx_model, "_CHUNK_OUTPUT_FRAMES", 24)
    assert np.allclose(run_onnx(model_bytes, network.encoder, features), whole, atol=1e-5)
    inner = slice(20, -context)  # Training pads with zeros, and inference with the edge frames.
    for module in network, export.import_vad(model_bytes):
        expected = module(features)[0].reshape(len(whole), -1).numpy()
        assert compute_relative_error(whole[inner], expected[inner]) < 0.05


@pytest.mark.parametrize(("path", "tolerance"), [(None, 0.15), (RELEASED_MODEL, 1e-4)])
def test_stored_embedder_loads_for_training(training, torch, demo_fbank, path, tolerance):
    model, export = load_model("bayes", path).weights, training("export")
    expected = model.embedder.run(demo_fbank.__getitem__, len(demo_fbank))
    network, features = export.import_embedder(model.arrays["embedder"]), torch.tensor(demo_fbank)
    export.restore_batch_norm(network, features[None])
    for is_training in False, True:
        actual = network.train(is_training)(features[None])[0].detach().numpy()
        assert compute_relative_error(actual, expected) < tolerance + 1e-2 * is_training


def test_shipped_vad_looks_at_most_half_a_second_ahead(demo_fbank):
    vad, changed = load_model().weights.activity_model, demo_fbank.copy()
    changed[500:] = 0
    first, second = (vad.run(x.__getitem__, len(x)).reshape(-1, 4) for x in (demo_fbank, changed))
    assert np.array_equal(first[: 500 - 25], second[: 500 - 25])
    assert not np.allclose(first[500:], second[500:])
