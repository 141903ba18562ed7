"""Case and characters as in sclite, for text decoded with RAW_BYTES_ENCODING."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from duologue.formats.text_file import RAW_BYTES_ENCODING

_VIETNAMESE = "àáảãạăằắẳẵặâầấẩẫậèéẻẽẹêềếểễệìíỉĩịòóỏõọôồốổỗộơờớởỡợùúủũụưừứửữựỳýỷỹỵđ"
_RUSSIAN = "абвгдеёжзийклмнопрстуфхцчшщъыьэюя"
# The lowercase letters that each language adds to ASCII's.
LANGUAGES = {
    "generic": "",
    "babel_turkish": "çğöşü",
    "babel_vietnamese": _VIETNAMESE,
    "babel_guarani": "áãéẽíĩñóõúũüýỹ",
    "babel_kazakh": _RUSSIAN + "әғқңөұүһі",
    "babel_kurmanji": "çêîşû",
    "babel_lithuanian": "ąčęėįšųūž",
    "babel_cebuano": "ñ",
    "babel_mongolian": _RUSSIAN + "өү",
    "ukrainian": "абвгґдеєжзиіїйклмнопрстуфхцчшщьюя",
}
_CHARACTER_PATTERNS = {
    "ascii": ".",
    "gb": "[\udc80-\udcff].|.",
    "euc": "[\udc80-\udcff].|.",
    "utf-8": ".[\udc80-\udcbf]*",
}
ENCODINGS = tuple(_CHARACTER_PATTERNS)


def convert_to_raw_bytes(text: str) -> str:
    """Return the UTF-8 bytes of `text`, one character per byte."""
    return text.encode("utf-8", "surrogateescape").decode(RAW_BYTES_ENCODING, "surrogateescape")


def convert_to_unicode(text: str) -> str:
    """Invert `convert_to_raw_bytes`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


class Encoding(NamedTuple):
    """The arguments of `-e`."""

    name: str = "ascii"
    language: str = "generic"

    def split_characters(self, word: str) -> Iterable[str]:
        return re.findall(_CHARACTER_PATTERNS[self.name], word)

    def convert_to_lower(self, text: str) -> str:
        return text.lower() if self.language == "generic" else self._convert_case(text, 0).lower()

    def convert_to_upper(self, text: str) -> str:
        return text.upper() if self.language == "generic" else self._convert_case(text, 1).upper()

    def _convert_case(self, text: str, case: int) -> str:
        """Convert the language's letters to lowercase (`case` 0) or uppercase (1)."""
        letters = [LANGUAGES[self.language], LANGUAGES[self.language].upper()]
        if self.language == "babel_turkish":
            letters = [letters[0] + "iı", letters[1] + "İI"]
        return convert_to_raw_bytes(
            convert_to_unicode(text).translate(str.maketrans(letters[1 - case], letters[case]))
        )
