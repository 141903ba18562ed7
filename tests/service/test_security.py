"""Access control, tested in process: no request here opens a socket."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient, WebSocketDenialResponse

from duologue.core.errors import DuologueError, UsageError
from duologue.service.security import AccessControl, create_listener, read_api_key


async def accept_socket(websocket):
    await websocket.accept()
    await websocket.close()


def create_client(api_key=None, **options):
    routes = [
        WebSocketRoute("/socket", accept_socket),
        Route("/{path:path}", lambda request: PlainTextResponse("ok")),
    ]
    app = AccessControl(Starlette(routes=routes), api_key=api_key, **options)
    return TestClient(app, base_url="http://127.0.0.1:8000")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example:8000"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "audio"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_host_and_origin_checks(headers, status):
    assert create_client().get("/", headers=headers).status_code == status


def test_api_key_guards_all_but_public_paths():
    client = create_client("secret", public_paths=["/health"])
    assert client.get("/health").status_code == 200
    for authorization in ["", "Bearer", "Bearer secre", "secret", "Basic !", "Basic c2VjcmV0"]:
        response = client.get("/", headers={"Authorization": authorization})
        assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
    assert client.get("/", auth=("anyone", "secret")).status_code == 200
    headers = {"Authorization": "Bearer secret", "Host": "calls.example"}
    assert client.get("/", headers=headers).status_code == 200
    assert client.get("/", headers=headers | {"Origin": "http://other.example"}).status_code == 403


def test_public_url_is_an_own_origin():
    client = create_client(public_url="https://calls.example/base")
    assert client.get("/", headers={"Origin": "https://calls.example"}).status_code == 200


def test_websocket_handshake_is_denied_with_a_status():
    with (
        pytest.raises(WebSocketDenialResponse) as denial,
        create_client("secret").websocket_connect("/socket"),
    ):
        pass
    assert denial.value.status_code == 401


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "calls.example"])
def test_non_loopback_host_requires_api_key(host, monkeypatch):
    monkeypatch.setenv("DUOLOGUE_API_KEY", " ")
    assert read_api_key("127.0.0.1") is None
    with pytest.raises(UsageError, match="DUOLOGUE_API_KEY"):
        read_api_key(host)
    monkeypatch.setenv("DUOLOGUE_API_KEY", "secret")
    assert read_api_key(host) == "secret"


def test_port_in_use_is_reported():
    with create_listener("127.0.0.1", 0) as listener, pytest.raises(DuologueError, match="in use"):
        create_listener("127.0.0.1", listener.getsockname()[1])
