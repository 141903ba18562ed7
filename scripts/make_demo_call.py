"""Synthesize the demo dialogue and write the files of `duologue.demo`.

pip install piper-tts onnx huggingface_hub
ORT_DISABLE_TELEMETRY=1 python scripts/make_demo_call.py
"""

import json
from itertools import groupby

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from duologue import demo
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.core.files import write_text
from duologue.core.types import Turn, Word, join_turns
from duologue.features.mel import SAMPLE_RATE
from duologue.formats.rttm import format_rttm
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.energy_vad import compute_speech_mask

SEED = 0
VOICES = {"agent": "ljspeech", "customer": "john"}
# Seconds since the last speech ended (negative: the speaker overlaps), the speaker, the words.
DIALOGUE = [
    (0.6, "agent", "Thank you for calling broadband support. How can I help you today?"),
    (0.6, "customer", "Hello. My internet keeps dropping every evening, and I work from home."),
    (0.5, "agent", "I'm sorry to hear that. Could you give me your account number, please?"),
    (0.8, "customer", "Yes, it's four seven two, nine one five."),
    (0.4, "agent", "Thank you. One moment while I test your line."),
    (3.4, "agent", "I can see twelve drops since Monday. Which light is showing on your router?"),
    (0.7, "customer", "It's orange right now. I've restarted it twice, and nothing changed."),
    (0.4, "agent", "That points to a faulty cable outside. We could send an engineer on Friday."),
    (-0.3, "customer", "Sorry, Friday is no good for me. Do you have anything sooner?"),
    (0.6, "agent", "Let me look. There's one visit free tomorrow, between eight and ten."),
    (0.4, "customer", "Perfect."),
    (0.4, "agent", "It's booked, and there's no charge. Is there anything else I can do?"),
    (0.6, "customer", "No, that's everything. Thanks very much for your help."),
    (0.4, "agent", "You're welcome. Goodbye."),
]


def load_voice(name: str) -> PiperVoice:
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    return PiperVoice.load(model, config, include_alignments=True)


def synthesize_speech(voice: PiperVoice, text: str) -> tuple[np.ndarray, list[Word]]:
    """Return 8 kHz samples of `text`, and its words, timed by the phoneme durations."""
    sentences = list(voice.synthesize(text, include_alignments=True))
    rate = sentences[0].sample_rate
    phonemes = [phoneme for sentence in sentences for phoneme in sentence.phoneme_alignments]
    edges = np.cumsum([0, *(phoneme.num_samples for phoneme in phonemes)]) / rate
    runs = groupby(range(len(phonemes)), lambda i: phonemes[i].phoneme not in "^$ .,?")
    word_phonemes = [list(run) for is_word, run in runs if is_word]
    words = [
        Word(edges[run[0]], edges[run[-1] + 1], word)
        for word, run in zip(text.split(), word_phonemes, strict=True)
    ]
    samples = np.concatenate([sentence.audio_float_array for sentence in sentences])
    return open_audio((samples, rate)).read()[:, 0], words


def trim_word(word: Word, speech: np.ndarray) -> Word:
    """Remove the pause that the synthesizer includes in a phoneme; `speech` is a 10 ms mask."""
    first = round(word.start * 100)
    speech_frames = first + np.flatnonzero(speech[first : round(word.end * 100)])
    return (
        word._replace(start=speech_frames[0] / 100, end=(speech_frames[-1] + 1) / 100)
        if len(speech_frames)
        else word
    )


def main() -> None:
    onnxruntime.set_seed(SEED)
    rng = np.random.default_rng(SEED)
    voices = {speaker: load_voice(name) for speaker, name in VOICES.items()}
    channels = {speaker: np.zeros(120 * SAMPLE_RATE, np.float32) for speaker in VOICES}
    segments, turns, end_time = [], [], 0.0
    for gap, speaker, text in DIALOGUE:
        samples, words = synthesize_speech(voices[speaker], text)
        offset = end_time + gap - words[0].start
        channels[speaker][round(offset * SAMPLE_RATE) :][: len(samples)] += 0.5 * samples
        end_time, speech = round(offset + words[-1].end, 2), compute_speech_mask(samples)
        words = [
            Word(round(offset + w.start, 2), round(offset + w.end, 2), w.word, speaker)
            for w in (trim_word(word, speech) for word in words)
        ]
        turns += [Turn(word.start, word.end, speaker) for word in words]
        word_entries = [word._asdict() for word in words]
        segments.append(
            {"start": words[0].start, "end": words[-1].end, "text": text, "words": word_entries}
        )
    length = round((end_time + 0.7) * SAMPLE_RATE)
    call = sum(
        TelephoneChannel.random(rng).apply(channel[:length], rng) for channel in channels.values()
    )
    write_audio(demo.AUDIO, 0.8 * call / np.abs(call).max(), SAMPLE_RATE, bit_rate=16_000)
    write_text(demo.TURNS, format_rttm(demo.AUDIO.stem, join_turns(turns)))
    write_text(demo.WORDS, json.dumps({"segments": segments}) + "\n")


if __name__ == "__main__":
    main()
