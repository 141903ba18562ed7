"""HTTP errors, with the body of OpenAI's API on every endpoint."""

from collections.abc import Mapping

from starlette.responses import JSONResponse

from duologue.core.errors import Diagnostic, InputError, UsageError


class ServiceError(Exception):
    """A request that the service refuses or cannot complete.

    Attributes:
        status: The HTTP status code.
        code: A stable identifier of the kind of error, such as `invalid_api_key`.
        message: The cause and the fix.
        param: The request parameter at fault, if there is one.
    """

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(status, code, message, param)
        self.status, self.code, self.message, self.param = status, code, message, param

    @classmethod
    def from_diagnostic(cls, error: Diagnostic) -> ServiceError:
        """Return a 400 for invalid options or input, and a 500 for any other failure."""
        if isinstance(error, UsageError):
            return cls(400, "invalid_value", str(error), error.option)
        if isinstance(error, InputError):
            return cls(400, "invalid_input", str(error), error.option)
        return cls(500, "internal_error", str(error))

    def to_dict(self) -> dict[str, str | None]:
        """Return the `error` object of a response body."""
        error_type = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            error_type = "rate_limit_error"
        return {"message": self.message, "type": error_type, "param": self.param, "code": self.code}

    def to_response(self, headers: Mapping[str, str] | None = None) -> JSONResponse:
        """Return the HTTP response, which can also deny a WebSocket handshake."""
        retry_header = {"Retry-After": "1"} if self.status in (429, 503) else {}
        return JSONResponse(
            {"error": self.to_dict()}, self.status, {**retry_header, **(headers or {})}
        )
