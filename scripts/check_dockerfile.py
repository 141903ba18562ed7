"""Run the Dockerfile's steps in a temporary directory, without Docker, and use the result.

The interpreter that runs this script stands in for the base image. USER and EXPOSE are not applied,
and the server's address is overridden with loopback.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from duologue import demo

ROOT = Path(__file__).parents[1]
API_KEY = "dockerfile-check"


def run_steps(directory: Path, environment: dict[str, str]) -> list[str]:
    """Apply each instruction in `directory`, which stands for WORKDIR; return the ENTRYPOINT."""
    entrypoint = []
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, argument = line.partition(" ")
        match instruction:
            case "FROM":
                version = "{}.{}".format(*sys.version_info)
                assert argument.startswith(f"python:{version}-"), f"this is Python {version}"
            case "COPY":
                *sources, target = argument.split()
                (directory / target).mkdir(exist_ok=True)
                for source in sources:
                    if (ROOT / source).is_dir():
                        shutil.copytree(ROOT / source, directory / target, dirs_exist_ok=True)
                    else:
                        shutil.copy(ROOT / source, directory / target)
            case "ARG" | "ENV":
                name, _, value = argument.partition("=")
                environment[name] = value
            case "RUN":
                subprocess.run(argument, shell=True, check=True, cwd=directory, env=environment)
            case "ENTRYPOINT":
                entrypoint = json.loads(argument)
            case _:
                assert instruction in ("", "#", "WORKDIR", "USER", "EXPOSE"), line
    return entrypoint


def post_demo_call(url: str) -> dict:
    audio = demo.AUDIO
    header = f'--boundary\r\nContent-Disposition: form-data; name="file"; filename="{audio.name}"'
    body = header.encode() + b"\r\n\r\n" + audio.read_bytes() + b"\r\n--boundary--\r\n"
    headers = {
        "Authorization": f"Bearer {API_KEY}",
        "Content-Type": "multipart/form-data; boundary=boundary",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(
        urllib.request.Request(f"{url}/v1/diarize", body, headers), timeout=120
    ) as file:
        return json.load(file)


def main() -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment["DUOLOGUE_API_KEY"] = API_KEY
    with tempfile.TemporaryDirectory() as directory:
        entrypoint = run_steps(Path(directory), environment)
        command = [*entrypoint, "--host", "127.0.0.1", "--port", "0", "--workers", "1"]
        with subprocess.Popen(
            command, cwd=directory, env=environment, stderr=subprocess.PIPE
        ) as server:
            try:
                first_line = server.stderr.readline().decode()
                assert "listening" in first_line, first_line
                result = post_demo_call(json.loads(first_line)["url"])
            finally:
                server.terminate()
            assert server.wait(30) == 0
    assert {speaker["role"] for speaker in result["speakers"]} == {"agent", "customer"}
    print("The Dockerfile's steps give a working server.")


if __name__ == "__main__":
    main()
