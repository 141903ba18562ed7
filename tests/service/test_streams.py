"""The WebSocket endpoints of a real server, against the Python API."""

import base64
import hmac
import io
import json
import socket
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import soundfile
from service_process import run_service, wait_until
from synthetic_speech import build_conversation
from websockets.exceptions import ConnectionClosed, InvalidStatus

import duologue
from duologue import demo
from duologue.audio import open_audio


def encode_raw(samples, subtype):
    soundfile.write(buffer := io.BytesIO(), samples, 8000, subtype, format="RAW")
    return buffer.getvalue()


PCM = encode_raw(open_audio(demo.AUDIO).read()[: 15 * 8000], "PCM_16")


def compute_events(data, raw, **options):
    with duologue.Diarizer().open_stream(raw=raw, **options) as stream:
        events = [*stream.feed(data), *stream.flush(), stream.build_result_event()]
    return [json.loads(event.to_json()) for event in events]


def receive_events(websocket):
    """Return the events up to the result or the close."""
    events = []
    with suppress(ConnectionClosed):
        while not events or events[-1]["type"] != "result":
            events.append(json.loads(websocket.recv(60)))
    return events


def receive_close(websocket):
    with pytest.raises(ConnectionClosed) as raised:
        websocket.recv(60)
    return raised.value.rcvd


def get_denial_status(service, path, headers=None):
    with pytest.raises(InvalidStatus) as raised, service.connect(path, headers):
        pass
    return raised.value.response.status_code


@pytest.mark.parametrize(("packet_size", "end"), [(321, '{"type": "end"}'), (10**6, b"")])
def test_events_equal_those_of_the_library(service, packet_size, end):
    with service.connect("/v1/stream?raw=s16le:8000:1&recording=a&first=customer") as websocket:
        for offset in range(0, len(PCM), packet_size):
            websocket.send(PCM[offset : offset + packet_size])
        first_event = json.loads(websocket.recv(60))  # It arrives before the input ends.
        websocket.send(end)
        events = [first_event, *receive_events(websocket)]
        assert receive_close(websocket).code == 1000
    assert events == compute_events(PCM, "s16le:8000:1", recording="a", first="customer")
    assert {"segment", "speaker", "result"} <= {event["type"] for event in events}


def test_empty_stream_ends_normally(service):
    with service.connect("/v1/stream") as websocket:
        websocket.send(b"")
        assert receive_events(websocket)[-1]["result"]["turns"] == []
        assert receive_close(websocket).code == 1000


@pytest.mark.parametrize(
    "query",
    ["raw=mp3", "raw=s16le:1:1", "latency=0", "latency=nan", "voices=team.npz", "transcribe=1"],
)
def test_bad_parameters_deny_the_handshake(service, query):
    assert get_denial_status(service, f"/v1/stream?{query}") == 400


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/events", "/v1/twilio"])
def test_handshake_needs_the_key_and_the_own_origin(service, path):
    assert get_denial_status(service, path, {}) == 401
    assert get_denial_status(service, path, service.headers | {"Origin": "http://a.example"}) == 403


@pytest.mark.parametrize(
    ("raw", "message", "code", "reason"),
    [
        ("s16le:8000", "hello", 1007, "must be binary"),
        ("f32le:8000", np.full(8, np.nan, "<f4").tobytes(), 1007, "NaN"),
        ("u8:4000", b"\x80" * 4000 * 101, 1008, "limit of 100 s"),
    ],
    ids=["text", "nan", "duration"],
)
def test_bad_message_ends_only_its_own_stream(service, raw, message, code, reason):
    with service.connect("/v1/stream") as other, service.connect(f"/v1/stream?raw={raw}") as bad:
        other.send(PCM)
        bad.send(bytes(8000))
        bad.send(message)
        assert [event["type"] for event in receive_events(bad)][-2:] == ["error", "result"]
        close = receive_close(bad)
        assert (close.code, reason in close.reason) == (code, True)
        other.send(b"")
        assert receive_events(other)[-1]["result"]["duration"] == 15


def test_dropped_call_gives_its_result_to_a_subscriber(service):
    with service.connect("/v1/events?recording=dropped") as subscriber:
        with service.connect("/v1/stream?recording=other") as websocket:
            websocket.send(PCM)
        with service.connect("/v1/stream?recording=dropped") as websocket:
            websocket.send(PCM)
            websocket.socket.shutdown(socket.SHUT_WR)
            events = receive_events(subscriber)
    assert {event["recording"] for event in events} == {"dropped"}
    assert (events[0]["type"], events[-2]["code"]) == ("start", "disconnected")
    assert events[-1]["result"]["duration"] == 15
    wait_until(lambda: service.get_metric("duologue_active_streams") == 0)
    wait_until(lambda: service.get_metric("duologue_active_subscribers") == 0)


def sign_twilio_url(library, url, token="test-token", algorithm=None):
    validator = library("twilio.request_validator").RequestValidator(token)
    headers = {"X-Twilio-Signature": validator.compute_signature(url, {}, algorithm)}
    settings = {"X-Twilio-Webhooks-Signature-Settings": f"key=k,algorithm={algorithm}"}
    return headers | (settings if algorithm else {})


def build_start_message(**fields):
    media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {"callSid": "CA1", "streamSid": "MZ1", "tracks": ["inbound", "outbound"]}
    return json.dumps({"event": "start", "start": start | {"mediaFormat": media_format} | fields})


def test_twilio_call_with_both_tracks_and_a_gap(service, library):
    legs = build_conversation(["agent", "customer"] * 2)[0]
    samples = np.c_[legs["customer"], legs["agent"]]
    samples = samples[: len(samples) // 160 * 160]
    samples[16_000:24_000] = 0
    data = encode_raw(samples, "ULAW")
    headers = sign_twilio_url(library, "wss://127.0.0.1/v1/twilio")
    with (
        service.connect("/v1/events?recording=CA1") as subscriber,
        service.connect("/v1/twilio", headers) as websocket,
    ):
        websocket.send('{"event": "connected", "protocol": "Call", "version": "1.0.0"}')
        websocket.send(build_start_message(customParameters={"agent_channel": "right", "crm": "7"}))
        for index in [*range(100), *range(150, len(samples) // 160)]:
            for channel, track in enumerate(["inbound", "outbound"]):
                payload = base64.b64encode(data[channel::2][index * 160 : (index + 1) * 160])
                media = {"track": track, "chunk": str(index + 1), "timestamp": str(index * 20)}
                media["payload"] = payload.decode()
                websocket.send(json.dumps({"event": "media", "media": media}))
        websocket.send('{"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "1"}}')
        websocket.send('{"event": "stop", "stop": {"callSid": "CA1"}}')
        assert receive_close(websocket).code == 1000  # Twilio is sent no event.
        start, *events = receive_events(subscriber)
    assert start["parameters"]["crm"] == "7"
    expected = compute_events(data, "ulaw:8000:2", recording="CA1", agent_channel="right")
    assert events == [{"recording": "CA1"} | event for event in expected]


def test_twilio_signature_opens_only_its_own_endpoint(service, library):
    url = "wss://127.0.0.1/v1/twilio"
    with service.connect(
        "/v1/twilio", sign_twilio_url(library, url + "/", algorithm="HMAC_SHA256")
    ):
        pass
    assert get_denial_status(service, "/v1/twilio", sign_twilio_url(library, url, "wrong")) == 401
    assert get_denial_status(service, "/v1/events", sign_twilio_url(library, url)) == 401
    assert get_denial_status(service, "/v1/twilio") == 403


@pytest.mark.parametrize(
    "messages",
    [
        ["{"],
        ['{"event": "media", "media": {"timestamp": "0", "payload": ""}}'],
        [build_start_message(mediaFormat={"sampleRate": 16000})],
        [build_start_message(customParameters={"speakers": "two"})],
        [build_start_message()] * 2,
        [build_start_message(), '{"event": "media", "media": {"timestamp": "0", "payload": "!"}}'],
    ],
)
def test_malformed_twilio_message_closes_with_1007(service, library, messages):
    with service.connect("/v1/twilio", sign_twilio_url(library, "wss://127.0.0.1/v1/twilio")) as ws:
        for message in messages:
            ws.send(message)
        assert receive_close(ws).code == 1007


@contextmanager
def run_webhook_receiver():
    """Yield a URL that fails its first request, and the (signature, body) of the later ones."""
    requests, statuses = [], iter([503])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := next(statuses, 204)) == 204:
                requests.append((self.headers["X-Duologue-Signature"], body))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/events", requests
        server.shutdown()


def test_shutdown_delivers_results_to_the_client_and_the_webhook(tmp_path):
    with (
        run_webhook_receiver() as (url, requests),
        run_service(tmp_path, "--webhook", url, DUOLOGUE_WEBHOOK_SECRET="secret") as service,
        service.connect("/v1/stream?recording=a") as websocket,
    ):
        websocket.send(PCM)
        events = [json.loads(websocket.recv(60))]
        service.process.terminate()
        events += receive_events(websocket)
        assert receive_close(websocket).code == 1012
        assert service.process.wait(30) == 0
    assert [event["type"] for event in events[-2:]] == ["error", "result"]
    delivered = [event for _, body in requests for event in json.loads(body)["events"]]
    assert delivered[1:] == [{"recording": "a"} | event for event in events]
    for signature, body in requests:
        assert signature == "sha256=" + hmac.new(b"secret", body, "sha256").hexdigest()


def test_stream_limit_and_idle_timeout(tmp_path):
    with run_service(tmp_path, "--max-streams=1", "--idle-timeout=2") as service:
        with service.connect("/v1/stream") as websocket:
            assert get_denial_status(service, "/v1/stream") == 429
            websocket.send(PCM[:16000])
            assert receive_events(websocket)[-1]["result"]["duration"] == 1
            close = receive_close(websocket)
        assert (close.code, "idle" in close.reason) == (1008, True)
        wait_until(lambda: service.get_metric("duologue_active_streams") == 0)
        assert '"level": "error"' not in service.read_log()
