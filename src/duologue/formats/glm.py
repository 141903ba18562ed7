"""NIST's global mapping (GLM) files: rewrite rules `A => B` or `A => B / C __ D`."""

import re
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import enumerate_lines, read_text


class GlmRule(NamedTuple):
    """One rule. `formats` names those that it applies to, as in `stm|trn`; empty means all."""

    source: str
    target: str
    left_context: str = ""
    right_context: str = ""
    formats: str = ""


class Glm(NamedTuple):
    rules: list[GlmRule]
    copy_no_hit: bool = True
    case_sensitive: bool = False


def read_glm(path: StrPath) -> Glm:
    """Return the rules in file order, and the file's flags.

    Raises:
        InputError: The file is unreadable or a rule is malformed.
    """
    lines = list(enumerate_lines(read_text(path), ()))
    comment_prefix = lines[0][1].split()[0] if lines else ";;"
    if any(c.isalnum() or c in "*['" for c in comment_prefix):  # The first line is no comment.
        comment_prefix = ";;"
    rules, flags, formats = [], {}, ""
    for line_number, full_line in lines:
        if scope := re.match(r';;\s*INPUT_DEPENDENT_APPLICATION\s*=\s*"([^"]*)"', full_line):
            formats = scope[1].lower()
        line = full_line.partition(comment_prefix)[0].strip()
        if line.startswith("*") and "=>" not in line:
            if flag := re.match(r"\*\s*(copy_no_hit|case_sensitive)\W+(\w)", line.lower()):
                flags[flag[1]] = flag[2] in "ty"
        elif line:
            rules.append(_parse_rule(line, path, line_number)._replace(formats=formats))
    return Glm(rules, **flags)


def _parse_rule(line: str, path: StrPath, line_number: int) -> GlmRule:
    source, arrow, target = line.partition("=>")
    left_context = right_context = ""
    hint = "write A => B or A => B / C __ D"
    if "__" in target:
        # The context follows the last slash outside brackets; B may contain alternations.
        head, _, right_context = target.rpartition("__")
        bracket_index = head.rfind("[") if head.rstrip().endswith("]") else len(head)
        if (slash_index := head.rfind("/", 0, bracket_index)) < 0:
            raise InputError("the context has no slash", path=path, line=line_number, hint=hint)
        target, left_context = head[:slash_index], head[slash_index + 1 :]
    if not arrow or not _unquote_field(source):
        raise InputError("not a GLM rule", path=path, line=line_number, hint=hint)
    return GlmRule(*map(_unquote_field, (source, target, left_context, right_context)))


def _unquote_field(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] + text[-1] in ("[]", "''", '""'):
        return text[1:-1]
    return text
