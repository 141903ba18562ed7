"""Pairing utterances by ID."""

from collections.abc import Mapping, Sequence

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.trn import UtteranceLine
from duologue.scoring.messages import format_id_list
from duologue.scoring.wer.normalization import TextNormalizer
from duologue.scoring.wer.tokens import Text


def index_by_id(
    utterances: Sequence[UtteranceLine], normalizer: TextNormalizer, path: StrPath
) -> dict[str, Text]:
    """Return the normalized texts by case-folded ID.

    Raises:
        InputError: An ID is repeated or markup is malformed; `path` names the file.
    """
    if not utterances:
        return {}
    raw_ids, raw_texts, line_numbers = zip(*utterances, strict=True)
    ids = list(map(normalizer.config.fold_case, raw_ids))
    texts = dict(zip(ids, normalizer.normalize_texts(raw_texts, path, line_numbers), strict=True))
    if len(texts) < len(utterances):
        first_lines: dict[str, int] = {}
        for utterance_id, line_number in zip(ids, line_numbers, strict=True):
            if utterance_id in first_lines:
                cause = f"the id {utterance_id} is also on line {first_lines[utterance_id]}"
                raise InputError(
                    cause, path=path, line=line_number, hint="give each utterance once"
                )
            first_lines[utterance_id] = line_number
    return texts


def find_missing_ids(
    references: Mapping[str, object], hypotheses: Mapping[str, object], path: StrPath
) -> list[str]:
    """Return the reference IDs that have no hypothesis.

    Raises:
        InputError: A hypothesis, from the file `path`, has no reference.
    """
    if unknown_ids := [key for key in hypotheses if key not in references]:
        cause = f"the reference lacks the id {format_id_list(unknown_ids)}"
        raise InputError(cause, path=path, hint="use the reference's ids")
    return [key for key in references if key not in hypotheses]


def validate_ids(
    references: Mapping[str, object], hypotheses: Mapping[str, object], path: str
) -> None:
    """Warn of references that have no hypothesis; raise as `find_missing_ids` does."""
    if missing_ids := find_missing_ids(references, hypotheses, path):
        cause = f"no hypothesis for {format_id_list(missing_ids)}"
        warn(cause, code="missing_hypothesis", path=path, hint="scored as all deletions")
