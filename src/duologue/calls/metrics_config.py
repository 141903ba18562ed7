"""The thresholds of the call metrics. They are options because vendors disagree on them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from duologue.core.types import Seconds


class MetricsConfig(NamedTuple):
    """See `Options` for the meaning of each field."""

    hold_seconds: Seconds = 30.0
    interruption_seconds: Seconds = 1.0
    monologue_pause_seconds: Seconds = 3.0
    backchannel_seconds: Seconds = 1.0

    @classmethod
    def from_provenance(cls, provenance: Mapping[str, Any]) -> Self:
        """Return the thresholds that a result records, with defaults for any that it lacks."""
        options = provenance.get("options")
        values = {name: options.get(name) for name in cls._fields if isinstance(options, dict)}
        return cls(**{name: v for name, v in values.items() if isinstance(v, int | float)})
