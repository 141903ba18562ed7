"""`duologue sclite` against the reports that NIST saved."""

import re
import shlex
import shutil

import pytest

TESTS = "-r ./tests.ref -h ./tests.hyp -i spu_id"
MANDARIN = "-r ./mand_ref.stm stm -h ./mand_hyp.ctm ctm -e gb"
TIMED = "-r ./tima_ref.ctm ctm -h ./tima_hyp.ctm ctm"
REDUCED = "-r ./lvc_ref{}.stm stm -h ./lvc_hyp{}.ctm ctm -o lur -m"
# The cases whose command NIST did not save.
FLAGS = {
    "test7": f"{TESTS} -F -D",
    "test7_noD": f"{TESTS} -F",
    "test7_5": f"{TESTS} -c DH",
    "test7_6": f"{TESTS} -F -D -e utf-8 -o sgml nl.sgml",
    "test7_r": "-r ./tests.hyp -h ./tests.ref -i spu_id -F -D",
    "test8": "-r ./csrnab1.ref -h ./csrnab1.hyp -i wsj -c",
    "test9": f"{MANDARIN} -c -o dtl",
    "test9_1": f"{MANDARIN} -c DH",
    "test10": f"{MANDARIN} -c NOASCII",
    "test10_1": f"{MANDARIN} -c NOASCII DH",
    "test13": TIMED,
    "test13_D": f"{TIMED} -D",
    "test13_a": f"{TIMED} -T",
    "test13_aD": f"{TIMED} -T -D",
    "test14_a": REDUCED.format("r", "r") + " ref hyp",
    "test14_b": REDUCED.format("", "r") + " ref hyp",
    "test14_c": REDUCED.format("r", "") + " ref hyp",
    "test14_d": REDUCED.format("r", "r") + " hyp",
    "test14_e": REDUCED.format("r", "r") + " ref",
}
SAVED = ["1", "1a", "1d", "1e", "3", "3a", "3b", "3c", "17"]
SAVED += [f"15_{letter}" for letter in "abcd"] + [f"16_{n}" for n in range(2, 10)]
SAVED += [f"7-utf8-{n}bytes" for n in (2, 3, 4)]


@pytest.fixture
def expected_directory(data, tmp_path, monkeypatch):
    source = data / "scoring/sctk/sclite"
    for file in source.iterdir():
        if file.is_file():
            shutil.copyfile(file, tmp_path / file.name)
    monkeypatch.chdir(tmp_path)
    return source / "expected"


def read_saved_command(expected_directory, name):
    return shlex.split((expected_directory / f"{name}.com").read_text())[1:]


@pytest.mark.parametrize("name", [*FLAGS, *(f"test{name}" for name in SAVED)])
def test_saved_reports_byte_for_byte(name, expected_directory, tmp_path, duologue):
    if name in FLAGS:
        flags = f"{FLAGS[name]} -o all -O out -n {name}".split()
    else:
        flags = read_saved_command(expected_directory, name)
    stdin = (tmp_path / "test1.sgml").read_bytes()
    assert duologue("sclite", *flags, stdin=stdin).exit_code == 0
    expected = [path for path in expected_directory.glob(f"{name}.*") if path.suffix != ".com"]
    assert expected
    for path in expected:
        actual = (tmp_path / "out" / path.name).read_bytes()
        assert re.sub(rb'creation_date="[^"]*"', b"", actual) == path.read_bytes(), path.name


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("test16_1", 1, "reference lacks"),
        ("test1b", 2, "-L"),
        ("test1c", 2, "-w"),
        ("test2", 2, "-d"),
    ],
)
def test_error_names_the_cause(name, status, message, expected_directory, tmp_path, duologue):
    result = duologue("sclite", *read_saved_command(expected_directory, name))
    assert result.exit_code == status
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_rerun_replaces_reports_but_not_raw_audio(write, duologue):
    arguments = "sclite", "-r", write("r", "a (x-1)"), "-h", "r", "-i", "rm", "-o", "all"
    assert [duologue(*arguments).exit_code for _ in range(2)] == [0, 0]
    write("r.raw", bytes(100))
    assert "r.raw: exists and is a recording; give another name" in duologue(*arguments).stderr
