import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from reactiform import Group, Options
from tests.notebook.support import SVG, Server, Shown, shop


def boxes(shown):
    """By title, each box's left, top, right and bottom."""
    (picture,) = shown.pictures
    found = {}
    for rect, title in itertools.pairwise(picture):
        if (rect.tag, title.tag) == (f"{SVG}rect", f"{SVG}text"):
            x, y, width, height = (int(rect.get(name)) for name in ("x", "y", "width", "height"))
            found[title.text] = (x, y, x + width, y + height)
    return found


def drawn_edges(shown):
    """The pairs of titles that a line joins, found by following the lines from box to box."""
    places, lines = boxes(shown), {}
    for x, y, to_y, to_x in re.findall(r"M(\d+) (\d+)C[\d ]+ (\d+)H(\d+)", shown.pictures[0][0].get("d")):
        lines.setdefault((int(x), int(y)), []).append((int(to_x), int(to_y)))
    arrivals = {(left - 6, (top + bottom) // 2): title for title, (left, top, _, bottom) in places.items()}
    edges = set()
    for title, (_, top, right, bottom) in places.items():
        points = list(lines.get((right, (top + bottom) // 2), ()))
        for point in points:
            if point in arrivals:
                edges.add((title, arrivals[point]))
            else:
                points += lines[point]
    return edges


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] < pair[1]), max_size=20))
def test_the_picture_has_exactly_the_apps_edges_and_no_box_covers_another(edges):
    servers = []
    for number in range(8):
        needs = [servers[need] for need, user in sorted(edges) if user == number]
        servers.append(Server(str(number), Options(depends_on=needs), image="x"))
    shown = Shown(shop(servers))
    assert drawn_edges(shown) == {(str(need), str(user)) for need, user in edges}
    assert len(boxes(shown)) == 8
    for one, other in itertools.combinations(boxes(shown).values(), 2):
        assert one[2] < other[0] or other[2] < one[0] or one[3] < other[1] or other[3] < one[1]


def test_a_dependency_on_a_group_is_one_box():
    site = Group("site", Server("a", image="x"), Server("b", image="x"))
    shown = Shown(shop(site, Server("dns", Options(depends_on=site), image="x")))
    assert drawn_edges(shown) == {("a", "all of site"), ("b", "all of site"), ("all of site", "dns")}
    assert "server in site" in shown.captions
    assert "dns needs all of site" in shown.html


def test_a_wide_column_becomes_a_box_with_a_count():
    db = Server("db", image="x")
    shown = Shown(shop(db, (Server(f"web{number}", image=db.ip) for number in range(200))))
    assert drawn_edges(shown) == {("db", "200 resources")}


def test_a_long_chain_is_cut_and_says_so():
    chain = [Server("0", image="x")]
    for number in range(1, 10_000):
        chain.append(Server(str(number), image=chain[-1].ip))
    shown = Shown(shop(chain))
    assert list(boxes(shown)) == list("01234567")
    assert "9,992 more dependent resources not shown" in shown.words


def test_an_empty_app_has_no_picture():
    shown = Shown(shop())
    assert (shown.words, shown.pictures) == ("App shop 1 stack, 0 resources", [])
