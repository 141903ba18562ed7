"""The checks of one call, each with the time at which to start listening."""

from collections.abc import Sequence

from duologue.calls.call import Call
from duologue.calls.metric_types import Stretch
from duologue.core.text import join_words
from duologue.core.types import Seconds
from duologue.review.checks import Check, CheckState
from duologue.review.indexing import build_transcript
from duologue.review.metrics import METRICS
from duologue.review.summary import CallSummary
from duologue.view.content import Finding

LEAD_IN_SECONDS: Seconds = 2.0  # An event is played with the speech that led to it.
_STATE_ORDER = ("failed", "passed", "skipped")


def list_check_findings(call: Call, checks: Sequence[Check]) -> list[Finding]:
    """Return a finding for each of `checks`, the failed ones first."""
    summary = CallSummary.from_call(call)
    transcript = build_transcript(summary)
    findings = []
    for check in checks:
        if check.metric:
            value = summary.metric_values[check.metric]
            state = CheckState(int(check.evaluate_values(value)))
            detail = METRICS[check.metric].format(value)
            start = _find_event_start(call, check.metric) if state == CheckState.FAILED else None
        else:
            state, match = check.evaluate_transcript(transcript)
            detail, start = "not said", None
            if match:
                words = summary.words[match[0] : match[1] + 1]
                matched = (word.word for word in words if word.speaker == words[0].speaker)
                detail, start = f"“{join_words(matched)}”", words[0].start
            elif state == CheckState.FAILED:  # The part of the call in which it was expected.
                start = max(call.duration - (check.last_seconds or call.duration), 0)
        if state == CheckState.SKIPPED:
            detail = "does not apply"
        findings.append(Finding("Checks", check.name, detail, start, state=state.name.lower()))
    return sorted(findings, key=lambda finding: _STATE_ORDER.index(finding.state))


def _find_event_start(call: Call, metric: str) -> Seconds | None:
    """Return the time of the longest event behind `metric`, or None if it has no events."""
    metrics = call.metrics
    role = metric.partition("_")[0]
    excluded_ids = {s.id for s in call.speakers if role in ("agent", "customer") and s.role != role}
    stretches: Sequence[Stretch]
    if "hold" in metric:
        stretches = metrics["hold_stretches"]
    elif "dead_air" in metric:
        stretches = [s for s in metrics["non_talk_stretches"] if s not in metrics["hold_stretches"]]
    elif metric in ("silence", "non_talk"):
        stretches = metrics["non_talk_stretches"]
    elif "interruption" in metric:
        stretches = [
            s for s in metrics["interruption_stretches"] if s["speaker"] not in excluded_ids
        ]
    elif "monologue" in metric:
        stretches = [s for s in metrics["monologue_stretches"] if s["speaker"] not in excluded_ids]
    else:
        return None
    longest = max(stretches, key=lambda s: s["end"] - s["start"], default=None)
    return max(longest["start"] - LEAD_IN_SECONDS, 0) if longest else None
