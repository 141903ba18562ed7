"""Further training of the VAD on a site's legs, mixed at random, and on its music."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from duologue.core.progress import Progress
from duologue.diarization.neural.vad import MUSIC, OVERLAP, SPEECH
from duologue.features.mel import SAMPLE_RATE
from duologue.finetuning.site_call import SiteCall
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.sounds import SoundLibrary
from duologue.training.augmentation import Augmenter
from duologue.training.corpus import Corpus, Leg, SoundBank, render_sounds, split_frames
from duologue.training.datasets import ActivityDataset
from duologue.training.export import export_vad, import_vad
from duologue.training.losses import compute_activity_loss
from duologue.training.networks import VadNet
from duologue.training.trainer import Task, TrainerConfig, optimize

_BATCH_SHAPE = (12, 400)
_EXPORT_BATCH_COUNT = 5
_SAMPLES_PER_CHANNEL = 15 * SAMPLE_RATE
_UPDATE_FRACTION = 0.4
_LABEL_WEIGHT = 0.3  # Of a speech or overlap target; the rest is the initial network's output.


def build_legs(call: SiteCall) -> list[Leg]:
    """Return the channels of `call`, each with the activity of its speakers."""
    legs = [Leg(split_frames(frames.ravel()), {}) for frames in call.frames]
    for speaker, mask in zip(call.speakers, call.activity, strict=True):
        legs[speaker.channel or 0].activity[f"{call.recording}/{speaker.id}"] = mask
    return legs


def build_sound_bank(tracks: Sequence[np.ndarray], rng: Generator) -> SoundBank:
    """Return synthetic sounds, and `tracks` both as they are and over random channels."""
    bank = render_sounds(SoundLibrary(), rng)
    if not tracks:
        return bank
    samples = np.concatenate([split_frames(track) for track in tracks]).ravel()
    # Short tracks are repeated, so that they are drawn at least twice as often as synthetic music.
    samples = np.resize(samples, max(len(samples), bank.music.size))
    music = [bank.music, split_frames(samples)]
    for excerpt in np.array_split(samples, len(samples) // _SAMPLES_PER_CHANNEL + 1):
        received = TelephoneChannel.random(rng).apply(excerpt.astype(np.float32), rng)
        music.append(split_frames(received))
    return bank._replace(music=np.concatenate(music))


class _VadAdaptation(Task):
    """Activity detection with targets between the labels and the initial network's output."""

    def __init__(self, vad: VadNet, dataset: ActivityDataset) -> None:
        super().__init__(dataset.augmenter.generator)
        self.vad, self.dataset = vad, dataset
        # Storing only the method keeps the copy out of the optimized submodules.
        self.run_initial_vad = deepcopy(vad).to(dataset.augmenter.device).forward

    def compute_loss(self, progress_fraction: float) -> Tensor:
        with torch.no_grad(), torch.autocast(self.dataset.augmenter.device.type, enabled=False):
            features, labels = self.dataset.sample_batch(*_BATCH_SHAPE)
            initial = self.run_initial_vad(features)[0].sigmoid()
            # The calls' own music and tones have no labels, so only added ones are certain.
            targets = torch.maximum(labels, initial)
            is_music_only = labels[..., MUSIC] * (1 - labels[..., SPEECH])
            weights = is_music_only.clamp(min=_LABEL_WEIGHT)
            for index in SPEECH, OVERLAP:
                targets[..., index] = initial[..., index].lerp(labels[..., index], weights)
        return compute_activity_loss(self.vad(features)[0], targets)

    def validate(self) -> dict[str, float]:
        return {}


def adapt_vad(
    model_bytes: np.ndarray,
    legs: list[list[Leg]],
    augmenter: Augmenter,
    config: TrainerConfig,
    progress: Progress,
    *,
    has_music: bool,
) -> np.ndarray:
    """Return the ONNX model `model_bytes` after training on each call's `legs`.

    The weights move only part of the way to the trained ones, which miss more speech on other
    sites' calls. With `has_music` they move all the way, which learning the site's music needs.
    """
    task = _VadAdaptation(
        import_vad(model_bytes), ActivityDataset(Corpus(real_calls=legs), augmenter)
    )
    optimize(task, replace(config, description="Adapting the VAD"), progress)
    fraction = 1.0 if has_music else _UPDATE_FRACTION
    vad = import_vad(model_bytes)
    for initial, trained in zip(vad.parameters(), task.vad.cpu().parameters(), strict=True):
        initial.detach().lerp_(trained.detach(), fraction)
    # One batch of this size would add 250 MB to the peak memory.
    batches = [task.dataset.sample_batch(*_BATCH_SHAPE)[0] for _ in range(_EXPORT_BATCH_COUNT)]
    return export_vad(vad, torch.cat(batches).cpu())
