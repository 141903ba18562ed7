"""Access control: the listening address, the API key, and the Host and Origin checks."""

import base64
import hmac
import ipaddress
import os
import socket
from collections.abc import Callable, Container
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from duologue.core.errors import DuologueError, Option, UsageError
from duologue.service.errors import ServiceError

API_KEY_VARIABLE = "DUOLOGUE_API_KEY"
DEFAULT_HOST = "127.0.0.1"


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address. DNS is not consulted."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_api_key(host: str) -> str | None:
    """Return the API key from the environment, for a server that will listen on `host`.

    Raises:
        UsageError: `host` is not a loopback address and the key is unset or blank.
    """
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip() or None
    if api_key is None and not is_loopback(host):
        raise UsageError(
            t"{Option('host', host)} is reachable from other machines",
            hint=f"set {API_KEY_VARIABLE} to a long random secret, or use {DEFAULT_HOST}",
        )
    return api_key


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket; port 0 selects a free port.

    Raises:
        DuologueError: The address is in use or is not one of this machine's.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise DuologueError(
            f"cannot listen on {host} port {port} ({error.strerror or error})",
            hint=t"check the address, or choose another {Option('port')}",
        ) from None
    # Accepted sockets inherit it; asyncio sets it only on sockets that it creates itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_listener_url(listener: socket.socket) -> str:
    """Return the `http://HOST:PORT` of `listener`."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class AccessControl:
    """ASGI middleware that rejects other origins, rebound host names and missing API keys.

    Without `api_key`, the Host header must name loopback, which defeats DNS rebinding. With it, any
    Host is accepted, as a load balancer requires: a rebound page does not have the key.

    Args:
        app: The protected application.
        api_key: Required as a Bearer token or, from a browser, as the password of HTTP Basic.
        public_paths: Paths that need no key.
        public_url: The URL that a reverse proxy exposes; its origin counts as the server's own.
        is_signed: Returns whether a request has another credential, which replaces the key.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        api_key: str | None,
        public_paths: Container[str] = (),
        public_url: str | None = None,
        is_signed: Callable[[HTTPConnection], bool] | None = None,
    ) -> None:
        self._app = app
        self._api_key = None if api_key is None else os.fsencode(api_key)
        self._public_paths = public_paths
        self._public_authority = urlsplit(public_url).netloc.lower() if public_url else None
        self._is_signed = is_signed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = None if scope["type"] == "lifespan" else self._find_error(HTTPConnection(scope))
        if error is None:
            await self._app(scope, receive, send)
            return
        challenge = {"WWW-Authenticate": 'Basic realm="duologue", charset="UTF-8"'}
        await error.to_response(challenge if error.status == 401 else None)(scope, receive, send)

    def _find_error(self, connection: HTTPConnection) -> ServiceError | None:
        if self._is_cross_origin(connection):
            return ServiceError(403, "forbidden_origin", "requests from other origins are refused")
        if self._is_signed and self._is_signed(connection):
            return None
        if self._api_key is None:
            if is_loopback(_parse_host_name(connection.headers.get("host", ""))):
                return None
            return ServiceError(
                403,
                "forbidden_host",
                f"the Host header is not loopback; set {API_KEY_VARIABLE} to allow other names",
            )
        credential = _parse_credential(connection.headers.get("authorization", ""))
        is_public = connection.scope["path"] in self._public_paths
        if is_public or hmac.compare_digest(credential, self._api_key):
            return None
        return ServiceError(
            401,
            "invalid_api_key",
            "the API key is missing or wrong; send Authorization: Bearer KEY",
        )

    def _is_cross_origin(self, connection: HTTPConnection) -> bool:
        headers = connection.headers
        if (origin := headers.get("origin")) is not None:
            authority = origin.partition("://")[2].lower()
            own_authorities = (headers.get("host", "").lower(), self._public_authority)
            return not authority or authority not in own_authorities
        # Browsers send no Origin for <audio>, <script> or <iframe>. Following a link is allowed.
        is_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return is_other_site and headers.get("sec-fetch-dest") != "document"


def _parse_host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


def _parse_credential(authorization: str) -> bytes:
    """Return the Bearer token or the Basic password in an Authorization header, or b''."""
    scheme, _, value = authorization.partition(" ")
    credential = value.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credential).partition(b":")[2]
        except ValueError:
            return b""
    return credential if scheme.lower() == "bearer" else b""
