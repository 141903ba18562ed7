"""Parts of error and warning messages."""

from collections.abc import Iterable


def format_id_list(ids: Iterable[object], max_count: int = 10) -> str:
    """Return the first `max_count` IDs or line numbers, and how many more there are."""
    texts = list(map(str, ids))
    remainder = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder
