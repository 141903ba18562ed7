import pytest

from duologue.core.errors import DuologueWarning, InputError
from duologue.formats.call_list import read_call_list

CLEAN = 'path,agent_channel,first,note\na.wav,left,agent,"one, two"\nb c.wav,,,\n'
EXPECTED = [
    ("a.wav", None, None, {"agent_channel": "left", "first": "agent"}, {"note": "one, two"}),
    ("b c.wav", None, None, {}, {"note": ""}),
]


def read_rows(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(read_call_list(tmp_path / "list.csv", "list.csv"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\npath;agent_channel;first;note\na.wav;left;agent;one, two\nb c.wav;;;",
        "path\tagent_channel\tfirst\tnote\na.wav\tleft\tagent\tone, two\nb c.wav\n",
        "Calls of Monday,,,\n,,,\n\n" + CLEAN.replace("\nb", "\n,,,\n\nb") + " , ,,\n",
        'File Name , AGENT-CHANNEL, Who opens, note\n a.wav , L, Agent, "one, two"\nb c.wav,,,\n',
        CLEAN.replace("\n", ",,\n"),
        'note,first,agent_channel,path\n"one, two",agent,left,a.wav\n,,,b c.wav\n',
        CLEAN.replace("\nb", "\npath,agent_channel,first,note\nb"),
    ],
)
def test_spreadsheet_variants_give_the_same_rows(tmp_path, text):
    assert [
        (row.path, row.id, row.other_leg, row.options, row.columns)
        for row in read_rows(tmp_path, text)
    ] == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.wav,1,,", "agent_channel is '1'; write left or right"),
        ("a.wav,,caller,", "first is 'caller'; write agent or customer or none"),
        (",left,,", "has no path"),
        ("a.wav,,,one, two", "has more cells than the header"),
    ],
)
def test_invalid_row_has_an_error_and_others_are_read(tmp_path, row, cause):
    *good, bad = read_rows(tmp_path, f"{CLEAN}{row}\n")
    assert [row.error for row in good] == [None, None]
    assert bad.line == bad.error.line == 4
    assert cause in str(bad.error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column headed `path`"),
        ("a.wav,left\n", "no column headed `path`"),
        ("path,first,First\n", "two columns headed `first`"),
        ('path,note\na.wav,"open\nb.wav,\n', "close every quote"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_call_list_is_rejected(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(tmp_path, text)


def test_misspelled_heading_causes_a_warning(tmp_path):
    with pytest.warns(DuologueWarning, match="`agent_chanel` is only copied"):
        read_rows(tmp_path, "path,agent chanel\na.wav,left\n")


def test_direction_is_an_option_and_is_copied(tmp_path):
    rows = read_rows(tmp_path, "path,Direction\na,Inbound\nb,OUT\nc,internal\nd,\n")
    assert [row.options.get("direction") for row in rows] == ["inbound", "outbound", None, None]
    assert [row.columns["Direction"] for row in rows] == ["Inbound", "OUT", "internal", ""]
    assert not any(row.error for row in rows)
