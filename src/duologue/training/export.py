"""Conversion of the networks to 8-bit ONNX models, and back for further training."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from duologue.features.fbank import MEL_BIN_COUNT
from duologue.training.networks import (
    ConvLayer,
    ConvLayerConfig,
    ConvNet,
    VadNet,
    count_context_frames,
)

# Without VNNI, x86 sums two products in 16 bits. With 7-bit weights that sum cannot saturate, so
# every processor computes the same integers.
_MAX_WEIGHT = 63
_ACTIVATION_QUANTILE = 0.99999
# PyTorch orders the GRU's gates reset, update, new; ONNX orders them update, reset, new.
_GATE_ORDER = [1, 0, 2]


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add_constant(self, value: object, dtype: type, name: str | None = None) -> str:
        name = name or f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add_node(self, operator: str, inputs: Sequence[str], **attributes: object) -> str:
        output = f"value{len(self.nodes)}"
        domain = "com.microsoft" if operator == "QLinearAdd" else ""
        node = helper.make_node(operator, inputs, [output], domain=domain, **attributes)  # type: ignore[arg-type]
        self.nodes.append(node)
        return output

    def add_quantizer(self, values: Tensor, name: str) -> tuple[float, list[str]]:
        """Return the scale that covers `values`, and the names of the scale and the zero point."""
        sample = values.flatten()[:: values.numel() // 2_000_000 | 1].numpy()
        low, high = np.quantile(sample, [1 - _ACTIVATION_QUANTILE, _ACTIVATION_QUANTILE])
        scale = max(float(max(high, 0) - min(low, 0)), 1e-6) / 255
        zero_point = round(-min(float(low), 0) / scale)
        return scale, [
            self.add_constant(scale, np.float32, name),
            self.add_constant(zero_point, np.uint8),
        ]

    def serialize(
        self, encoder: ConvNet, output_shapes: dict[str, list[int | str]], state_size: int = 0
    ) -> np.ndarray:
        input_shapes: dict[str, list[int | str]] = {"features": [1, 1, MEL_BIN_COUNT, "frames"]}
        if state_size:
            input_shapes["state"] = [1, 1, state_size]
        inputs, outputs = (
            [helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, v) for k, v in shapes.items()]
            for shapes in (input_shapes, output_shapes)
        )
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        layers = json.dumps([asdict(layer.config) for layer in encoder.layers])
        helper.set_model_props(model, {"layers": layers})
        return np.frombuffer(model.SerializeToString(), np.uint8)


def fold_batch_norm(layer: ConvLayer) -> tuple[Tensor, Tensor]:
    """Return the kernel and the bias of the convolution that equals `layer` in evaluation mode."""
    norm = layer.norm
    assert norm.running_var is not None and norm.running_mean is not None
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return layer.kernel * gain[:, None, None, None], norm.bias - norm.running_mean * gain


def _set_weights(layer: ConvLayer, kernel: Tensor, bias: Tensor) -> None:
    """The inverse of `fold_batch_norm`, with rows of unit norm as at initialization."""
    matrix = kernel.permute(0, 2, 3, 1).flatten(1)
    gain = matrix.norm(dim=1).clamp(min=1e-8)
    layer.norm.reset_running_stats()
    layer.matrix.copy_(matrix / gain[:, None])
    layer.norm.weight.copy_(gain * (1 + layer.norm.eps) ** 0.5)
    layer.norm.bias.copy_(bias)


@torch.no_grad()
def project_output(network: ConvNet, projection: Tensor) -> None:
    """Change `network` so that its outputs are multiplied by the square matrix `projection`."""
    kernel, bias = fold_batch_norm(network.layers[-1])
    _set_weights(network.layers[-1], torch.tensordot(projection.T, kernel, 1), bias @ projection)


def _add_space_to_depth(
    graph: _GraphBuilder, value: str, pads: Sequence[int], fill: str, shape: Sequence[int]
) -> str:
    """Pad `value` (count, 1, frequency, time) with `fill`, and move its blocks into channels.

    `pads` is (frequency, time) before, then after. `shape` is (count, row_count, block_height,
    block_width) of the padded value.
    """
    count, row_count, height, width = shape
    all_pads = graph.add_constant([0, 0, *pads[:2], 0, 0, *pads[2:]], np.int64)
    value = graph.add_node("Pad", [value, all_pads, fill])
    for new_shape, permutation in (
        ([count, row_count, height, -1, width], [0, 1, 3, 2, 4]),
        ([count, row_count, -1, height * width], [0, 3, 1, 2]),
    ):
        value = graph.add_node("Reshape", [value, graph.add_constant(new_shape, np.int64)])
        value = graph.add_node("Transpose", [value], perm=permutation)
    return value


def _add_input_convolution(graph: _GraphBuilder, layer: ConvLayer, inputs: Sequence[str]) -> str:
    """Add the first layer as an equal convolution of stride 1 over blocks of its stride.

    ONNX Runtime takes over twice as long if the input has one channel. `inputs` are those of
    QLinearConv.
    """
    value, scale, zero_point, weights, *others = inputs
    config = layer.config
    kernel, stride = np.array(config.kernel), np.array(config.stride)
    block_counts = -(-kernel // stride)
    pads = [*layer.padding, *((block_counts - 1) * stride - layer.padding)]
    shape = [1, layer.output_bin_count + block_counts[0] - 1, *stride]
    value = _add_space_to_depth(graph, value, pads, zero_point, shape)
    shape = [config.channel_count, block_counts[0], *stride]
    weights = _add_space_to_depth(graph, weights, [0, 0, *(-kernel % stride)], "", shape)
    return graph.add_node("QLinearConv", [value, scale, zero_point, weights, *others])


def _add_encoder(graph: _GraphBuilder, network: ConvNet, features: Tensor) -> str:
    """Add `network`, with activation ranges measured on `features`; return its float output."""
    activations = network.eval().compute_activations(features)
    scale, quantizer = graph.add_quantizer(activations[0], "input_scale0")
    values = [[graph.add_node("QuantizeLinear", ["features", *quantizer]), *quantizer]]
    for index, layer in enumerate(network.layers):
        kernel, bias = fold_batch_norm(layer)
        weight_scales = kernel.abs().flatten(1).amax(dim=1).clamp(min=1e-6) / _MAX_WEIGHT
        weights = (kernel / weight_scales[:, None, None, None]).round()
        biases = (bias / weight_scales / scale).round().clamp(-(2**30), 2**30)
        # An output range that starts at 0 makes the requantization act as the ReLU.
        scale, quantizer = graph.add_quantizer(activations[index + 1], f"input_scale{index + 1}")
        conv_quantizer = quantizer
        if layer.config.skip:
            _, conv_quantizer = graph.add_quantizer(layer(activations[index]), f"sum_scale{index}")
        inputs = [
            *values[-1],
            graph.add_constant(weights.numpy(), np.int8, f"weights{index}"),
            graph.add_constant(weight_scales.numpy(), np.float32, f"weight_scales{index}"),
            graph.add_constant(np.zeros(len(weights)), np.int8),
            *conv_quantizer,
            graph.add_constant(biases.numpy(), np.int32, f"biases{index}"),
        ]
        if index == 0:
            output = _add_input_convolution(graph, layer, inputs)
        else:
            output = graph.add_node(
                "QLinearConv",
                inputs,
                strides=layer.config.stride,
                pads=layer.padding * 2,
                dilations=(1, layer.config.dilation),
            )
        if layer.config.skip:
            inputs = [output, *conv_quantizer, *values[-layer.config.skip], *quantizer]
            output = graph.add_node("QLinearAdd", inputs)
        values.append([output, *quantizer])
    return graph.add_node("DequantizeLinear", values[-1])


@torch.no_grad()
def export_embedder(network: ConvNet, features: Tensor) -> np.ndarray:
    """Return the bytes of the ONNX model.

    Args:
        network: The network, on the CPU.
        features: Typical input, shape (batch, frames, mel bins), which sets the activation ranges.
    """
    graph = _GraphBuilder()
    output = _add_encoder(graph, network, features)
    return graph.serialize(network, {output: [1, network.output_size, 1, "output_frames"]})


def _reorder_gates(weights: Tensor) -> Tensor:
    return weights.unflatten(0, (3, -1))[_GATE_ORDER].flatten(0, 1)


@torch.no_grad()
def export_vad(network: VadNet, features: Tensor) -> np.ndarray:
    """Return the bytes of the ONNX model; the arguments are those of `export_embedder`.

    The model drops `context_frames` output frames at either end before its GRU, so that passing
    the returned state to the next chunk gives the same result as one long input.
    """
    graph = _GraphBuilder()
    size, context = network.encoder.output_size, network.encoder.context_frames

    def add_indices(*values: int) -> str:
        return graph.add_constant(values, np.int64)

    encoded = _add_encoder(graph, network.encoder, features)
    encoded = graph.add_node("Transpose", [encoded], perm=[0, 2, 3, 1])
    encoded = graph.add_node("Reshape", [encoded, add_indices(-1, 1, size)])
    encoded = graph.add_node("Slice", [encoded, add_indices(context), add_indices(-context)])
    input_weights, state_weights, *biases = map(_reorder_gates, network.gru.parameters())
    inputs = [
        encoded,
        graph.add_constant(input_weights[None].numpy(), np.float32, "gru_input_weights"),
        graph.add_constant(state_weights[None].numpy(), np.float32, "gru_state_weights"),
        graph.add_constant(torch.cat(biases)[None].numpy(), np.float32, "gru_biases"),
        "",
        "state",
    ]
    recurrent = graph.add_node("GRU", inputs, hidden_size=size, linear_before_reset=1)
    graph.nodes[-1].output.append("new_state")
    recurrent = graph.add_node("Reshape", [recurrent, add_indices(-1, 1, size)])
    joined = graph.add_node("Concat", [encoded, recurrent], axis=2)
    head_weights = graph.add_constant(network.head.weight.T.numpy(), np.float32, "head_weights")
    head_biases = graph.add_constant(network.head.bias.numpy(), np.float32, "head_biases")
    logits = graph.add_node("Add", [graph.add_node("MatMul", [joined, head_weights]), head_biases])
    output_size = network.head.out_features
    logits = graph.add_node("Reshape", [logits, add_indices(1, 1, -1, output_size)])
    logits = graph.add_node("Transpose", [logits], perm=[0, 3, 1, 2])
    shapes: dict[str, list[int | str]] = {
        logits: [1, output_size, 1, "output_frames"],
        "new_state": [1, 1, size],
    }
    return graph.serialize(network.encoder, shapes, size)


def _import_float_embedder(model: onnx.ModelProto) -> ConvNet:
    """Read the graph of a format 1 model: Conv nodes, each followed by a ReLU or a residual sum."""
    tensors = {i.name: torch.tensor(numpy_helper.to_array(i)) for i in model.graph.initializer}
    summed_names = {node.input[0] for node in model.graph.node if node.op_type == "Add"}
    nodes = [node for node in model.graph.node if node.op_type == "Conv"]
    configs = []
    for node in nodes:
        channel_count, _, height, width = tensors[node.input[1]].shape
        attributes = {attribute.name: attribute.ints for attribute in node.attribute}
        strides, skip = attributes["strides"], int(node.output[0] in summed_names)
        stride, dilation = (strides[0], strides[1]), attributes["dilations"][1]
        configs.append(ConvLayerConfig(channel_count, (height, width), stride, dilation, skip))
    network = ConvNet(configs)
    for layer, node in zip(network.layers, nodes, strict=True):
        _set_weights(layer, tensors[node.input[1]], tensors[node.input[2]])
    return network.eval()


@torch.no_grad()
def restore_batch_norm(network: ConvNet, features: Tensor) -> None:
    """Give an imported network the statistics of `features`, without changing its output."""
    activations = network.eval().compute_activations(features)
    for layer, inputs in zip(network.layers, activations, strict=False):
        norm, outputs = layer.norm, layer(inputs)
        assert norm.running_var is not None and norm.running_mean is not None
        variances, means = torch.var_mean(outputs, dim=(0, 2, 3))
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.running_mean += (means - norm.bias) / gain
        norm.running_var.copy_(variances / gain**2)
        norm.weight.copy_(gain * (norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(means)


def _read_model(model: onnx.ModelProto) -> tuple[list[ConvLayerConfig], dict[str, Tensor]]:
    layers = json.loads({entry.key: entry.value for entry in model.metadata_props}["layers"])
    configs = [
        ConvLayerConfig(**fields | {name: tuple(fields[name]) for name in ("kernel", "stride")})
        for fields in layers
    ]
    initializers = model.graph.initializer
    return configs, {i.name: torch.tensor(numpy_helper.to_array(i)).float() for i in initializers}


def read_context_frames(model_bytes: np.ndarray) -> int:
    """Return the one-sided receptive field of an exported network, in output frames."""
    return count_context_frames(_read_model(onnx.load_model_from_string(model_bytes.tobytes()))[0])


def _load_encoder(network: ConvNet, tensors: dict[str, Tensor]) -> None:
    for index, layer in enumerate(network.layers):
        scales = tensors[f"weight_scales{index}"]
        kernel = tensors[f"weights{index}"] * scales[:, None, None, None]
        bias = tensors[f"biases{index}"] * scales * tensors[f"input_scale{index}"]
        _set_weights(layer, kernel, bias)


@torch.no_grad()
def import_embedder(model_bytes: np.ndarray) -> ConvNet:
    """Return the network of a model from `export_embedder` or of format 1, in evaluation mode."""
    model = onnx.load_model_from_string(model_bytes.tobytes())
    if not model.metadata_props:
        return _import_float_embedder(model)
    configs, tensors = _read_model(model)
    network = ConvNet(configs)
    _load_encoder(network, tensors)
    return network.eval()


@torch.no_grad()
def import_vad(model_bytes: np.ndarray) -> VadNet:
    """Return the network of a model from `export_vad`, in evaluation mode."""
    configs, tensors = _read_model(onnx.load_model_from_string(model_bytes.tobytes()))
    network = VadNet(configs)
    _load_encoder(network.encoder, tensors)
    weights = [tensors["gru_input_weights"][0], tensors["gru_state_weights"][0]]
    weights += tensors["gru_biases"][0].chunk(2)
    for parameter, value in zip(network.gru.parameters(), weights, strict=True):
        parameter.copy_(_reorder_gates(value))
    network.head.weight.copy_(tensors["head_weights"].T)
    network.head.bias.copy_(tensors["head_biases"])
    return network.eval()
