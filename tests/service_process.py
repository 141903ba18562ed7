"""Runs `duologue serve` as a child process, on a free loopback port."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from websockets.sync.client import connect

_SECRET_VARIABLES = ("DUOLOGUE_API_KEY", "DUOLOGUE_WEBHOOK_SECRET", "TWILIO_AUTH_TOKEN")


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(0.02)
    return value


class ServiceProcess:
    def __init__(self, process, directory, api_key):
        self.process, self.directory = process, directory
        wait_until(lambda: "listening" in self.read_log() or process.poll() is not None)
        assert process.poll() is None, self.read_log()
        self.url = json.loads(self.read_log().splitlines()[-1])["url"]
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.client = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=120, trust_env=False
        )

    def read_log(self):
        return (self.directory / "log").read_text()

    def list_uploads(self):
        return list(self.directory.glob("temporary/duologue-*/*"))

    def get_metric(self, name):
        lines = self.client.get("/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(name)), 0)

    def list_worker_pids(self):
        files = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        pids = [int(pid) for file in files for pid in file.read_text().split()]
        return [pid for pid in pids if "LokyProcess" in Path(f"/proc/{pid}/cmdline").read_text()]

    def connect(self, path, headers=None):
        url = self.url.replace("http", "ws") + path
        headers = self.headers if headers is None else headers
        return connect(url, additional_headers=headers, proxy=None, max_queue=None)


@contextmanager
def run_service(directory, *arguments, **variables):
    (directory / "temporary").mkdir()
    environment = {k: v for k, v in os.environ.items() if k not in _SECRET_VARIABLES}
    environment |= {"TMPDIR": str(directory / "temporary"), "no_proxy": "127.0.0.1", **variables}
    command = [sys.executable, "-m", "duologue", "serve", "--port=0", "--workers=1", *arguments]
    with (directory / "log").open("w") as log_file:
        process = subprocess.Popen(list(map(str, command)), stderr=log_file, env=environment)
    try:
        service = ServiceProcess(process, directory, variables.get("DUOLOGUE_API_KEY"))
        with service.client:
            yield service
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
