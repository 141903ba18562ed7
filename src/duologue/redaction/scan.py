"""The measurements that redaction takes from the audio, in a pass that others can share."""

from collections.abc import Iterable, Iterator

from duologue.audio.blocks import AudioBlock
from duologue.redaction.bursts import PowerMeter
from duologue.redaction.keypad import KeypadDetector


class AudioScan:
    """The keypad tones and the frame powers of one recording.

    Attributes:
        is_complete: Whether `observe_blocks` has reached the end of the recording.
    """

    def __init__(self) -> None:
        self.keypad_detector = KeypadDetector()
        self.power_meter = PowerMeter()
        self.is_complete = False

    def observe_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Yield all of a recording's 8 kHz `blocks` unchanged, measuring each one."""
        for block in blocks:
            self.keypad_detector.update(block)
            self.power_meter.update(block)
            yield block
        self.is_complete = True
