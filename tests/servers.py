"""A original S3 server and a original Dask cluster, on the loopback interface alone."""

import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector

from batch_helpers import (
    wait_until,
)

HOST = "127.0.0.1"
KEY, SECRET = "made-up-key", "made-up-secret"


def find_free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def build_s3_environment(port):
    """Set every variable, so that the client looks nowhere else for an address or a key."""
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",  # The tests cover duologue's retries, not the client's.
        "NO_PROXY": HOST,
    }


@contextmanager
def run_server(command, log, env=None):
    with log.open("ab") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env=os.environ | (env or {}),
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def run_seaweedfs(weed, directory):
    """Yields the port of its S3 gateway."""
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (directory / "s3.json").write_text(
        json.dumps({"identities": [identity | {"actions": ["Admin"]}]})
    )
    parts = ["s3", "master", "volume", "filer"]
    flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = find_free_ports(len(flags))
    command = [
        *(weed, "server", "-s3", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"),
        *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
        *("-s3.port.iceberg=0", "-s3.config=s3.json", "-dir=.", "-master.peers=none"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=64", "-volume.minFreeSpace=0"),
    ]
    with run_server(command, directory / "weed.log") as server:
        wait_until(lambda: is_listening(ports[0]) or server.poll() is not None)
        assert server.poll() is None, (directory / "weed.log").read_text()
        yield ports[0]
    for port in ports:  # No flag moves these.
        for socket_path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            socket_path.unlink()


@contextmanager
def run_dask_cluster(directory, env):
    """`dask scheduler` and two `dask worker`s, which log to `dask.log`. Yields the address."""
    from distributed import Client

    (port,) = find_free_ports(1)
    address, log = f"tcp://{HOST}:{port}", directory / "dask.log"
    dask = [sys.executable, "-m", "dask"]
    private = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    # The scheduler abandons a task after fewer crashes than by default, for speed.
    env = env | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with ExitStack() as stack:
        stack.enter_context(run_server([*dask, "scheduler", "--port", port, *private], log, env))
        for _ in range(2):
            worker = [*dask, "worker", address, "--nthreads", 1, *private]
            stack.enter_context(run_server([*worker, "--local-directory", directory], log, env))
        with Client(address, timeout=300, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address


class TcpProxy(socketserver.ThreadingTCPServer):
    """Forwards to `port`, and closes the connection if `is_down(request_chunk)` is true."""

    daemon_threads = True

    def __init__(self, port, is_down):
        super().__init__((HOST, 0), None)
        self.port, self._upstream_port, self._is_down = self.server_address[1], port, is_down
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        server = socket.create_connection((HOST, self._upstream_port))
        with suppress(OSError), server, DefaultSelector() as selector:
            selector.register(client, EVENT_READ, server)
            selector.register(server, EVENT_READ, client)
            while True:
                for end, _ in selector.select():
                    data = end.fileobj.recv(1 << 16)
                    if not data or (end.fileobj is client and self._is_down(data)):
                        return
                    end.data.sendall(data)
