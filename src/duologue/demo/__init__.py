"""The bundled call: two synthetic voices, each on a simulated telephone line."""

from pathlib import Path

AUDIO = Path(__file__).with_name("demo.opus")
TURNS = Path(__file__).with_name("demo.rttm")
WORDS = Path(__file__).with_name("demo.words.json")  # WhisperX's layout, with each word's speaker.
