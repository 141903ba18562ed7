"""Distinguishing an output that a crash truncated from one that the user edited."""

_DISK_BLOCK_BYTES = 4096


def is_truncated(content: bytes, expected: bytes | None) -> bool:
    """Return whether `content` is an incomplete write of `expected`.

    After a power failure, a file can be empty, end at a block boundary, or end in zeros. A file
    that only lacks whole lines at its end counts as edited, unless it is JSON.

    Args:
        content: The file's content, which does not have its recorded digest.
        expected: What was written, or None if that is unknown. It is then assumed to be a result
            JSON or an RTTM.
    """
    prefix = content.rstrip(b"\0")
    if not prefix:
        return True
    if expected is None:
        if prefix.startswith(b"SPEAKER "):
            return not prefix.rstrip().endswith(b"<NA> <NA>") and not prefix.endswith(b"\n")
        return b'{\n  "format"'.startswith(prefix[:12]) and b"\n}" not in prefix
    if not expected.startswith(prefix):
        return False
    ends_with_line = prefix.endswith(b"\n") or expected[len(prefix) :][:1] in b"\r\n"
    return (
        prefix != content
        or not ends_with_line
        or len(prefix) % _DISK_BLOCK_BYTES == 0
        or expected.startswith(b"{")
    )
