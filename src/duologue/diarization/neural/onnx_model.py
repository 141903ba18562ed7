"""Chunked ONNX Runtime inference of a convolutional network over features of any length."""

import os
from collections.abc import Callable

import numpy as np

from duologue.features.mel import Floats

_CHUNK_OUTPUT_FRAMES = 768


class OnnxModel:
    """An ONNX model evaluated on one thread, in overlapping chunks.

    A recurrent model has a second input and output, its state, and omits the context from its
    output.

    Args:
        model_bytes: The serialized model.
        context_output_frames: Its one-sided receptive field.
        subsampling_factor: Input frames per output frame.

    Raises:
        ValueError: `model_bytes` is not an ONNX model.
    """

    def __init__(
        self,
        model_bytes: bytes,
        *,
        context_output_frames: int,
        subsampling_factor: int,
    ) -> None:
        # Imported with the first model, so that the ivector method and `--turns` do not load it.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # A pattern serves only inputs of the same length.
        options.log_severity_level = 4  # Errors are raised, so they need not be logged.
        try:
            self._session = onnxruntime.InferenceSession(
                model_bytes, options, ["CPUExecutionProvider"], enable_fallback=0
            )
        except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
            raise ValueError(
                f"model_bytes ({len(model_bytes)} bytes) is not a valid ONNX model: {error}"
            ) from error
        self._context_output_frames = context_output_frames
        self._subsampling_factor = subsampling_factor
        self.output_dim: int = self._session.get_outputs()[0].shape[1]
        self.initial_state: Floats | None = None
        for state in self._session.get_inputs()[1:]:
            self.initial_state = np.zeros(state.shape, np.float32)

    def run_chunk(
        self, features: Floats, state: Floats | None = None
    ) -> tuple[Floats, Floats | None]:
        """Return the output for `features` (frame_count, mel_bin_count), and the new state."""
        if padding := -len(features) % self._subsampling_factor:
            features = features.take(np.arange(len(features) + padding), axis=0, mode="clip")
        inputs = {"features": features.T[None, None]} | ({} if state is None else {"state": state})
        output, *states = self._session.run(None, inputs)
        return output[0, :, 0].T, next(iter(states), None)

    def run(self, get_features: Callable[[slice], Floats], frame_count: int) -> Floats:
        """Return the output, shape (ceil(frame_count / subsampling_factor), output_dim).

        Args:
            get_features: Returns a slice of the input, shape (slice_length, mel_bin_count).
            frame_count: The length of the input, at least 1.
        """
        factor, context = self._subsampling_factor, self._context_output_frames
        outputs = np.empty((-(-frame_count // factor), self.output_dim), np.float32)
        state = self.initial_state
        for start in range(0, len(outputs), _CHUNK_OUTPUT_FRAMES):
            end = min(start + _CHUNK_OUTPUT_FRAMES, len(outputs))
            offset = min(start, context)
            chunk = get_features(slice((start - offset) * factor, (end + context) * factor))
            if state is not None:
                frames = np.arange(-context * factor, (end - start + context) * factor)
                chunk, offset = chunk.take(frames + offset * factor, axis=0, mode="clip"), 0
            output, state = self.run_chunk(chunk, state)
            outputs[start:end] = output[offset : offset + end - start]
        return outputs
