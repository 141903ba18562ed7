"""Object stores, web links and Dask, against original servers."""

import http.server
import os
import threading
import time
from functools import partial

import pytest
import servers
from batch_helpers import (
    inject_faults,
    invoke_diarize,
    list_messages,
    list_visible_files,
    read_files,
    read_table,
    run_diarize,
    start_diarize,
    wait_until,
    write_call,
    write_calls,
    write_legs,
    write_turns,
)

import duologue
from duologue.storage import registry, retry


@pytest.fixture(autouse=True)
def clear_store_cache():
    registry.get_remote_store.cache_clear()


@pytest.fixture(scope="module")
def s3_port(program, library, tmp_path_factory):
    library("s3fs")
    with servers.run_seaweedfs(program("weed"), tmp_path_factory.mktemp("weed")) as port:
        yield port


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    inputs = write_calls(tmp_path_factory.mktemp("in"), 3)
    write_call(inputs / "mon" / "a [1]*?.wav", 5)
    write_legs(inputs, "pair")
    return inputs


@pytest.fixture(scope="module")
def expected(inputs, tmp_path_factory):
    invoke_diarize(inputs, "-o", output := tmp_path_factory.mktemp("out"))
    return read_files(output)


@pytest.fixture(scope="module")
def s3(s3_port, library, inputs):
    """The server's own view, with the night's calls under s3://calls/in."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in servers.build_s3_environment(s3_port).items():
            patch.setenv(name, value)
        system = library("s3fs").S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        system.mkdir("calls")
        for name, content in read_files(inputs).items():
            system.pipe_file(f"calls/in/{name}", content)
        yield system


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def scheduler(library, s3_port, site):
    library("distributed")
    with servers.run_dask_cluster(
        site, servers.build_s3_environment(s3_port) | inject_faults(site)
    ) as address:
        yield address


def read_objects(s3, directory):
    return {path.removeprefix(f"{directory}/"): s3.cat_file(path) for path in s3.find(directory)}


def select_results(files):
    return {name: content for name, content in files.items() if name.endswith((".rttm", ".json"))}


def list_statuses(*arguments, **options):
    return sorted(outcome.status for outcome in duologue.diarize_many(*arguments, **options))


def test_bucket_to_bucket_run_resumes(s3, inputs, expected):
    assert list_statuses("s3://calls/in", "s3://calls/out/", jobs=1) == ["done"] * 5
    assert select_results(read_objects(s3, "calls/out")) == select_results(expected)
    listed = expected["calls.csv"].replace(os.fsencode(inputs), b"s3://calls/in")
    assert s3.cat_file("calls/out/calls.csv") == listed

    assert duologue.diarize_many("s3://calls/in/", "s3://calls/out").due == 0
    s3.rm_file("calls/out/00.json")
    corrected = b"SPEAKER 01 1 1.000 2.000 <NA> <NA> Ann <NA> <NA>\n"
    assert list_statuses("s3://calls/in", "s3://calls/out", jobs=1) == ["current"] * 4 + ["done"]
    s3.pipe_file("calls/out/01.rttm", corrected)
    invoke_diarize("s3://calls/in/01.wav", "-o", "s3://calls/out", "--first", "none")
    assert b'"speaker": "Ann"' in s3.cat_file("calls/out/01.json")
    assert s3.cat_file("calls/out/01.rttm") == corrected


def test_changed_object_is_reprocessed(s3, inputs, tmp_path):
    for audio, status in [("00.wav", "done"), ("00.wav", "current"), ("01.wav", "done")]:
        s3.pipe_file("calls/changing/a.wav", (inputs / audio).read_bytes())
        assert list_statuses("s3://calls/changing", tmp_path) == [status]


def test_call_list_and_turns_are_read_from_a_bucket(s3, tmp_path):
    s3.pipe_file("calls/list.csv", b"path,agent\nin/00.wav,Ann\nin/01.wav,\nin/gone.wav,\n")
    turns = write_turns(tmp_path / "00.rttm", "customer", "agent").read_bytes()
    for name, content in {"00": turns, "01": b"SPEAKER what", "gone": b""}.items():
        s3.pipe_file(f"calls/turns/{name}.rttm", content)
    good, bad, gone = duologue.diarize_many(
        calls="s3://calls/list.csv", turns="s3://calls/turns", jobs=1
    )
    assert (good.call.agent_name, good.call.turns[0].speaker) == ("Ann", "customer")
    assert bad.error.startswith("s3://calls/turns/01.rttm:1: ")
    assert gone.error.startswith("s3://calls/in/gone.wav: there is no such file")


def test_short_outage_is_retried(s3, s3_port, expected, tmp_path):
    outages = {b"GET /calls/in/01.wav": None, b"PUT /calls/outage/02.json": None}

    def is_down(request):
        for cause in outages:
            if request.startswith(cause):
                outages[cause] = outages[cause] or time.monotonic()
        return any(began and time.monotonic() < began + 2 for began in outages.values())

    with servers.TcpProxy(s3_port, is_down) as proxy:
        env = servers.build_s3_environment(proxy.port) | inject_faults(tmp_path)
        result = run_diarize("s3://calls/in", "-o", "s3://calls/outage", "--jobs", 2, env=env)
    assert (result.returncode, len(list_messages(result.stderr))) == (0, 1)
    assert all(outages.values())
    assert select_results(read_objects(s3, "calls/outage")) == select_results(expected)


def test_output_store_timeout_aborts_the_run(s3, inputs, library, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_TIMEOUT_SECONDS", 0.3)
    with servers.TcpProxy(0, None) as closed:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{servers.HOST}:{closed.port}")
    library("s3fs").S3FileSystem.clear_instance_cache()
    result = invoke_diarize(inputs, "-o", "s3://calls/out")
    library("s3fs").S3FileSystem.clear_instance_cache()
    assert (result.exit_code, len(list_messages(result.stderr))) == (1, 1)
    assert "s3://calls/out/.duologue: the request still failed" in result.stderr


def test_invalid_credentials_are_reported_without_their_values(s3, inputs):
    result = run_diarize(
        inputs, "-o", "s3://calls/out", env={"AWS_SECRET_ACCESS_KEY": "mistyped-secret"}
    )
    assert (result.returncode, len(list_messages(result.stderr))) == (1, 1)
    assert "check the store's credentials" in result.stderr
    assert "mistyped" not in result.stderr
    assert servers.KEY not in result.stderr


def test_url_credentials_appear_in_no_output(inputs, expected, tmp_path):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=inputs)
    with http.server.ThreadingHTTPServer((servers.HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = f"{servers.HOST}:{server.server_address[1]}"
        links = [f"http://ann:hush1@{root}/{name}.wav?token=a/hush2" for name in ("00", "gone")]
        result = run_diarize(*links, "-o", tmp_path, "--format", "json,lhotse,kaldi", "--jobs", 1)
        server.shutdown()
    assert result.returncode == 1
    assert f"http://{root}/gone.wav: there is no such file" in result.stderr
    assert (tmp_path / "00.json").read_bytes() == expected["00.json"]
    assert read_table(tmp_path / "calls.csv")[0]["path"] == f"http://{root}/00.wav"
    assert b"hush" not in b"".join([result.stderr.encode(), *read_files(tmp_path).values()])


def test_other_fsspec_backends(library, inputs, expected):
    memory = library("fsspec").filesystem("memory")
    for status in ["done", "current"]:
        assert list_statuses(f"file://{inputs}", "memory://out", jobs=1) == [status] * 5
    assert read_objects(memory, "/out") == {
        k: v for k, v in expected.items() if k != ".duologue/lock"
    }
    memory.rm("/out", recursive=True)
    result = invoke_diarize("nosuch://host/a.wav", inputs / "00.wav")
    assert (result.exit_code, result.stdout.split()[0]) == (1, "00")


def test_dask_output_matches_a_local_run(scheduler, inputs, expected, tmp_path):
    relative = [os.path.relpath(path, inputs.parent) for path in (inputs, tmp_path)]
    result = run_diarize(
        relative[0], "-o", relative[1], "--scheduler", scheduler, cwd=inputs.parent
    )
    assert (result.returncode, len(list_messages(result.stderr))) == (0, 1)
    assert read_files(tmp_path) == expected


def test_dask_workers_access_the_store_directly(scheduler, s3, s3_port, site, expected):
    requests = []
    with servers.TcpProxy(s3_port, requests.append) as proxy:  # Only the command goes through it.
        env = servers.build_s3_environment(proxy.port)
        result = run_diarize(
            "s3://calls/in", "-o", "s3://calls/dask", "--scheduler", scheduler, env=env
        )
    assert result.returncode == 0
    files = read_objects(s3, "calls/dask")
    assert select_results(files) == select_results(expected)
    first_lines = b"".join(r.split(b"\r")[0] for r in requests if r.startswith((b"GET", b"PUT")))
    assert b"calls.csv" in first_lines
    assert b".wav" not in first_lines
    assert b".rttm" not in first_lines
    everything = b"".join(
        [result.stderr.encode(), (site / "dask.log").read_bytes(), *files.values()]
    )
    assert servers.SECRET.encode() not in everything


def test_dask_worker_crash_is_retried_then_skipped(scheduler, tmp_path):
    inputs, output = write_calls(tmp_path / "in", 3), tmp_path / "out"
    for name in ["crash_always", "crash_once"]:
        write_call(inputs / f"{name}.wav")
    result = run_diarize(inputs, "-o", output, "--scheduler", scheduler, "--format", "rttm")
    assert (result.returncode, len(list_messages(result.stderr))) == (1, 2), result.stderr
    assert f"{inputs / 'crash_always.wav'}: its worker died" in result.stderr
    assert list_visible_files(output) == [
        *("00.rttm", "01.rttm", "02.rttm", "calls.csv", "crash_once.rttm", "failures.csv")
    ]


@pytest.mark.parametrize(
    ("scheme", "code", "message"),
    [("tcp", 1, "no Dask scheduler answers"), ("tls", 2, "certificates")],
)
def test_unreachable_scheduler_is_reported(library, inputs, scheme, code, message):
    library("distributed")
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.5s"}
    address = f"{scheme}://{servers.HOST}:{servers.find_free_ports(1)[0]}"
    result = run_diarize(inputs / "00.wav", "--scheduler", address, env=env)
    assert (result.returncode, len(list_messages(result.stderr))) == (code, 1)
    assert message in result.stderr


def test_lost_scheduler_aborts_the_run(library, tmp_path):
    library("distributed")
    audio = write_call(tmp_path / "hang.wav")
    with servers.run_dask_cluster(tmp_path, inject_faults(tmp_path)) as address:
        process = start_diarize(audio, "--scheduler", address)
        wait_until((tmp_path / "hang.wav.pid").exists)
    stderr = process.communicate(timeout=300)[1]
    assert (process.returncode, len(list_messages(stderr))) == (1, 1)
    assert "the cluster failed" in stderr
