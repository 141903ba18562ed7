"""The parameters that the paper leaves open or varies."""

from dataclasses import dataclass

from duologue.core.errors import UsageError
from duologue.core.types import Seconds


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Parameters of the i-vector method. Penalties are in nats, against 10 ms frame likelihoods.

    Attributes:
        detector_penalty: The cost of a transition between speech and silence in the VAD.
        shortest_sound: The minimum duration of speech and of silence.
        window: The window length. The paper's best is 5 s, but few turns are that long.
        overlap: The overlap of adjacent windows.
        starts: The number of k-medoids restarts.
        rounds: The maximum number of iterations of each forced alignment.
        shortest_turn: The minimum duration of a speaker's region.
        reach: The maximum shift of a boundary in one iteration.
        switch_penalties: (pause, penalty) points of the piecewise linear cost of a speaker change.

    Raises:
        UsageError: `overlap` is not shorter than `window`, or a count is below 1.
    """

    detector_penalty: float = 10.0
    shortest_sound: Seconds = 0.1
    window: Seconds = 2.0
    overlap: Seconds = 0.5
    starts: int = 20
    rounds: int = 20
    shortest_turn: Seconds = 0.2
    reach: Seconds = 5.0
    switch_penalties: tuple[tuple[Seconds, float], ...] = ((0.0, 40.0), (0.1, 15.0), (0.5, 1.0))

    def __post_init__(self) -> None:
        if not 0 <= self.overlap <= self.window - 0.01:
            raise UsageError(
                f"windows of {self.window} s cannot overlap by {self.overlap} s",
                hint="make the window longer than the overlap",
            )
        if min(self.starts, self.rounds) < 1:
            raise UsageError(
                f"starts is {self.starts} and rounds is {self.rounds}", hint="use 1 or more"
            )
