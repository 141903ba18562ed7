"""Recognizing a vendor's error response or job status, saved in place of a transcript."""

from typing import Any

from duologue.core.errors import InputError
from duologue.core.files import StrPath

_PENDING_STATUSES = {"queued", "processing", "running", "inprogress", "notstarted", "pending"}
_FAILED_STATUSES = {"error", "failed", "rejected", "deleted", "expired"}
_MESSAGE_KEYS = ("err_msg", "FailureReason", "message", "Message", "detail", "error")
_ERROR_CODE_KEYS = {"err_code", "__type", "code", "category", "statusCode"}


def reject_job_response(document: Any, path: StrPath) -> None:
    """Raise InputError if `document` reports a failed or unfinished job, or only describes one."""
    if not isinstance(document, dict):
        return
    job = document.get("TranscriptionJob") or document.get("job") or document
    job = job if isinstance(job, dict) else document
    status = str(job.get("status") or job.get("TranscriptionJobStatus") or "")
    normalized_status = status.lower().replace("_", "")
    has_error_code = bool(job.keys() & _ERROR_CODE_KEYS)
    message = _find_message(job) or _find_message(job.get("properties"))
    if normalized_status in _FAILED_STATUSES or job.get("error") or (has_error_code and message):
        raise InputError(
            f"is an error response ({(message or status)[:160]}), not a transcript",
            path=path,
            hint="fix the request and transcribe the recording again",
        )
    is_pending_operation = "name" in job and job.keys() <= {"name", "metadata", "done"}
    if (
        normalized_status in _PENDING_STATUSES
        or is_pending_operation
        or job.keys() == {"request_id"}
    ):
        raise InputError(
            f"is an unfinished job{f' (status {status})' if status else ''}, not a transcript",
            path=path,
            hint="wait until the job completes and download its result",
        )
    if (
        "TranscriptionJob" in document
        or document.keys() == {"job"}
        or job.keys() >= {"self", "links"}
    ):
        raise InputError(
            "describes a transcription job, and is not its transcript",
            path=path,
            hint="download the job's result file",
        )


def _find_message(entry: Any) -> str:
    """Return the first error message in `entry` or its nested error, on one line."""
    if isinstance(entry, dict):
        return next(filter(None, (_find_message(entry.get(key)) for key in _MESSAGE_KEYS)), "")
    return " ".join(entry.split()) if isinstance(entry, str) else ""
