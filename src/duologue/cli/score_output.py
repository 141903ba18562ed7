"""Standard output of the scoring commands."""

import sys


def print_text(text: str, end: str = "\n") -> None:
    """Print `text` as UTF-8, with lone surrogates as the bytes that they stand for."""
    sys.stdout.buffer.write((text + end).encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def print_json(document: object) -> None:
    """Print `document` on one line."""
    import json  # Most runs print text.

    print_text(json.dumps(document))
