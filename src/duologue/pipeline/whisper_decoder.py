"""Batched decoding of 30-second windows with a Whisper model, through faster-whisper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.core.errors import Option, UsageError
from duologue.core.files import compute_file_digest
from duologue.pipeline.whisper_files import find_model_directory
from duologue.transcripts.types import AsrWord

_MAX_TOKEN_COUNT = 224  # Half of the decoder's context, which is all that Whisper generates.


class DecodedWindow(NamedTuple):
    """Whisper's output for one window.

    Attributes:
        tokens: Word pieces with their leading spaces, timed from the start of the window.
        compression_ratio: The size of the text relative to its zlib compression.
        is_truncated: Whether decoding stopped at the token limit.
    """

    tokens: list[AsrWord]
    language: str
    no_speech_probability: float = 0.0
    mean_log_probability: float = 0.0
    compression_ratio: float = 1.0
    is_truncated: bool = False


class WhisperDecoder:
    """A loaded Whisper model, in 8-bit integers on the CPU. It may be called from many threads.

    Args:
        model: See `find_model_directory`.

    Attributes:
        digest: The SHA-256 of the weights.
        languages: The supported language codes.

    Raises:
        UsageError: faster-whisper is not installed, or the model cannot be loaded.
    """

    def __init__(self, model: str) -> None:
        try:
            from faster_whisper import WhisperModel
        except ImportError:
            raise UsageError(
                t"{Option('transcribe')} needs faster-whisper",
                hint="run `pip install '.[transcribe]'` in duologue's directory",
            ) from None
        directory = find_model_directory(model)
        try:
            self._model = WhisperModel(str(directory), device="cpu", compute_type="int8")
        except Exception as error:  # CTranslate2 and the tokenizer share no exception type.
            raise UsageError(
                t"{Option('whisper', model)} cannot be loaded ({error})", hint="download it again"
            ) from None
        self.digest = compute_file_digest(directory / "model.bin")
        self.languages: list[str] = self._model.supported_languages

    def decode_windows(
        self, windows: Sequence[NDArray[np.float32]], language: str | None, beam_size: int
    ) -> list[DecodedWindow]:
        """Decode one batch, without sampling. Each window is encoded once.

        Args:
            windows: Mono samples at 16 kHz, at most 30 seconds each.
            language: A code from `languages`, or None to detect it.
            beam_size: 1 for greedy search.
        """
        from faster_whisper.tokenizer import Tokenizer
        from faster_whisper.transcribe import get_compression_ratio, get_suppressed_tokens

        model, extractor = self._model, self._model.feature_extractor
        padded = (np.pad(samples, (0, extractor.n_samples - len(samples))) for samples in windows)
        features = [extractor(samples)[:, : extractor.nb_max_frames] for samples in padded]
        encoded = model.encode(np.stack(features))
        if language is None and model.model.is_multilingual:
            language = _select_language(model.model.detect_language(encoded), windows)
        tokenizer = Tokenizer(
            model.hf_tokenizer, model.model.is_multilingual, "transcribe", language
        )
        results = model.model.generate(
            encoded,
            [[*tokenizer.sot_sequence, tokenizer.no_timestamps]] * len(windows),
            beam_size=beam_size,
            max_length=2 * _MAX_TOKEN_COUNT,
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            return_no_speech_prob=True,
        )
        token_ids = [[i for i in r.sequences_ids[0] if i < tokenizer.eot] for r in results]
        frame_counts = [max(len(samples) // extractor.hop_length, 2) for samples in windows]
        # Without this, all digits of a long number would share one start and one end.
        tokenizer.split_to_word_tokens = tokenizer.split_tokens_on_unicode
        alignments = model.find_alignment(tokenizer, token_ids, encoded, frame_counts)
        decoded = []
        for result, ids, pieces in zip(results, token_ids, alignments, strict=True):
            tokens = [
                AsrWord(
                    p["word"], float(p["start"]), float(p["end"]), round(float(p["probability"]), 3)
                )
                for p in pieces
            ]
            decoded.append(
                DecodedWindow(
                    tokens,
                    tokenizer.language_code,
                    result.no_speech_prob,
                    result.scores[0],
                    get_compression_ratio(tokenizer.decode(ids)),
                    len(result.sequences_ids[0]) >= _MAX_TOKEN_COUNT,
                )
            )
        return decoded


def _select_language(
    probabilities: Sequence[Sequence[tuple[str, float]]], windows: Sequence[NDArray[np.float32]]
) -> str:
    """Return the most probable language of a batch, weighting each window by its length."""
    scores: dict[str, float] = {}
    for window_probabilities, samples in zip(probabilities, windows, strict=True):
        for token, probability in window_probabilities:
            scores[token] = scores.get(token, 0.0) + probability * len(samples)
    return max(scores, key=scores.__getitem__).strip("<|>")
