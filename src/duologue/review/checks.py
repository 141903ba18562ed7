"""The checks file: phrases that must or must not be said, and thresholds on metrics."""

import difflib
import hashlib
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds
from duologue.formats.text_file import read_text
from duologue.review.metrics import METRICS
from duologue.review.phrases import ROLES, Phrase, RoleText, SpokenWord

CHECKS_FILE_NAME = "checks.toml"
DEFAULT_CHECKS_PATH = Path(__file__).with_name("default_checks.toml")
MAX_CHECK_COUNT = 200

type _Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class CheckState(IntEnum):
    """`SKIPPED`: the call lacks the transcript, role, language or metric that the check needs."""

    SKIPPED = 0
    PASSED = 1
    FAILED = 2


class Transcript(NamedTuple):
    """What phrase checks read. `roles` holds the roles that have a speaker."""

    words: Sequence[SpokenWord]
    texts: Mapping[str, RoleText]
    roles: frozenset[str | None]
    duration: Seconds
    language: str | None


class Check(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """One `[[check]]` table; docs/review.md describes the keys."""

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
    require: list[str] | None = None
    forbid: list[str] | None = None
    role: Literal["agent", "customer"] | None = None
    first_seconds: _Positive | None = None
    last_seconds: _Positive | None = None
    languages: list[str] | None = None
    metric: str | None = None
    min: float = -math.inf
    max: float = math.inf
    weight: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 1

    @cached_property
    def phrases(self) -> list[Phrase]:
        return [Phrase(text) for text in self.require or self.forbid or ()]

    def evaluate_values(self, values: ArrayLike) -> NDArray[np.uint8]:
        """Return the `CheckState` of each value of the metric; NaN is skipped."""
        array = np.asarray(values)
        is_outside = (array < self.min) | (array > self.max)
        return (~np.isnan(array)).astype(np.uint8) + is_outside

    def evaluate_transcript(
        self, transcript: Transcript
    ) -> tuple[CheckState, tuple[int, int] | None]:
        """Return the state, and the first and last word index of the earliest match, if any."""
        words, texts, roles, duration, language = transcript
        if (
            not words
            or (self.role and self.role not in roles)
            or (self.languages and language and language.split("-")[0] not in self.languages)
        ):
            return CheckState.SKIPPED, None
        start = duration - self.last_seconds if self.last_seconds else 0
        end = self.first_seconds or math.inf
        match = min(
            (
                (first, last)
                for role in ([self.role] if self.role else ROLES)
                for phrase in self.phrases
                for first, last in phrase.find_matches(texts[role])
                if start <= words[first].start <= end
            ),
            default=None,
        )
        is_passed = (match is not None) == bool(self.require)
        return CheckState.PASSED if is_passed else CheckState.FAILED, match

    def describe_rule(self) -> str:
        """Return the condition for passing, as a sentence without a period."""
        if self.metric:
            metric = METRICS[self.metric]
            limits = {"at least": self.min, "at most": self.max}
            parts = (f"{k} {metric.format(v)}" for k, v in limits.items() if math.isfinite(v))
            return f"{metric.label} is {' and '.join(parts)}"
        phrases = [f"“{text}”" for text in self.require or self.forbid or ()]
        listed = ", ".join(phrases[:3]) + (f" or {len(phrases) - 3} more" if phrases[3:] else "")
        if self.role:
            clause = f"The {self.role} {'says' if self.require else 'does not say'} {listed}"
        else:
            clause = f"{'Someone' if self.require else 'Nobody'} says {listed}"
        if seconds := self.first_seconds or self.last_seconds:
            clause += f" in the {'first' if self.first_seconds else 'last'} {seconds:g} s"
        return clause

    def describe_failure(self, values: Mapping[str, float]) -> str:
        """Return a short reason for a call with these metric `values` that fails the check."""
        if self.metric:
            return METRICS[self.metric].format(values[self.metric])
        return "not said" if self.require else "said"


def compute_phrase_digest(checks: Sequence[Check]) -> str:
    """Return a digest of everything that determines the states of the phrase checks."""
    rules = [msgspec.structs.replace(c, name="", weight=1) for c in checks if not c.metric]
    return hashlib.sha256(msgspec.json.encode(rules)).hexdigest()[:16]


def read_checks_text(path: StrPath) -> str:
    """Return the text of the checks file, or that of the default checks if there is no file."""
    return read_text(path if Path(path).exists() else DEFAULT_CHECKS_PATH)


def parse_checks(text: str, path: StrPath) -> list[Check]:
    """Return the checks in the TOML `text`; `path` names the file in errors.

    Raises:
        InputError: The text is invalid. The error has the line.
    """
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause = f"is not valid TOML ({error.msg})"
        raise InputError(cause, path=path, line=error.lineno) from None
    except RecursionError:
        raise InputError("has too deeply nested values", path=path, line=1) from None
    tables = document.pop("check", [])
    if document or not isinstance(tables, list):
        key = next(iter(document), "check")
        raise InputError(
            f"`{key}` is outside any check",
            path=path,
            line=_find_line(text, None, key),
            hint="start each check with [[check]]",
        )
    checks: list[Check] = []
    for index, table in enumerate(tables):
        try:
            check = msgspec.convert(table, Check)
            problem = _find_problem(check, set(table), checks)
        except msgspec.ValidationError as error:
            match = re.search(r"`\$\.(\w+)|unknown field `(.*)`", str(error))
            key = (match[1] or match[2]) if match else ""
            problem = key, str(error).replace("`$.", "`"), _suggest(key, Check.__struct_fields__)
        if problem:
            key, cause, hint = problem
            raise InputError(cause, path=path, line=_find_line(text, index, key), hint=hint)
        checks.append(check)
    return checks


def _suggest(name: str, choices: Sequence[str]) -> str | None:
    matches = difflib.get_close_matches(name, choices, n=1)
    return f"did you mean `{matches[0]}`?" if matches and name not in choices else None


def _find_problem(
    check: Check, keys: set[str], previous: Sequence[Check]
) -> tuple[str, str, str | None] | None:
    """Return the key, cause and hint of the first rule between keys that `check` breaks."""
    kinds = [key for key in ("require", "forbid", "metric") if key in keys]
    if len(previous) == MAX_CHECK_COUNT:
        return "", f"there are more than {MAX_CHECK_COUNT} checks", "remove some"
    if any(other.name == check.name for other in previous):
        return "name", f"two checks are named {check.name!r}", "rename one"
    if len(kinds) != 1:
        cause = "a check needs exactly one of `require`, `forbid` and `metric`"
        return "".join(kinds[-1:]), cause, None
    (kind,) = kinds
    phrase_keys = {"role", "first_seconds", "last_seconds", "languages"}
    for key in sorted(keys & (phrase_keys if kind == "metric" else {"min", "max"})):
        return key, f"`{key}` does not apply to a check with `{kind}`", "remove it"
    if check.metric is None:
        if not check.phrases or not all(phrase.tokens for phrase in check.phrases):
            return kind, f"`{kind}` needs phrases that contain a letter or a digit", None
        if check.first_seconds and check.last_seconds:
            return "last_seconds", "`last_seconds` contradicts `first_seconds`", "remove one"
        return None
    if check.metric not in METRICS:
        hint = _suggest(check.metric, list(METRICS)) or f"use one of {', '.join(METRICS)}"
        return kind, f"{check.metric!r} is not a metric", hint
    limits = {k: v for k, v in {"min": check.min, "max": check.max}.items() if math.isfinite(v)}
    if not limits or not check.min <= check.max:
        return kind, "a metric needs `min`, `max`, or both in ascending order", None
    for key, limit in limits.items():
        if METRICS[check.metric].unit == "ratio" and not 0 <= limit <= 1:
            return key, f"`{key}` is {limit:g}, but the metric is from 0 to 1", "write 0.8 for 80%"
    return None


def _find_line(text: str, check_index: int | None, key: str) -> int:
    """Return the line of `key` in a check, or else of the check's header. tomllib has no lines."""
    headers = [m.start() for m in re.finditer(r"""(?m)^[ \t]*\[\[\s*["']?check["']?\s*]]""", text)]
    start, end = 0, len(text)
    if check_index is not None and check_index < len(headers):
        start, end = [*headers, end][check_index : check_index + 2]
    pattern = re.compile(rf"""(?m)^[ \t\[]*["']?{re.escape(key)}["']?\s*[=.\]]""")
    match = pattern.search(text, start, end) if key else None
    return text.count("\n", 0, match.start() if match else start) + 1
