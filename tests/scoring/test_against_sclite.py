"""Seeded random input through Debian's sclite, sc_stats and csrfilt.sh, and through duologue."""

import random
import re

import pytest

from duologue import compare, score_words
from duologue.core.types import Word
from duologue.formats.ctm import format_ctm, iterate_words, read_ctm
from duologue.formats.glm import read_glm
from duologue.formats.stm import StmSegment, format_stm
from duologue.scoring.wer import lattice
from duologue.scoring.wer.normalization import NormalizationConfig, TextNormalizer
from duologue.scoring.wer.time_pairing import normalize_channels

pytestmark = pytest.mark.filterwarnings("ignore::duologue.DuologueWarning")

WORDS = ["a", "b", "ab", "ba", "abc", "c"]


def generate_plain_text(rng, max_words=12):
    return " ".join(rng.choices(WORDS[: rng.randint(2, 6)], k=rng.randint(0, max_words)))


def generate_marked_text(rng, depth=0, max_depth=2):
    items = []
    for _ in range(rng.randint(1 if depth else 0, 2 if depth else 8)):
        if depth < max_depth and rng.random() < 0.2:
            branches = [
                rng.choice(["@", *[generate_marked_text(rng, depth + 1, max_depth)] * 2])
                for _ in range(rng.randint(2, 3))
            ]
            items.append("{ " + " / ".join(branches) + " }")
        else:
            form = rng.choice(["{}"] * 8 + ["({})", "({})", "{}-", "-{}", "({}-)", "(-{})"])
            items.append(form.format(rng.choice(WORDS)))
    return " ".join(items)


def format_trn(texts):
    return "".join(f"{text} (s{k % 7}-{k})\n" for k, text in enumerate(texts))


def normalize_report(report):
    """Return the lines without dates, and with a misspelling of sclite 2.4.10 corrected."""
    report = re.sub(r'(creation_date=|Creation date: )"[^"]*"', "", report)
    return report.replace("with substitions  ", "with substitutions").splitlines()


@pytest.fixture
def assert_matches_sclite(sctk, duologue):
    def compare_reports(flags):
        flags = [*flags.split(), "stdout", "-f", "0"]
        actual = duologue("sclite", *flags)
        assert actual.exit_code == 0, actual.stderr
        for actual_line, expected_line in zip(
            normalize_report(actual.stdout), normalize_report(sctk("sclite", *flags)), strict=True
        ):
            assert actual_line == expected_line

    return compare_reports


def test_ten_thousand_plain_pairs(write, assert_matches_sclite):
    rng = random.Random(1)
    for name in "rh":
        write(name, format_trn(generate_plain_text(rng) for _ in range(10_000)))
    assert_matches_sclite("-r r -h h -i rm -o sgml")


@pytest.mark.parametrize("flags", ["", "-D", "-F", "-D -F"])
def test_ten_thousand_pairs_with_markup(flags, write, assert_matches_sclite):
    rng = random.Random(flags)
    for name in "rh":
        write(name, format_trn(generate_marked_text(rng) for _ in range(2500)))
    assert_matches_sclite(f"-r r -h h -i rm {flags} -o sgml")


@pytest.mark.parametrize("flags", ["-c", "-c DH -D -F", "-c NOASCII DH -D -F -e utf-8"])
def test_characters(flags, write, assert_matches_sclite):
    """With -c sclite breaks the ties of nested alternations differently; with -D too, it hangs."""
    rng = random.Random(flags)
    for name in "rh":
        write(
            name,
            format_trn(
                generate_marked_text(rng, max_depth="-D" not in flags).replace(
                    "c", "c好" if "utf" in flags else "c"
                )
                for _ in range(300)
            ),
        )
    assert_matches_sclite(f"-r r -h h -i rm {flags} -o sgml")


def test_compiled_kernel_gives_the_same_paths(write, assert_matches_sclite, monkeypatch):
    monkeypatch.setattr(lattice, "MIN_COMPILED_CELLS", 0)
    rng = random.Random(2)
    for name in "rh":
        write(name, format_trn(generate_marked_text(rng) for _ in range(500)))
    assert_matches_sclite("-r r -h h -i rm -D -F -o sgml")


@pytest.mark.parametrize("flags", ["", "-s", "-D -F -l 40"])
def test_every_report_of_trn(flags, write, assert_matches_sclite):
    rng = random.Random(flags)
    write("r", format_trn(generate_marked_text(rng).title() for _ in range(60)) + "(silent-1)\n")
    write("h", format_trn(generate_plain_text(rng) for _ in range(60)) + "a (silent-1)\n")
    assert_matches_sclite(
        f"-r r -h h trn title -h r -i spu_id {flags} -o all dtl prf sgml snt spk lur"
    )


def write_timed_files(rng, write, max_depth=2):
    stm = [';; CATEGORY "0" "" ""', ';; CATEGORY "1" "Sex" "Of the speaker"']
    stm += [
        f';; LABEL "{k}" "{title}" "All {title}"'
        for k, title in zip("OMF", ["Overall", "Men", "Wo//men"], strict=True)
    ]
    ctm = []
    for channel in ["one A", "one B", "two A"]:
        time = 0
        for _ in range(25):
            start, time = time + rng.choice([0, 0, 30]), time + rng.randint(40, 300)
            speaker = rng.choice(["Al", "Bo", "Cy"])
            text = (
                generate_marked_text(rng, max_depth=max_depth)
                if rng.random() > 0.1
                else "IGNORE_TIME_SEGMENT_IN_SCORING"
            )
            stm.append(
                f"{channel} {speaker} {start / 100} {time / 100} <O,{'MF'[speaker == 'Bo']}> {text}"
            )
        for start in range(0, time + 100, 30):
            word = rng.choice([*WORDS, "(a)", "A-"])
            ctm.append(
                f"{channel} {start / 100} {rng.choice([0.1, 0.2])} {word} {rng.random():.2f}"
            )
    stm.append(f"two A Al {time / 100} {time / 100 + 2} <O,M>")
    return write("r.stm", "\n".join(stm) + "\n"), write("h.ctm", "\n".join(ctm) + "\n")


@pytest.mark.parametrize("flags", ["", "-F -D", "-s -D -F -e utf-8 -c NOASCII DH", "-m ref hyp"])
def test_every_report_of_ctm_against_stm(flags, write, assert_matches_sclite):
    write_timed_files(random.Random(flags), write, 0 if "-c" in flags else 2)
    assert_matches_sclite(
        f"-r r.stm stm -h h.ctm ctm TITLE {flags} -o sum rsum sgml lur dtl pra prf snt spk"
    )


def test_counts_and_nce_match_sclite(write, sctk):
    ref, hyp = write_timed_files(random.Random(3), write)
    score = score_words(ref, hyp, optional_words=True, fragments=True)
    report = sctk("sclite", "-r", ref, "stm", "-h", hyp, "ctm", "-D", "-F", "-o", "rsum", "stdout")
    *counts, nce = re.search(r"\| Sum (.*)", report)[1].replace("|", " ").split()
    total = score.total
    assert [*map(int, counts)] == [total.sentences, total.words, *total[:4], total.errors, total[5]]
    assert score.nce == pytest.approx(float(nce), abs=0.0005)


def test_piped_alignments_give_the_same_reports(write, duologue):
    write_timed_files(random.Random(4), write)
    scoring = ["sclite", "-r", "r.stm", "stm", "-h", "h.ctm", "ctm", "-D"]
    reports = ["-o", "all", "dtl", "lur", "sgml", "stdout"]
    piped = duologue("sclite", "-P", *reports, stdin=duologue(*scoring, "-p").stdout_bytes)
    assert normalize_report(piped.stdout) == normalize_report(duologue(*scoring, *reports).stdout)


@pytest.mark.parametrize("seed", range(4))
def test_matched_pairs_matches_sc_stats(seed, write, sctk):
    rng = random.Random(seed)
    sentences = [rng.choices("abcdefghijklmnop", k=rng.randint(1, 20)) for _ in range(60)]
    write("r.trn", format_trn(map(" ".join, sentences)))
    sgml = ""
    for name in "ab":
        hypotheses = [
            [rng.choice([w] * 15 + ["", "x", f"{w} y"]) for w in words] for words in sentences
        ]
        write(f"{name}.trn", format_trn(map(" ".join, hypotheses)))
        sgml += sctk(
            "sclite",
            "-r",
            "r.trn",
            "-h",
            f"{name}.trn",
            "-i",
            "rm",
            "-o",
            "sgml",
            "stdout",
            "-f",
            "0",
        )
    report = sctk("sc_stats", "-p", "-t", "mapsswe", "-v", "-n", "-", stdin=sgml.encode())
    segments, z = re.search(r"# segs: (\d+).*Z Stat: (\S+)\)", report).groups()
    actual = compare("r.trn", "a.trn", "b.trn").pairs[0].matched_pairs
    assert (actual.segments, actual.z) == (int(segments), pytest.approx(float(z), abs=0.0006))


def get_trn_text(line):
    return line.rpartition("(")[0]


def get_stm_text(line):
    return re.sub(r"^\s*(\S+\s+){5}(<\S+>)?", "", line)


@pytest.mark.parametrize(
    ("source", "expected_output", "hyphens", "get_text"),
    [
        ("test.in", "test.out", True, get_trn_text),
        ("test.trn.in", "test.trn.out", False, get_trn_text),
        ("test.trn.in", "test.trn.-dh.out", True, get_trn_text),
        ("test.stm.in", "test.stm.out", False, get_stm_text),
        ("test.stm.in", "test.stm.-dh.out", True, get_stm_text),
    ],
)
def test_saved_glm_output(source, expected_output, hyphens, get_text, data):
    directory = data / "scoring/sctk/glm"
    normalizer = TextNormalizer(
        NormalizationConfig(glm=read_glm(directory / "example.glm"), split_hyphens=hyphens), "trn"
    )
    inputs, expected = (
        [get_text(line) for line in (directory / name).read_text().splitlines() if line[:2] != ";;"]
        for name in (source, expected_output)
    )
    assert [normalizer.rewrite_text(text).split() for text in inputs] == [
        text.split() for text in expected
    ]


@pytest.mark.parametrize("hyphens", [False, True])
def test_saved_glm_output_of_ctm(hyphens, data, write):
    directory = data / "scoring/sctk/glm"
    # Two of NIST's rows contain two words, which no CTM may.
    lines = (directory / "test_ctm.in").read_text().splitlines(keepends=True)
    write("in.ctm", "".join(line for line in lines if not re.search("FAT|END", line)))
    normalizer = TextNormalizer(
        NormalizationConfig(glm=read_glm(directory / "example.glm"), split_hyphens=hyphens), "ctm"
    )
    expected_output = read_ctm(directory / f"test_ctm{'.-dh' * hyphens}.out")
    actual, _ = normalize_channels(read_ctm("in.ctm"), normalizer)
    for actual_line, expected_line in zip(actual.values(), expected_output.values(), strict=True):
        actual_line, expected_line = (
            [
                (round(w.start, 3), round(w.duration, 3), w.word)
                for w in iterate_words(items, every_branch=True)
            ]
            for items in (actual_line, expected_line)
        )
        assert actual_line == [
            row for row in expected_line if row[2] not in ("FAT", "TISSUE", '"END', "QUOTE")
        ]


def test_full_glm_matches_csrfilt(data, sctk):
    path = data / "scoring/sctk/glm/en20030506.glm"
    glm, rng = read_glm(path), random.Random(5)
    phrases = [
        f"{r.left_context}{r.source}{r.right_context}" for r in glm.rules if "(" not in r.source
    ]
    texts = [" ".join(rng.choices([*phrases, *WORDS * 100], k=6)).lower() for _ in range(400)]
    texts += ["(uh huh) (giveaway) i-i", "falkner william falkner t. shirt"]
    filtered = sctk("csrfilt.sh", "-dh", "-i", "trn", path, stdin=format_trn(texts).encode())
    normalizer = TextNormalizer(NormalizationConfig(glm=glm, split_hyphens=True), "trn")
    for text, line in zip(texts, filtered.splitlines(), strict=True):
        assert normalizer.rewrite_text(text).split() == line.rpartition("(")[0].split(), text


@pytest.mark.parametrize("flags", ["-D -F", "-F"])
def test_one_word_markup_against_plain_hypotheses(flags, write, assert_matches_sclite):
    rng = random.Random(flags)

    def generate_word():
        return rng.choice(["{}"] * 6 + ["({})", "{}-", "-{}", "({}-)"]).format(rng.choice(WORDS))

    def generate_item():
        if rng.random() < 0.8:
            return generate_word()
        branches = [rng.choice(["@", generate_word(), generate_word()]) for _ in range(3)]
        return "{ " + " / ".join(branches) + " }"

    references = [[generate_item() for _ in range(rng.randint(1, 9))] for _ in range(4000)]
    hypotheses = [
        " ".join(
            rng.choice([re.sub(r"\W+", " ", item)[:4]] * 3 + [generate_plain_text(rng, 2)])
            for item in items
        )
        for items in references
    ]
    write("r", format_trn(map(" ".join, references)))
    write("h", format_trn(hypotheses))
    assert_matches_sclite(f"-r r -h h -i rm {flags} -o sgml")


@pytest.mark.parametrize("marks_hypothesis", [False, True])
def test_sparse_errors_among_markup(marks_hypothesis, write, assert_matches_sclite):
    """Long matching ends are trimmed, and repeated words tie across the trimmed boundary."""
    rng = random.Random(marks_hypothesis)
    forms = ["{0}"] * 14 + ["({0})", "{0}-", "{{ {0} / @ }}", "{{ @ / c / {0} }}", "{{ a / {0} }}"]
    forms += ["{{ {0} / a b }}"] * marks_hypothesis
    references, hypotheses = [], []
    for _ in range(2500):
        vocabulary = [*WORDS, *"defghijklmnop"][: rng.choice([2, 4, 19])]
        words = rng.choices(vocabulary, k=rng.randint(1, 16))
        references.append(" ".join(rng.choice(forms).format(word) for word in words))
        for _ in range(rng.randint(0, 3)):
            start = rng.randint(0, len(words))
            words[start : start + rng.randint(0, 2)] = rng.choices(vocabulary, k=rng.randint(0, 2))
        hypothesis_forms = forms if marks_hypothesis else ["{0}"]
        hypotheses.append(" ".join(rng.choice(hypothesis_forms).format(word) for word in words))
    write("r", format_trn(references))
    write("h", format_trn(hypotheses))
    assert_matches_sclite("-r r -h h -i rm -D -F -o sgml")


def test_sclite_reads_escaped_words_of_stm_and_ctm(write, sctk):
    words = ["yes;", "a;b", ";;", "f***", "**", "a*;", "<ALT>", "IGNORE_TIME_SEGMENT_IN_SCORING"]
    write("r", format_stm([StmSegment("x", "1", "a", 0, 9, " ".join(words))]))
    write("h", format_ctm("x", [Word(k, k + 1, word) for k, word in enumerate(words)]))
    report = sctk("sclite", "-r", "r", "stm", "-h", "h", "ctm", "-s", "-o", "pra", "stdout")
    for side in "REF", "HYP":
        assert re.search(f"{side}:(.*)", report)[1].split() == words
