"""From a model and labeled calls to the arrays of an adapted model. Importing it loads PyTorch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from duologue.core.progress import Progress
from duologue.diarization.neural.model import NeuralModel, encode_config
from duologue.finetuning.embedder_adaptation import (
    adapt_embedder,
    extract_call_speakers,
    sample_anchors,
)
from duologue.finetuning.site_call import SiteCall
from duologue.finetuning.vad_adaptation import adapt_vad, build_legs, build_sound_bank
from duologue.training.augmentation import Augmenter
from duologue.training.export import export_embedder, import_embedder, project_output
from duologue.training.trainer import TrainerConfig

_LEARNING_RATE = 1e-3


def preserve_voiceprints(model: NeuralModel, features: Tensor) -> dict[str, np.ndarray]:
    """Return the arrays with which a copy of `model` keeps its voiceprints under a new embedder.

    The present embedder becomes the identifier, so the calibration of identification stays valid.

    Args:
        model: The initial model.
        features: Typical input, shape (batch, frames, mel bins), for the quantization.
    """
    if model.identifier:
        return {}
    network = import_embedder(model.arrays["embedder"])
    project_output(network, torch.from_numpy(model.wccn_projection))
    embedding = replace(
        model.config.embedding,
        identifier_context_output_frames=network.context_frames,
    )
    config = replace(model.config, embedding=embedding)
    return {"identifier": export_embedder(network, features), "config": encode_config(config)}


def adapt_model(
    model: NeuralModel,
    calls: Sequence[SiteCall],
    tracks: Sequence[np.ndarray],
    *,
    step_count: int,
    device: torch.device,
    seed: int,
    progress: Progress,
) -> NeuralModel:
    """Return `model` adapted to `calls` and to the music `tracks`, which are mono at 8 kHz."""
    arrays, legs = model.to_arrays(), list(map(build_legs, calls))
    augmenter = Augmenter(build_sound_bank(tracks, np.random.default_rng(seed)), device)
    augmenter.generator.manual_seed(seed)
    config = TrainerConfig(
        description="",
        step_count=step_count,
        device=device,
        seed=seed,
        learning_rate=_LEARNING_RATE,
        weight_decay=0.0,
        freeze_batch_norm=True,
    )
    anchors = sample_anchors(legs, augmenter)
    with torch.random.fork_rng(devices=[]):  # Importing a network draws weights and replaces them.
        arrays |= preserve_voiceprints(model, anchors[:64].cpu())
        arrays["detector"] = adapt_vad(
            arrays["detector"], legs, augmenter, config, progress, has_music=bool(tracks)
        )
        del legs
        speakers = extract_call_speakers(calls, model.config.features)
        arrays["embedder"] = adapt_embedder(
            arrays["embedder"], speakers, anchors, augmenter, config, progress
        )
    return NeuralModel.from_arrays(arrays)
