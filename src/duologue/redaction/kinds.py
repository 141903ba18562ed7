"""The kinds of data that can be redacted."""

from collections.abc import Iterable

from duologue.core.errors import Option, UsageError

KEYPAD = "keypad"
NUMBER = "number"  # A sequence of digits whose kind is unknown.
CARD_NUMBER = "card_number"
BIRTH_DATE = "birth_date"
IDENTIFIER = "identifier"
EMAIL = "email"
UNTRANSCRIBED = "untranscribed"  # Speech for which the recognizer gave no words.

NUMBER_KINDS = (
    CARD_NUMBER,
    "account_number",
    "phone_number",
    "national_id",
    "security_code",
    "pin",
    "expiry_date",
    BIRTH_DATE,
    NUMBER,
)
KINDS = (*NUMBER_KINDS, IDENTIFIER, EMAIL, UNTRANSCRIBED, KEYPAD)


def parse_kinds(value: str | Iterable[str] | None) -> frozenset[str]:
    """Return the kinds that the option `redact_kinds` selects; all of them for None.

    Any kind of number also selects the data of unknown kind, which might be of that kind.

    Raises:
        UsageError: `value` is empty or has an unknown kind.
    """
    if value is None:
        return frozenset(KINDS)
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    kinds = {name.strip().lower() for item in items for name in str(item).split(",")} - {""}
    if not kinds or not kinds <= set(KINDS):
        raise UsageError(
            t"{Option('redact_kinds')} is {value!r}", hint=f"choose from {', '.join(KINDS)}"
        )
    return frozenset(kinds if kinds.isdisjoint(NUMBER_KINDS) else kinds | {NUMBER, UNTRANSCRIBED})


def format_marker(kind: str) -> str:
    """Return the word that replaces data of `kind`, such as `[CARD_NUMBER]`."""
    return f"[{kind.upper()}]"
