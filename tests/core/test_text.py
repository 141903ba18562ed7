from duologue.core.tables import format_table
from duologue.core.text import join_words


def test_unspaced_scripts_are_joined_without_spaces():
    assert join_words(["你好,", "请问", "OK,", "好", "的"]) == "你好,请问 OK, 好的"


def test_table_aligns_wide_characters_and_escapes_controls():
    assert format_table([["你好", 1], ["a\n", 22]]) == "你好   1\na\\n   22"
