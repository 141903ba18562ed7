"""UEM: the regions to score, one `file channel start end` per line."""

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.intervals import Interval
from duologue.formats.rttm import ChannelKey
from duologue.formats.text_file import enumerate_lines, parse_interval, read_text


def read_uem(path: StrPath) -> dict[ChannelKey, list[Interval]]:
    """Return the regions of each recording and channel, in seconds.

    Raises:
        InputError: The file is unreadable or a line is malformed.
    """
    regions: dict[ChannelKey, list[Interval]] = {}
    for line_number, line in enumerate_lines(read_text(path), (";", "#")):
        fields = line.split()
        if len(fields) != 4:
            raise InputError(
                "not a UEM line", path=path, line=line_number, hint="write file channel start end"
            )
        recording, channel, start, end = fields
        interval = parse_interval(start, end, path, line_number)
        regions.setdefault((recording, channel), []).append(interval)
    return regions
