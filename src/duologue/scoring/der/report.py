"""The text report of a TurnScore."""

from duologue.core.tables import format_percent, format_table
from duologue.scoring.der.measures import TurnScore
from duologue.scoring.rates import compute_ratio


def format_turn_score(score: TurnScore) -> str:
    """Return a table with a row per recording and a total, then the customer's scores."""
    rows = [["Recording", "Region s", "Scored s", "Missed %", "False %", "Confusion %"]]
    rows[0] += ["DER %", "JER %"]
    for name, part in [*score.recordings.items(), ("Total", score)]:
        errors = part.missed, part.false_alarm, part.confusion
        rates = [compute_ratio(seconds, part.scored) for seconds in errors] + [part.der, part.jer]
        rows.append(
            [name, _format_regions(part), f"{part.scored:.2f}", *map(format_percent, rates)]
        )
    text = format_table(rows)
    if customer := score.customer:
        text += (
            f"\n\nCustomer: recall {format_percent(customer.recall)}%, "
            f"precision {format_percent(customer.precision)}%, F {format_percent(customer.f)}%"
        )
    return text


def _format_regions(score: TurnScore) -> str:
    if not score.regions:
        return ""
    (start, _), (_, end) = score.regions[0], score.regions[-1]
    parts = f" in {len(score.regions)} parts" if len(score.regions) > 1 else ""
    return f"{start:.2f}-{end:.2f}{parts}"
