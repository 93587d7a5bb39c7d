import html
import re

import pytest

from reactiform import App, Group, Options, Stack, Workspace
from reactiform.backends import MemoryBackend
from reactiform.providers.local import RandomId
from reactiform.render.graphs import dot, mermaid, outline


def of(app, changes=()):
    return outline(app.name, app._graph, changes)


def test_boxes_nest_and_edges_run_from_what_is_needed():
    a = RandomId("a")
    found = of(
        App("shop", Stack("one", Group("outer", Group("inner", a))), Stack("two", RandomId("b", prefix=a.value)))
    )
    assert [(box.kind, box.name, box.parent) for box in found.boxes] == [
        ("stack", "one", None),
        ("group", "outer", 0),
        ("group", "inner", 1),
        ("stack", "two", None),
    ]
    assert [(node.name, node.box) for node in found.nodes] == [("a", 2), ("b", 3)]
    assert found.edges == ((0, 1),)


def test_waiting_for_a_stack_costs_an_edge_for_each_resource_not_for_each_pair():
    first = Stack("first", [RandomId(f"a{n}") for n in range(100)])
    found = of(App("shop", first, Stack("second", [RandomId(f"b{n}") for n in range(100)], depends_on=first)))
    assert found.nodes[200][1:] == ("barrier", "stack", "first", 0, None)
    assert sorted(found.edges) == sorted([*((n, 200) for n in range(100)), *((200, n) for n in range(100, 200))])


async def test_a_plan_marks_the_nodes_and_adds_those_that_it_deletes():
    workspace = Workspace(MemoryBackend())
    await workspace.deploy(App("shop", Stack("main", RandomId("a")), Stack("old", RandomId("c"))))
    a = RandomId("a")
    app = App("shop", Stack("main", a, RandomId("b", Options(depends_on=a))))
    found = of(app, (await workspace.plan(app)).changes)
    assert mermaid(found).splitlines() == [
        "flowchart LR",
        '  subgraph b0 ["stack main"]',
        '    n0["a<br>local_random_id"]',
        '    n1["b<br>local_random_id<br>(create)"]:::create',
        "  end",
        '  subgraph b1 ["stack old"]',
        '    n2["c<br>local_random_id<br>(delete)"]:::delete',
        "  end",
        "  n0 --> n1",
        "  classDef create fill:#d3f2d9,color:#000",
        "  classDef delete fill:#fad4d1,color:#000",
    ]
    assert dot(found).splitlines()[3:] == [
        "  subgraph cluster_0 {",
        '    label="stack main"',
        r'    n0 [label="a\nlocal_random_id"]',
        r'    n1 [label="b\nlocal_random_id\n(create)", style=filled, fillcolor="#d3f2d9"]',
        "  }",
        "  subgraph cluster_1 {",
        '    label="stack old"',
        r'    n2 [label="c\nlocal_random_id\n(delete)", style=filled, fillcolor="#fad4d1"]',
        "  }",
        "  n0 -> n1",
        "}",
    ]


@pytest.mark.parametrize(
    ("name", "in_mermaid", "in_dot"),
    [
        ("index.html my-db_1 日本", "index.html my-db_1 日本", "index.html my-db_1 日本"),
        ('"]; <b>&lt;', "#34;#93;#59; #60;b#62;#38;lt#59;", r"\"]; <b>&amp;lt;"),
        ("`**a**` __b__", "#96;#42;#42;a#42;#42;#96; #95;#95;b#95;#95;", "`**a**` __b__"),
        ("1. www.a.b direction TB", "1#46; www#46;a.b direction#32;TB", "1. www.a.b direction TB"),
        ("\\N\n", "#92;N#92;n", r"\\N\\n"),
    ],
)
def test_a_name_stays_text(name, in_mermaid, in_dot):
    found = of(App("shop", Stack("main", RandomId(name))))
    assert f'n0["{in_mermaid}<br>' in mermaid(found)
    assert html.unescape(re.sub(r"#(\d+);", r"&#\1;", in_mermaid)) == name.replace("\n", r"\n")
    assert f'n0 [label="{in_dot}\\n' in dot(found)
