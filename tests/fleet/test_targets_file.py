import re

import pytest

from reactiform.cli import fleet_targets
from reactiform.cli.failures import CommandError

CLEAN = "app,factory,plan,note\ncafé,tenant,team,007\nelm,,free,\n"


def read(folder, content, factory="other"):
    (path := folder / "targets.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return fleet_targets.read(path, factory)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").rstrip("\n"),
        "\n,,,\n" + CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace("app,factory", '"App", "FACTORY"'),
        '"app";"factory";"plan";"note"\n"café";"tenant";"team";"007"\n"elm";"";"free";""\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    rows = [("café", "tenant", {"plan": "team", "note": "007"}), ("elm", "other", {"plan": "free"})]
    assert read(tmp_path, content) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", 'with "app" among them'),
        ("Our tenants\n" + CLEAN, "first row names the columns"),
        ("app,plan\n", "but no targets"),
        ("app,plan,plan\np,a,b\n", 'two columns named "plan"'),
        ("app,plan\np\n", "line 2 has 1 cell, but the header has 2"),
        ("app,plan\np,1,5\n", "line 2 has 3 cells"),
        (",app\n0,p\n", "line 2 has a value in a column without a name"),
        ("app,plan\n,free\n", "line 2 names no app"),
        ("app\np\n\nq\np\n", 'line 5: app "p" is on line 2 too'),
        (CLEAN + CLEAN, "line 4 repeats the header"),
        ('app,plan\np,"free\nq,team\n', "is not valid CSV"),
        ("app\np\u200b\n", r'"p\u200b", holds an invisible character'),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(CommandError, match=re.escape(message)):
        read(tmp_path, content)


def test_a_row_needs_a_factory_from_somewhere(tmp_path):
    with pytest.raises(CommandError, match=r"line 3 names no factory.* --factory NAME"):
        read(tmp_path, CLEAN, None)
