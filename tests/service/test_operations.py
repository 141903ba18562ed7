"""Overload, stalled clients, crashes and shutdown, on servers that the tests start."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from service_process import run_service, wait_until

from duologue import demo

FILES = {"file": ("call.flac", demo.AUDIO.read_bytes())}


def post_call(service, **options):
    return service.client.post("/v1/diarize", files=FILES, **options)


def wait_for_jobs(service, count):
    wait_until(lambda: sum(any(path.iterdir()) for path in service.list_uploads()) == count)
    service.client.get("/health")


def test_crash_costs_one_request_and_a_full_queue_answers_429(tmp_path):
    with run_service(tmp_path, "--max-queue=1") as service, ThreadPoolExecutor() as executor:
        (pid,) = service.list_worker_pids()
        # An hour of audio keeps the worker busy for seconds.
        files = {"file": ("long.ulaw", bytes(range(256)) * 112_500)}
        futures = [executor.submit(service.client.post, "/v1/diarize", files=files)]
        wait_until(lambda: any((path / "started").exists() for path in service.list_uploads()))
        os.kill(pid, signal.SIGSTOP)
        futures.append(executor.submit(post_call, service))
        wait_for_jobs(service, 2)
        response = post_call(service)
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        os.kill(pid, signal.SIGKILL)
        assert [future.result().status_code for future in futures] == [500, 200]
        assert service.list_uploads() == []

        (pid,) = service.list_worker_pids()
        os.kill(pid, signal.SIGKILL)  # The crash of an idle worker costs none.
        assert post_call(service).status_code == 200
        assert service.get_metric("duologue_worker_restarts_total") == 2


def test_stalled_upload_abandoned_job_and_job_timeout_free_their_slots(tmp_path):
    with run_service(tmp_path, "--idle-timeout=0.3") as service:
        address = urlsplit(service.url)
        with socket.create_connection((address.hostname, address.port)) as connection:
            connection.sendall(
                b"POST /v1/diarize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
                b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
            )
            assert connection.recv(100).startswith(b"HTTP/1.1 408")
        os.kill(*service.list_worker_pids(), signal.SIGSTOP)
        with pytest.raises(httpx.ReadTimeout):
            post_call(service, timeout=1)
        assert post_call(service).status_code == 200
        assert service.get_metric("duologue_active_uploads") == 0
    (directory := tmp_path / "second").mkdir()
    with run_service(directory, "--job-timeout=0.001") as service:
        assert post_call(service).json()["error"]["code"] == "job_timeout"


def test_shutdown_finishes_running_requests(tmp_path):
    with run_service(tmp_path) as service, ThreadPoolExecutor() as executor:
        (pid,) = service.list_worker_pids()
        os.kill(pid, signal.SIGSTOP)
        future = executor.submit(post_call, service)
        wait_for_jobs(service, 1)
        service.process.terminate()
        os.kill(pid, signal.SIGTERM)  # As systemd does.
        wait_until(lambda: service.client.get("/health").status_code == 503)
        assert post_call(service).status_code == 503
        os.kill(pid, signal.SIGCONT)
        assert future.result().status_code == 200
        assert service.process.wait(30) == 0
    assert not list((tmp_path / "temporary").iterdir())


def test_workers_remove_the_uploads_of_a_killed_server(tmp_path):
    with run_service(tmp_path) as service:
        service.process.kill()
        wait_until(lambda: not list(tmp_path.glob("temporary/duologue-*")))


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--webhook=ftp://127.0.0.1"], 2, "http or https"),
        (["--voices=missing.npz"], 1, "missing.npz"),
        (["--cues=missing.toml"], 1, "missing.toml"),
    ],
)
def test_bad_settings_stop_the_start(arguments, status, text):
    command = [sys.executable, "-m", "duologue", "serve", "--port=0", "--workers=1", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, text in process.stderr) == (status, True)
    assert "Traceback" not in process.stderr
