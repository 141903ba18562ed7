import os
import signal
import stat
import subprocess
import sys

import pytest

from duologue import DuologueError, InputError, demo
from duologue.audio import AUDIO_SUFFIXES
from duologue.core.file_cache import FileCache
from duologue.core.files import walk_files, write_atomically, write_text
from duologue.core.output_paths import is_recording, validate_output_path


@pytest.fixture(params=["o_tmpfile", "portable"])
def write_method(request, monkeypatch):
    """Run a test on Linux's unnamed files, and on a file system that cannot link them."""

    def reject_link(*args, **kwargs):
        raise OSError("not supported")

    if request.param == "portable":
        monkeypatch.setattr(os, "O_TMPFILE", 0, raising=False)  # Opening then fails.
        monkeypatch.setattr(os, "link", reject_link)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_rewrite_keeps_mode(tmp_path, write_method, mode):
    (path := tmp_path / "a.txt").touch()
    path.chmod(mode)
    write_text(path, "new")
    assert (path.read_text(), get_mode(path), list(tmp_path.iterdir())) == ("new", mode, [path])


def test_new_file_follows_umask_unless_private(tmp_path, write_method):
    (expected := tmp_path / "expected").touch()
    write_text(tmp_path / "public", "")
    with write_atomically(expected.with_name("private"), private=True):
        pass
    assert get_mode(tmp_path / "public") == get_mode(expected)
    assert get_mode(tmp_path / "private") == 0o600


def test_exception_keeps_previous_content(tmp_path, write_method):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyError), write_atomically(path) as file:
        file.write(b"new")
        raise KeyError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_killed_writer_leaves_no_temporary_file(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    code = f"""
import os
from duologue.core.files import write_atomically
with write_atomically({str(path)!r}) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_read_only_file_is_replaced_only_with_force(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    path.chmod(0o444)
    with pytest.raises(DuologueError, match="is read-only"), write_atomically(path):
        pass
    write_text(path, "new", force=True)
    assert (path.read_text(), get_mode(path)) == ("new", 0o444)


@pytest.mark.parametrize("name", ["call.ULAW", "no_suffix"])
def test_recording_is_replaced_only_with_force(tmp_path, name):
    path = demo.AUDIO.copy(tmp_path / name)
    with pytest.raises(InputError, match="is a recording"):
        write_text(path, "new")
    validate_output_path(path, is_own_output=lambda path: True)
    write_text(path, "new", force=True)
    assert path.read_text() == "new"


def test_every_audio_suffix_counts_as_a_recording():
    assert [suffix for suffix in AUDIO_SUFFIXES if not is_recording("missing" + suffix)] == []


def test_input_is_never_replaced(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    (link := tmp_path / "link").symlink_to(path)
    with path.open("rb") as file:
        for source in (path, str(link), file):
            with pytest.raises(InputError, match="is an input too"):
                write_text(path, "new", inputs=[None, 3, "missing", source], force=True)
    assert path.read_text() == "old"


def test_walk_skips_hidden_entries_and_symlink_cycles(tmp_path):
    for name in ("b/1.wav", "a.wav", ".hidden/2.wav", "b/.3.wav"):
        write_text(tmp_path / name, "")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert [file.relative_path for file in walk_files(tmp_path)] == ["a.wav", "b/1.wav"]


def test_file_cache_reads_again_only_after_a_change(tmp_path):
    path, cache, contents = tmp_path / "a.txt", FileCache(), []

    def read_content(path):
        contents.append(path.read_text())

    for text in ("old", "new"):
        write_text(path, text)
        cache.read(read_content, path)
        cache.read(read_content, path)
    assert contents == ["old", "new"]
