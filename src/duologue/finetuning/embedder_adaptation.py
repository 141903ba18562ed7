"""Further training of the embedder on a site's speakers, whose identity across calls is unknown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from duologue.core.progress import Progress
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.config import FeatureConfig
from duologue.features.fbank import FRAME_RATE, MEL_BIN_COUNT, SUBSAMPLING_FACTOR
from duologue.features.mel import Floats
from duologue.finetuning.site_call import MIN_SPEAKER_FRAMES, SiteCall
from duologue.training.augmentation import Augmenter
from duologue.training.corpus import Leg, extract_sessions
from duologue.training.datasets import SpeakerDataset
from duologue.training.export import export_embedder, import_embedder, project_output
from duologue.training.networks import ConvNet
from duologue.training.trainer import Task, TrainerConfig, optimize

_ROW_COUNT, _ROW_OUTPUT_FRAMES = 20, 48
_EXCERPT_OUTPUT_FRAMES = (3, 20)  # From a back-channel to a short turn.
_MAX_CENTER_FRAMES = 20 * FRAME_RATE
# At another scale of the mel axis, a speaker counts as another speaker.
_WARP_FACTORS = (1.0, 0.95, 1.05)
_UNWARPED_FRACTION = 0.4
_RESPONSE_DEVIATIONS = (0.15, 0.1, 0.08, 0.06, 0.05)  # Of cosine terms; a feature of 1 is 17 dB.
_COSINE_SCALE, _MARGIN = 20.0, 0.15
_MAX_NEGATIVE_SIMILARITY = 0.6
_ANCHOR_SHAPE = (192, 192)
_ANCHOR_ROW_COUNT = 6
_ANCHOR_WEIGHT = 10.0
_MEAN_ATTENUATION = 0.6


class CallSpeaker(NamedTuple):
    """One speaker of one call; `fbank` is their non-overlapped speech in the call's mix."""

    call_index: int
    channel: int | None
    fbank: Floats


def extract_call_speakers(calls: Sequence[SiteCall], config: FeatureConfig) -> list[CallSpeaker]:
    """Return the speakers of `calls` who have enough speech to train on."""
    speakers = []
    for call_index, call in enumerate(calls):
        (features,), _ = extract_features([call.compute_mix()[:, None]], config)
        speaker_counts = call.activity.sum(axis=0)
        features = features.select_speech(speaker_counts > 0)
        for speaker, mask in zip(call.speakers, call.activity, strict=True):
            frames = np.flatnonzero(mask & (speaker_counts == 1))
            if len(frames) >= MIN_SPEAKER_FRAMES:
                fbank = features.compute_log_fbank(frames)
                speakers.append(CallSpeaker(call_index, speaker.channel, fbank))
    return speakers


def find_distinct_speakers(speakers: Sequence[CallSpeaker], centers: Floats) -> np.ndarray:
    """Return which pairs are surely different people, shape (speaker_count, speaker_count).

    Those are the parties of one call, and any two whose unit-length `centers` are dissimilar. One
    agent on two calls is neither, and nor is one speaker whom the labels of a channel split.
    """
    is_distinct = centers @ centers.T < _MAX_NEGATIVE_SIMILARITY
    for row, first in enumerate(speakers):
        for column, second in enumerate(speakers):
            if row != column and first.call_index == second.call_index:
                is_distinct[row, column] |= first.channel is None or first.channel != second.channel
    return is_distinct


def _build_warp(factor: float) -> np.ndarray:
    bins = np.arange(MEL_BIN_COUNT)
    return np.array([np.interp(bins / factor, bins, row) for row in np.eye(MEL_BIN_COUNT)])


class _EmbedderAdaptation(Task):
    """Classifies excerpts among the speakers who are surely other people.

    To limit forgetting, the output for `anchors`, which are heavily augmented features of shape
    (row_count, frame_count, mel bins), is held close to the initial network's.
    """

    def __init__(
        self,
        embedder: ConvNet,
        speakers: Sequence[CallSpeaker],
        anchors: Tensor,
        augmenter: Augmenter,
    ) -> None:
        super().__init__(augmenter.generator)
        self.embedder, self.augmenter, self.anchors = embedder, augmenter, anchors
        upload = augmenter.upload
        lengths = np.array([len(speaker.fbank) for speaker in speakers])
        self.lengths, self.starts = upload(lengths), upload(lengths.cumsum() - lengths)
        self.fbank = upload(np.concatenate([speaker.fbank for speaker in speakers]))
        self.warps = upload(np.array(list(map(_build_warp, _WARP_FACTORS)), np.float32))
        orders = np.arange(len(_RESPONSE_DEVIATIONS))[:, None]
        cosines = np.cos(orders * np.linspace(0, np.pi, MEL_BIN_COUNT))
        self.responses = upload(
            (np.array(_RESPONSE_DEVIATIONS)[:, None] * cosines).astype(np.float32)
        )
        with torch.no_grad():
            self.anchor_targets = torch.cat([embedder(rows) for rows in anchors.split(16)])
            sums = [
                embedder(upload(speaker.fbank[:_MAX_CENTER_FRAMES]) @ self.warps).sum(dim=1)
                for speaker in speakers
            ]
        centers = normalize(torch.stack(sums), dim=-1)  # (speaker, warp, dim)
        self.centers = nn.Parameter(centers.flatten(0, 1))
        is_distinct = find_distinct_speakers(speakers, centers[:, 0].cpu().numpy())
        warp_count = len(_WARP_FACTORS)
        self.is_negative = upload(is_distinct.repeat(warp_count, axis=0).repeat(warp_count, axis=1))

    def sample_batch(self) -> tuple[Tensor, Tensor, Tensor]:
        """Join excerpts of random speakers end to end, as the embedder meets a call's turns.

        Returns:
            The features, the excerpt of each output frame, and the class of each excerpt.
        """
        augmenter, (min_length, max_length) = self.augmenter, _EXCERPT_OUTPUT_FRAMES
        output_count = _ROW_COUNT * _ROW_OUTPUT_FRAMES
        lengths = min_length + augmenter.sample_indices(max_length - min_length + 1, output_count)
        outputs = torch.arange(output_count, device=augmenter.device)
        excerpts = torch.searchsorted(lengths.cumsum(0), outputs, right=True)
        count = int(excerpts[-1]) + 1
        weights = self.lengths.float().sqrt()
        speakers = torch.multinomial(weights, count, replacement=True, generator=self.generator)
        warps = augmenter.sample_indices(len(self.warps), count)
        warps *= ~augmenter.sample_mask(_UNWARPED_FRACTION, count)
        frames = torch.arange(output_count * SUBSAMPLING_FACTOR, device=augmenter.device)
        frames = (
            frames.view(output_count, -1) + augmenter.sample_indices(1 << 30, count)[excerpts, None]
        )
        sources = speakers[excerpts, None]
        features = self.fbank[self.starts[sources] + frames % self.lengths[sources]]
        responses = augmenter.sample_normal(0, 1, count, len(self.responses)) @ self.responses
        features = features @ self.warps[warps[excerpts]] + responses[excerpts, None]
        labels = speakers * len(self.warps) + warps
        return features.view(_ROW_COUNT, -1, MEL_BIN_COUNT), excerpts, labels

    def compute_loss(self, progress_fraction: float) -> Tensor:
        with torch.autocast(self.augmenter.device.type, enabled=False):
            features, excerpts, labels = self.sample_batch()
        rows = self.augmenter.sample_indices(len(self.anchors), _ANCHOR_ROW_COUNT)
        outputs = self.embedder(torch.cat([features, self.anchors[rows]]))
        frame_embeddings, anchor_outputs = outputs.split([_ROW_COUNT, _ANCHOR_ROW_COUNT])
        embeddings = normalize(one_hot(excerpts).T.float() @ frame_embeddings.flatten(0, 1))
        is_target = one_hot(labels, len(self.centers)).bool()
        logits = _COSINE_SCALE * (embeddings @ normalize(self.centers).T - _MARGIN * is_target)
        logits = logits.masked_fill(~(is_target | self.is_negative[labels]), -torch.inf)
        targets = self.anchor_targets[rows]
        drift = (anchor_outputs - targets).square().mean() / targets.square().mean()
        return cross_entropy(logits, labels) + _ANCHOR_WEIGHT * drift

    def validate(self) -> dict[str, float]:
        return {}


def sample_anchors(legs: Sequence[Sequence[Leg]], augmenter: Augmenter) -> Tensor:
    """Return features of the speech in `legs` at other speeds, pitches, lines and noise levels."""
    sessions = [
        session._replace(frames=session.frames[:_MAX_CENTER_FRAMES].copy())
        for call in legs
        for leg in call
        for session in extract_sessions(leg)
    ]
    dataset, (row_count, frame_count) = SpeakerDataset(sessions, augmenter), _ANCHOR_SHAPE
    batches = [dataset.sample_batch(64, frame_count // 2)[0] for _ in range(row_count // 32)]
    return torch.cat(batches).view(row_count, frame_count, MEL_BIN_COUNT)


@torch.no_grad()
def attenuate_mean_direction(embedder: ConvNet, speakers: Sequence[CallSpeaker]) -> None:
    """Scale down the component of `embedder`'s output along the mean embedding of `speakers`.

    A site's line and language add that component to every voice. It raises the cosine similarity
    of different speakers above the pair classifier's calibration, so they are counted as one.
    """
    sums = [
        embedder(torch.from_numpy(speaker.fbank[None, :_MAX_CENTER_FRAMES]))[0].sum(dim=0)
        for speaker in speakers
    ]
    direction = normalize(normalize(torch.stack(sums)).sum(dim=0), dim=0)
    projection = torch.eye(len(direction)) - _MEAN_ATTENUATION * direction.outer(direction)
    project_output(embedder, projection)


def adapt_embedder(
    model_bytes: np.ndarray,
    speakers: Sequence[CallSpeaker],
    anchors: Tensor,
    augmenter: Augmenter,
    config: TrainerConfig,
    progress: Progress,
) -> np.ndarray:
    """Return the ONNX model `model_bytes` after training on `speakers`."""
    embedder = import_embedder(model_bytes).to(augmenter.device)
    task = _EmbedderAdaptation(embedder, speakers, anchors, augmenter)
    optimize(task, replace(config, description="Adapting the embedder"), progress)
    features = torch.cat([task.sample_batch()[0], anchors[:64]])
    attenuate_mean_direction(embedder.cpu(), speakers)
    return export_embedder(embedder, features.cpu())
