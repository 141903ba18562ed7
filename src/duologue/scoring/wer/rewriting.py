"""Applying a GLM to text, as NIST's csrfilt.sh does."""

import re
from typing import Any

from duologue.formats.glm import Glm

_RULES_KEY = ""  # Under this key, a trie node lists the rules whose source ends there.


class GlmRewriter:
    """The rules of `glm` that apply to the file format `format_name`, in a trie by source."""

    def __init__(self, glm: Glm, format_name: str) -> None:
        self._copy_no_hit = glm.copy_no_hit
        self._trie: dict[str, Any] = {}
        convert_case = str if glm.case_sensitive else str.upper
        for rule_index, rule in enumerate(glm.rules):
            if rule.formats in ("", ".*") or format_name in re.findall(r"\w+", rule.formats):
                node = self._trie
                for character in convert_case(rule.source):
                    node = node.setdefault(character, {})
                contexts = convert_case(rule.left_context), convert_case(rule.right_context)
                node.setdefault(_RULES_KEY, []).append((rule_index, *contexts, rule.target))

    def __call__(self, text: str) -> str:
        """Apply the first matching rule at each character. The output is not scanned again."""
        text = f" {' '.join(text.split())} ".upper().replace("(", "( ").replace(")", " )")
        output, start = [], 0
        while start < len(text):
            matches, node, end = [], self._trie, start
            while end < len(text) and (child := node.get(text[end])):
                node, end = child, end + 1
                for rule_index, left_context, right_context, target in node.get(_RULES_KEY, ()):
                    if text.endswith(left_context, 0, start) and text.startswith(
                        right_context, end
                    ):
                        matches.append((rule_index, target, end))
            if matches:
                _, target, start = min(matches)
            else:
                target, start = text[start] if self._copy_no_hit else "", start + 1
            output.append(target)
        return "".join(output)


def split_hyphens(text: str) -> str:
    """Replace the hyphens inside words with spaces, keeping those of fragments."""
    return re.sub(r"([^( ])-(?=[^) ])", r"\1 ", text)


def distribute_parentheses(text: str) -> str:
    """Replace `( a b )` with `(a) (b)`, keeping an alternation's delimiters outside."""

    def parenthesize_words(match: re.Match[str]) -> str:
        delimiters = "{}/" if "{" in match[1] else ""
        return re.sub(rf"[^\s{delimiters}]+", r"(\g<0>)", match[1].strip()) or "()"

    text = re.sub(r"\(([^()]*)\)", parenthesize_words, text)
    return re.sub(r"\(\s+", "(", re.sub(r"(?<!\s)\s+\)", ")", text))
