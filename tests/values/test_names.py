"""URNs, attribute paths, templates and providers' sources: each is read exactly, or refused."""

import itertools
import re
import string

import pytest
from yarl import URL

from reactiform import DeclarationError, interpolate
from reactiform.providers.terraform.plugins.sources import is_full_source, parse_source
from reactiform.providers.terraform.plugins.versions import parse_constraint
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.addresses import address_of, folder_of, is_folder
from reactiform.values import urns
from reactiform.values.paths import format_path, parse_pattern
from tests.support.damage import mistyped, spliced

NAMES = [*"{}:%/._- \n\0\x7f\x85\xa0aAéǅ0", "%7B", "%7b", "%41", "%C2%85", "%FF", "}:group:{", ":data:", "__", "con"]


def urn_of(app, stack, groups, kind, type, id):
    urn = urns.of_stack(app, stack)
    for group in groups:
        urn = urns.of_group(urn, group)
    return urns.of_member(urn, kind, type, id) if kind else urn


def some_parts(random, kinds=("resource", "data", "")):
    app, stack, type, id, *groups = (spliced(random, NAMES, 3) or "a" for _ in range(random.randint(4, 6)))
    return (app, stack, tuple(groups), *((kind, type, id) if (kind := random.choice(kinds)) else ("", "", "")))


def test_a_urn_has_one_spelling(random, rounds, outcomes):
    for _ in rounds(3000):
        urn = urn_of(*(parts := some_parts(random)))
        assert urns.parse(urn) == parts
        text = mistyped(random, urn, [*NAMES, "\ud800"])
        try:
            assert urn_of(*urns.parse(text)).encode() == text.encode()
            assert urns.label(text).isprintable()
            outcomes["read"] += 1
        except DeclarationError:
            outcomes["refused"] += 1


@pytest.mark.parametrize("name", ["100%", "%41", "%7b", "%FF", "a\n"])
def test_a_urn_that_no_state_could_hold_is_not_taken_for_an_absent_resource(name):
    with pytest.raises(DeclarationError, match="%25"):
        urns.parse(f"urn:app:{{a}}:stack:{{b}}:resource:c:{{{name}}}")


def test_no_two_resources_share_an_address_in_terraform(random, rounds):
    seen = {}
    for _ in rounds(3000):
        _, stack, groups, _, _, id = some_parts(random, ["resource"])
        address = address_of(urn_of("shop", stack, groups, "resource", "pet", id))
        assert is_folder(address.folder)
        assert re.fullmatch(r"[A-Za-z][\w-]{0,119}", address.name, re.ASCII)
        assert seen.setdefault(address.name, (groups, id)) == (groups, id)
        assert seen.setdefault((folder_of(stack),), stack) == stack


def test_a_path_means_what_it_is_shown_as(random, rounds, outcomes):
    pieces = [*".[]*\"\\ \n\u200b\ud800é0-'", "a", "a", ".b", "[1]", "[*]", '["c.d"]', '["', '"]', "\\u200b", "\\n"]
    for _ in rounds(5000):
        try:
            pattern = parse_pattern(text := spliced(random, pieces, 4))
        except DeclarationError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert parse_pattern(shown := format_path(pattern)) == pattern
        assert text.isprintable()
        if '"' not in text:
            assert shown == re.sub(r"(^|\.)\*", "[*]", re.sub(r"\[0+(?=\d)", "[", text))


def test_a_template_gives_what_str_format_gives(random, rounds, outcomes):
    pieces = [*"{}:!.[]01r>5é ", "a", "{}", "{}", "{0}", "{1}", "{a}", "{{", "}}", "{a!r}", "{:>5}", "{0:", "{00}"]
    arguments = list(itertools.product([(), (7,), (7, "{y}")], [{}, {"a": "z"}, {"0": "?"}, {"a.real": 1}]))
    values = {"0": 7, "1": "{y}", "a": "z"}
    for _ in rounds(600):
        template = spliced(random, pieces, 5)
        for args, kwargs in arguments:
            try:
                future = interpolate(template, *args, **kwargs)
            except DeclarationError:
                outcomes["refused"] += 1
                continue
            outcomes["read"] += 1
            numbers = map(str, itertools.count())
            fields = (name for _, name, _, _ in string.Formatter().parse(template) if name is not None)
            ours = attempted(future.function, *(values[name or next(numbers)] for name in fields))
            assert ours == attempted(template.format, *args, **kwargs), template


def attempted(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        return str(error)


def test_a_template_may_not_mix_numbers_with_empty_placeholders():
    with pytest.raises(DeclarationError, match="Number all of them, or none"):
        interpolate("{1} {}", "a", "b")


def test_a_source_is_safe_as_a_path_and_in_an_address(random, rounds, outcomes):
    for _ in rounds(3000):
        text = random.choice(["acme/thing", "Example.test/a-1/b", "127.0.0.1:8443/a/b", "h:0443/a/b"])
        try:
            [source, *_] = parse_source(mistyped(random, text, "/:.-_@#?%\\ \n0aA\u212a"))
        except DeclarationError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert is_full_source(str(source))
        assert str(url := URL(f"https://{source}")) == f"https://{source}"
        assert (url.user, url.parts[1:]) == (None, (source.namespace, source.type))


@pytest.mark.parametrize(
    ("parse", "start", "piece"),
    [
        (urns.parse, "urn:app:{a}:stack:{b}", ":group:{%25a}"),
        (urns.parse, "urn:app:{a}:stack:{b}:resource:", "a:%25"),
        (parse_pattern, 'a["', '\\"a'),
        (parse_pattern, "a", ".a[0]"),
        (interpolate, "", "{:{}}"),
        (parse_source, "", "a-a."),
        (parse_constraint, ">", " "),
        (parse_constraint, "", "1.0,"),
    ],
)
def test_long_text_that_goes_wrong_at_its_end_is_refused(parse, start, piece):
    """A pattern that backtracks would outlast the test's time limit."""
    with pytest.raises(DeclarationError):
        parse(start + piece * (200_000 // len(piece)) + '{"')


def test_a_long_row_of_signs_is_written_into_hcl_as_it_is():
    """A pattern that backtracks would outlast the test's time limit."""
    assert hcl.escaped("$%" * 500_000 + " ${") == "$%" * 500_000 + " $${"
