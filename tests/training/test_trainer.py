import errno
from dataclasses import replace

import numpy as np
import pytest
from synthetic_speech import get_speaker_samples

from duologue import DuologueError, InputError, UsageError
from duologue.core.progress import skip_progress
from duologue.features.fbank import compute_log_fbank
from duologue.features.mel import compute_mel_power


@pytest.fixture
def augmenter(training, torch):
    corpus = training("corpus")
    noise = corpus.split_frames(np.random.default_rng(0).normal(size=16000))
    sounds = corpus.SoundBank(noise, noise, noise, np.ones(len(noise), bool))
    return training("augmentation").Augmenter(sounds, torch.device("cpu"))


@pytest.fixture
def build_task(training, torch, augmenter):
    corpus, networks = training("corpus"), training("networks")
    sessions = [
        corpus.SpeakerSession(name, corpus.split_frames(get_speaker_samples(name)))
        for name in ("agent", "customer")
    ]
    dataset = training("datasets").SpeakerDataset(sessions, augmenter)

    def build():
        torch.manual_seed(0)
        embedder = networks.ConvNet(networks.VAD_LAYERS)
        return training("tasks").SpeakerTask(embedder, dataset, dataset, 8)

    return build


@pytest.fixture
def config(training, torch, tmp_path):
    return training("trainer").TrainerConfig(
        description="test",
        step_count=4,
        device=torch.device("cpu"),
        checkpoint_path=tmp_path / "state.npz",
        checkpoint_interval_seconds=0,
    )


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "disk is full")])
def test_resumed_training_equals_uninterrupted(
    training, torch, build_task, config, monkeypatch, error
):
    optimize, expected, savez = training("trainer").optimize, build_task(), np.savez
    optimize(expected, replace(config, checkpoint_path=None), skip_progress)

    def fail_third_checkpoint(file, **arrays):
        savez(file, **arrays)
        if arrays["step"] == 3:
            raise error

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fail_third_checkpoint)
        with pytest.raises((KeyboardInterrupt, DuologueError)) as raised:
            optimize(build_task(), config, skip_progress)
    assert raised.type is KeyboardInterrupt or "state.npz" in str(raised.value)
    resumed, steps = build_task(), []
    optimize(resumed, config, lambda remaining, *_: steps.extend(remaining) or remaining)
    assert steps == [3, 4]
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)
    with pytest.raises(InputError, match=r"state\.npz: checkpoint of other data"):
        optimize(build_task(), replace(config, fingerprint="other"), skip_progress)


def test_missing_gpu_is_a_usage_error(training, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert training("trainer").select_device("auto").type == "cpu"
    with pytest.raises(UsageError, match="device='cuda' needs an NVIDIA GPU"):
        training("trainer").select_device("cuda")


def test_training_features_equal_inference_features(training, torch, augmenter):
    samples = get_speaker_samples("agent")[:16000]
    expected = compute_log_fbank(compute_mel_power(samples, hop=160, bands=64) / 0.1)
    power = augmenter.compute_mel_power(augmenter.compute_stft(torch.tensor(samples)[None]))
    actual = training("augmentation").compute_log_fbank(power, 0.1)[0]
    assert np.allclose(actual, expected, atol=1e-3)


def test_muon_matches_pytorch(training, torch):
    torch.manual_seed(0)
    initial, gradients = torch.randn(24, 40), torch.randn(3, 24, 40)
    matrices = [torch.nn.Parameter(initial.clone()) for _ in range(2)]
    options = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = [
        training("optimizer").Muon(matrices[:1], **options),
        torch.optim.Muon(matrices[1:], adjust_lr_fn="match_rms_adamw", **options),
    ]
    for gradient in gradients:
        for matrix, optimizer in zip(matrices, optimizers, strict=True):
            matrix.grad = gradient.clone()
            optimizer.step()
    assert (matrices[0] - matrices[1]).norm() < 0.05 * (matrices[1] - initial).norm()


def test_equal_error_rate_matches_scikit_learn(training, torch, library):
    torch.manual_seed(0)
    labels = torch.arange(60) % 6
    embeddings = torch.nn.functional.normalize(torch.eye(6)[labels] + 0.5 * torch.randn(60, 6))
    first, second = np.triu_indices(60, 1)
    false_accept_rates, hit_rates, _ = library("sklearn.metrics").roc_curve(
        (labels[first] == labels[second]).numpy(),
        (embeddings @ embeddings.T)[first, second].numpy(),
    )
    actual = training("losses").compute_equal_error_rate(embeddings, labels)
    assert actual == pytest.approx(np.maximum(false_accept_rates, 1 - hit_rates).min(), abs=1e-3)
