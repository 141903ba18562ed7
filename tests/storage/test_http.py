"""HTTP URLs, against a server on the loopback interface."""

import base64
import http.server
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from batch_helpers import run_batch, write_call

from duologue.core.errors import InputError
from duologue.storage import retry
from duologue.storage.http import HttpStore

BODY = b"content"


@contextmanager
def run_server(respond, tls_context=None):
    """Serve `respond(request) -> (status, headers, body)`; yield the base URL and the requests."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.time = time.monotonic()
            requests.append(self)
            status, headers, body = respond(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(tls_context)}://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def download(url, store=None):
    with (store or HttpStore()).fetch_file(url) as path:
        return Path(path).read_bytes()


def test_signed_url_is_sent_unaltered_also_after_a_redirect():
    target = "/a%2Fb%3A.wav?sig=x%2Fy%3Az%3D&t=%7E+1"

    def respond(request):
        return (
            (302, {"Location": target}, b"") if request.path.startswith("/r") else (200, {}, BODY)
        )

    with run_server(respond) as (url, requests):
        assert download(f"{url}/r{target}") == BODY
    assert [request.path for request in requests] == [f"/r{target}", target]


def test_password_is_not_sent_to_another_origin():
    with (
        run_server(lambda request: (200, {}, BODY)) as (other_url, other_requests),
        run_server(lambda request: (302, {"Location": other_url}, b"")) as (url, requests),
    ):
        assert download(url.replace("//", "//ann:p%40ss@") + "/a.wav") == BODY
    assert requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    assert "Authorization" not in other_requests[0].headers


def test_dead_url_does_not_consume_the_retries_of_the_next(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_TIMEOUT_SECONDS", 1.0)

    def respond(request):
        attempt_count = sum(other.path == request.path for other in requests)
        return (200 if request.path == "/flaky" and attempt_count > 1 else 503), {}, BODY

    store = HttpStore()
    with run_server(respond) as (url, requests):
        with pytest.raises(InputError, match="HTTP 503"):
            download(f"{url}/dead", store)
        assert download(f"{url}/flaky", store) == BODY


def test_retry_after_is_honored():
    def respond(request):
        delay = {"/soon": 1, "/late": 3600}[request.path]
        return (200, {}, BODY) if len(requests) == 2 else (429, {"Retry-After": delay}, b"")

    with run_server(respond) as (url, requests):
        assert download(f"{url}/soon") == BODY
        with pytest.raises(InputError, match="run again in 3600 s"):
            download(f"{url}/late")
    first, second, _ = requests
    assert second.time - first.time >= 1


def test_incomplete_body_is_downloaded_again():
    def respond(request):
        return 200, {"Content-Length": len(BODY)}, BODY[:3] if len(requests) == 1 else BODY

    with run_server(respond) as (url, requests):
        assert download(f"{url}/a.wav") == BODY


def test_untrusted_certificate_is_named(program, tmp_path):
    path = tmp_path / "server.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    subprocess.run(
        [program("openssl"), *command.split(), "-keyout", path, "-out", path], check=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    with (
        run_server(lambda request: (200, {}, BODY), context) as (url, _),
        pytest.raises(InputError, match=r"certificate is not trusted \(self.signed"),
    ):
        download(f"{url}/a.wav")


@pytest.mark.parametrize("allows_head", [True, False])
def test_last_modified_avoids_a_second_download(tmp_path, allows_head):
    content = write_call(tmp_path / "a.wav").read_bytes()

    def respond(request):
        headers = {"Last-Modified": f"Mon, 04 Jan 2027 10:00:0{version} GMT"}
        if request.command == "HEAD" and not allows_head:
            return 403, {}, b""
        if request.headers["Range"]:
            return 206, headers | {"Content-Range": f"bytes 0-0/{len(content)}"}, content[:1]
        return 200, headers, content

    with run_server(respond) as (url, requests):
        for version, expected_count in [(0, 1), (0, 1), (1, 2)]:  # noqa: B007 (read by `respond`)
            run_batch(f"{url}/a.wav", tmp_path / "out")
            downloads = [r for r in requests if r.command == "GET" and not r.headers["Range"]]
            assert len(downloads) == expected_count
