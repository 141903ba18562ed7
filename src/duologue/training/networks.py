"""The networks of the default method, as PyTorch modules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from duologue.diarization.neural.vad import CLASS_COUNT
from duologue.features.fbank import MEL_BIN_COUNT, SUBSAMPLING_FACTOR


@dataclass(frozen=True)
class ConvLayerConfig:
    """One convolution. `kernel` and `stride` are (frequency, time).

    Attributes:
        dilation: Dilation along time.
        skip: If positive, the input of the layer `skip - 1` layers earlier is added to the output.
    """

    channel_count: int
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    skip: int = 0

    @property
    def time_padding(self) -> int:
        return self.dilation * (self.kernel[1] - self.stride[1]) // 2


def count_context_frames(configs: Sequence[ConvLayerConfig]) -> int:
    """Return the one-sided receptive field of a stack of layers, in output frames."""
    frame_count, input_stride = 0, 1
    for config in configs:
        frame_count += config.time_padding * input_stride
        input_stride *= config.stride[1]
    return math.ceil(frame_count / input_stride)


def _build_residual_blocks(channel_count: int) -> list[ConvLayerConfig]:
    return [ConvLayerConfig(channel_count, (3, 3), skip=skip) for skip in (0, 2, 0, 2)]


VAD_LAYERS = (
    ConvLayerConfig(32, (8, 4), (4, 4)),
    ConvLayerConfig(32, (4, 1), (2, 1)),
    ConvLayerConfig(128, (8, 1)),
    *(ConvLayerConfig(128, (1, 3), dilation=dilation, skip=1) for dilation in (1, 3)),
    ConvLayerConfig(64),
)
EMBEDDER_LAYERS = (
    ConvLayerConfig(32, (5, 4), (2, 2)),
    ConvLayerConfig(32, (3, 3), (2, 1)),
    ConvLayerConfig(64, (3, 4), (2, 2)),
    ConvLayerConfig(64, (3, 3), skip=1),
    ConvLayerConfig(256, (8, 1)),
    ConvLayerConfig(256, (1, 3), skip=1),
    ConvLayerConfig(256, (1, 3), skip=1),
    ConvLayerConfig(512),
    ConvLayerConfig(128),
)
IDENTIFIER_LAYERS = (
    ConvLayerConfig(32, (4, 4), (2, 2)),
    *_build_residual_blocks(32),
    ConvLayerConfig(96, (4, 4), (2, 2)),
    *_build_residual_blocks(96),
    ConvLayerConfig(128, (4, 3), (2, 1)),
    *_build_residual_blocks(128),
    ConvLayerConfig(384, (8, 1)),
    ConvLayerConfig(384, (1, 3), dilation=2, skip=1),
    ConvLayerConfig(768),
    ConvLayerConfig(128),
)


class ConvLayer(nn.Module):
    """A convolution followed by batch normalization."""

    def __init__(self, input_channel_count: int, bin_count: int, config: ConvLayerConfig) -> None:
        super().__init__()
        self.config = config
        height, width = config.kernel
        self.padding = (
            0 if height == bin_count else (height - config.stride[0] + 1) // 2,
            config.time_padding,
        )
        self.output_bin_count = 1 if height == bin_count else bin_count // config.stride[0]
        fan_in = input_channel_count * height * width
        # The Muon optimizer takes matrices, so the kernel is a channels-last view of one.
        self.matrix = nn.Parameter(torch.randn(config.channel_count, fan_in) / math.sqrt(fan_in))
        self.norm = nn.BatchNorm2d(config.channel_count, momentum=0.02)
        nn.init.constant_(self.norm.weight, 0.3 if config.skip else 1.0)

    @property
    def kernel(self) -> Tensor:
        """The weights, shape (output channels, input channels, frequency, time)."""
        shape = (self.config.channel_count, *self.config.kernel, -1)
        return self.matrix.view(shape).permute(0, 3, 1, 2)

    def forward(self, inputs: Tensor) -> Tensor:
        stride, dilation = self.config.stride, (1, self.config.dilation)
        return self.norm(torch.conv2d(inputs, self.kernel, None, stride, self.padding, dilation))


class ConvNet(nn.Module):
    """Maps features (batch, frames, mel bins) to (batch, frames / SUBSAMPLING_FACTOR, channels).

    Every layer but the last is followed by a ReLU.
    """

    def __init__(self, configs: Sequence[ConvLayerConfig]) -> None:
        super().__init__()
        self.layers: list[ConvLayer] = []
        channel_count, bin_count = 1, MEL_BIN_COUNT
        for config in configs:
            self.layers.append(ConvLayer(channel_count, bin_count, config))
            channel_count, bin_count = config.channel_count, self.layers[-1].output_bin_count
        self.body = nn.ModuleList(self.layers)
        self.output_size = channel_count
        self.context_frames = count_context_frames(configs)

    def compute_activations(self, features: Tensor) -> list[Tensor]:
        """Return the input and each layer's output, each (batch, channels, frequency, time)."""
        activations = [features.mT.contiguous()[..., None].permute(0, 3, 1, 2)]
        for layer in self.layers:
            outputs = layer(activations[-1])
            if layer.config.skip:
                outputs = outputs + activations[-layer.config.skip]
            activations.append(outputs if layer is self.layers[-1] else outputs.relu())
        return activations

    def forward(self, features: Tensor) -> Tensor:
        return self.compute_activations(features)[-1][:, :, 0].mT.float()


class VadNet(nn.Module):
    """A ConvNet with a short look-ahead, and a GRU that tracks the speech and noise levels."""

    def __init__(self, configs: Sequence[ConvLayerConfig] = VAD_LAYERS) -> None:
        super().__init__()
        self.encoder = ConvNet(configs)
        size = self.encoder.output_size
        self.gru = nn.GRU(size, size, batch_first=True)
        self.head = nn.Linear(2 * size, SUBSAMPLING_FACTOR * CLASS_COUNT)

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return logits (batch, frames, classes) and the GRU state (1, batch, size)."""
        encoded = self.encoder(features)
        with torch.autocast(features.device.type, enabled=False):
            recurrent, new_state = self.gru(encoded, state)
            logits = self.head(torch.cat([encoded, recurrent], dim=-1))
        return logits.reshape(len(features), -1, CLASS_COUNT), new_state
