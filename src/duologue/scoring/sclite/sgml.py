"""sclite's sgml: alignments stored for sc_stats, and for sclite's -P."""

import re
from collections.abc import Iterator, Sequence

from duologue.core.errors import InputError
from duologue.formats.stm import LabelDefinition
from duologue.scoring.sclite.system import ScliteConfig, ScoredSystem
from duologue.scoring.wer.alignment import CORRECT_EDITS, Alignment, Location, group_by_speaker
from duologue.scoring.wer.normalization import split_tags
from duologue.scoring.wer.tokens import create_token

_WORD_ATTRIBUTES = ("r_t1+t2", "h_t1+t2", "r_conf", "h_conf")
_HINT = "create it with -o sgml or -p"


def _format_tag(name: str, **attributes: object) -> str:
    return f"<{name}" + "".join(f' {k}="{v}"' for k, v in attributes.items() if v is not None) + ">"


def format_sgml(system: ScoredSystem, *, first_sequence: int = 0, separators: str = ",:") -> str:
    """Return `system` as SGML. The two `separators` delimit a step's fields, and the steps."""
    config = system.config
    lines = [
        _format_tag(
            "SYSTEM",
            title=system.title,
            ref_fname=system.reference,
            hyp_fname=system.hypothesis,
            creation_date=system.date,
            format="2.4",
            frag_corr=str(config.fragments).upper(),
            opt_del=str(config.optional_words).upper(),
            weight_ali="FALSE",
            weight_filename="",
        )
    ]
    for kind, name, title, description in sorted(
        system.definitions, key=lambda h: h.kind != "LABEL"
    ):
        lines += [_format_tag(kind, id=name, title=title, desc=description), f"</{kind}>"]
    sequence_numbers = {
        id(alignment): number for number, alignment in enumerate(system.alignments, first_sequence)
    }
    for speaker, alignments in group_by_speaker(system.alignments).items():
        lines.append(_format_tag("SPEAKER", id=speaker))
        for alignment in alignments:
            location = alignment.location or Location("", "")
            start, end = (
                (f"{time:.3f}" for time in location.interval) if location.interval else (None, None)
            )
            start_tag = _format_tag(
                "PATH",
                id=f"({alignment.id})",
                word_cnt=len(alignment.edits),
                labels=location.labels or None,
                file=location.recording or None,
                channel=location.channel or None,
                sequence=sequence_numbers[id(alignment)],
                R_T1=start,
                R_T2=end,
                char_align=1 if config.characters else None,
                case_sense=1 if config.case_sensitive else None,
                word_aux=",".join(system.word_attributes) or None,
            )
            steps = (
                separators[0].join(_format_fields(s, system.word_attributes))
                for s in alignment.steps()
            )
            lines += [start_tag, separators[1].join(steps), "</PATH>"]
        lines.append("</SPEAKER>")
    return "\n".join([*lines, "</SYSTEM>\n"])


def _format_fields(step: tuple[str, str, str], word_attributes: Sequence[str]) -> Iterator[str]:
    edit, reference_word, hypothesis_word = step
    words = {
        "r": None if edit == "I" else reference_word,
        "h": None if edit == "D" else hypothesis_word,
    }
    yield "C" if edit in CORRECT_EDITS else edit
    for word in words.values():
        yield (
            "" if word is None else '"' + word.replace(";", "\\;") + getattr(word, "tags", "") + '"'
        )
    for word_attribute in word_attributes:
        if (word := words[word_attribute[0]]) is None:
            yield ""
        elif word_attribute.endswith("conf"):
            yield f"{getattr(word, 'confidence', 0) or 0:f}"
        else:
            yield f"{getattr(word, 'start', 0):.3f}+{getattr(word, 'end', 0):.3f}"


def parse_sgml(text: str, source: str, config: ScliteConfig) -> list[ScoredSystem]:
    """Return every system in `text`. Only the encoding of `config` is used.

    Raises:
        InputError: The SGML is malformed or truncated; `source` names it.
    """
    systems: list[ScoredSystem] = []
    numbered_alignments: list[tuple[int, Alignment]] = []
    tags: dict[str, dict[str, str]] = {}  # the attributes of each open element
    definitions: list[LabelDefinition] = []
    path_tag: dict[str, str] = {}
    body = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if not line.startswith("<"):
                if line and "PATH" not in tags:
                    raise ValueError
                body += line
            elif not line.startswith("</"):
                name, *rest = line[1:-1].split(None, 1)
                tags[name] = dict(re.findall(r'\b(\w+)="([^"]*)"', "".join(rest)))
            elif (name := line[2:-1]) in ("LABEL", "CATEGORY"):
                definitions.append(
                    LabelDefinition(name, *map(tags.pop(name).__getitem__, ["id", "title", "desc"]))
                )
            elif name == "PATH":
                path_tag = tags.pop(name)
                alignment = _parse_path(path_tag, tags["SPEAKER"]["id"], body)
                numbered_alignments.append((int(path_tag.get("sequence", 0)), alignment))
                body = ""
            elif name == "SYSTEM":
                alignments = [
                    alignment
                    for _, alignment in sorted(numbered_alignments, key=lambda pair: pair[0])
                ]
                systems.append(
                    _build_system(tags.pop(name), path_tag, config, alignments, definitions)
                )
                numbered_alignments, definitions = [], []
            else:
                del tags[name]
        except KeyError, ValueError:
            raise InputError("not sclite's SGML", path=source, line=number, hint=_HINT) from None
    if tags or not systems:
        raise InputError("the SGML is empty or truncated", path=source, hint=_HINT)
    return systems


def _parse_word_attributes(path_tag: dict[str, str]) -> list[str]:
    return path_tag["word_aux"].split(",") if path_tag.get("word_aux") else []


def _build_system(
    system_tag: dict[str, str],
    path_tag: dict[str, str],
    config: ScliteConfig,
    alignments: list[Alignment],
    definitions: list[LabelDefinition],
) -> ScoredSystem:
    config = ScliteConfig(
        encoding=config.encoding,
        fragments=system_tag.get("frag_corr") == "TRUE",
        optional_words=system_tag.get("opt_del") == "TRUE",
        characters="char_align" in path_tag,
        case_sensitive="case_sense" in path_tag,
    )
    names = system_tag["title"], system_tag.get("ref_fname", ""), system_tag.get("hyp_fname", "")
    word_attributes = [
        word_attribute
        for word_attribute in _parse_word_attributes(path_tag)
        if word_attribute in _WORD_ATTRIBUTES
    ]
    return ScoredSystem(
        *names,
        system_tag.get("creation_date", ""),
        config,
        alignments,
        definitions,
        word_attributes,
    )


def _parse_path(path_tag: dict[str, str], speaker: str, body: str) -> Alignment:
    step = re.compile(r'([CSDI]),(?:"(\S*?)")?,(?:"(\S*?)")?((?:,[-+.\d]*)*)(?::(?=[CSDI],)|$)')
    edits, position = [], 0
    sides: dict[str, list[str]] = {"r": [], "h": []}
    while position < len(body):
        if not (match := step.match(body, position)):
            raise ValueError
        edit, reference_word, hypothesis_word, attribute_values = match.groups()
        if (reference_word is None) != (edit == "I") or (hypothesis_word is None) != (edit == "D"):
            raise ValueError
        attributes: dict[str, dict[str, object]] = {"r": {}, "h": {}}
        for word_attribute, value in zip(
            _parse_word_attributes(path_tag), attribute_values.split(",")[1:], strict=False
        ):
            if value and word_attribute in _WORD_ATTRIBUTES:
                keys = ["confidence"] if word_attribute.endswith("conf") else ["start", "end"]
                values = [float(part[:20]) for part in value.split("+")]
                attributes[word_attribute[0]].update(zip(keys, values, strict=True))
        if edit == "C" and not (reference_word and hypothesis_word):
            edit, reference_word, hypothesis_word = (
                ("d", reference_word, None) if reference_word else ("i", None, hypothesis_word)
            )
        for side, raw_word in ("r", reference_word), ("h", hypothesis_word):
            if raw_word is not None:
                word, tags = split_tags(raw_word)
                sides[side].append(create_token(word, tags=tags, **attributes[side]))
        edits.append(edit)
        position = match.end()
    location = None
    if "file" in path_tag:
        span = (float(path_tag["R_T1"]), float(path_tag["R_T2"])) if "R_T1" in path_tag else None
        location = Location(
            path_tag["file"], path_tag.get("channel", ""), path_tag.get("labels", ""), span
        )
    return Alignment(
        path_tag["id"][1:-1], speaker, "".join(edits), sides["r"], sides["h"], location
    )
