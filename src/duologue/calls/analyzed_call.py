"""A call's result together with the values that are derived from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from duologue.calls.metric_types import CallMetrics
from duologue.calls.metrics import build_metrics_row, compute_metrics
from duologue.calls.metrics_config import MetricsConfig
from duologue.calls.phrases import build_turn_lines
from duologue.core.result import CallResult
from duologue.core.text import Line


@dataclass(frozen=True, repr=False)
class AnalyzedCall(CallResult):
    """The input of the writers. Each derived value is computed once, on first use."""

    @cached_property
    def metrics(self) -> CallMetrics:
        """The conversation metrics, under the thresholds that `provenance` records."""
        return compute_metrics(self, MetricsConfig.from_provenance(self.provenance))

    @cached_property
    def lines(self) -> list[Line]:
        """Each turn with its words as text."""
        return build_turn_lines(self)

    def row(self) -> dict[str, Any]:
        """Return the call's row of calls.csv."""
        return build_metrics_row(self, self.metrics)
