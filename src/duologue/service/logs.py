"""Logs as JSON lines. They hold no words, audio, file names, query strings or credentials."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("duologue.service")


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry |= describe_exception(error)
        return json.dumps(entry)


def describe_exception(error: BaseException) -> dict[str, object]:
    """Return the type and stack of `error`. Its message is omitted: it may quote a transcript."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        "stack": [f"{frame.filename}:{frame.lineno}" for frame in frames[-10:]],
    }


def configure_logging() -> None:
    """Send the service's records, and warnings from libraries, to stderr as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("python_multipart").disabled = True
    logging.getLogger("python_multipart.multipart").disabled = True  # It quotes request bodies.
    _logger.setLevel(logging.INFO)


def log_event(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Log `event`, a fixed identifier, with JSON-serializable `fields`."""
    _logger.log(level, event, extra={"fields": fields})
