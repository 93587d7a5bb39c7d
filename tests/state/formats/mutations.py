"""Seeded damage to stored documents: to their bytes, or to their structure under a checksum that is right."""

import copy
import json
import re
import zlib

from tests.state.formats.program import APP

DEEP = "<deep>"
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2**63, 10**30, 10**400, 1e300, -1e300, 0.5, [], {}, [[]], [None], {"": {}}),
    *("", " ", "\0", "\x1b[2J", "../..", "é" * 5000, "barrier:", "data", "resource", "create", "delete", DEEP),
    *("urn:app:{Corner Shop}:stack:{main}", "urn:app:{x}:stack:{main}:resource:thing:{a}", "a[", "%", APP),
    *({"$unknown": True}, {"$secret": None}, {"$secret": {"a": 1}}, {"$secret": {"$secret": 1}}, {"$bytes": "?"}),
    *({"$decimal": "NaN"}, {"$decimal": "sNaN"}, {"$decimal": "1e999999999"}, {"$int": "z"}, {"$int": "f" * 20_000}),
    *({"$map": []}, {"$map": {}}, {"$new": 1}),
]
ODD_BYTES = [b"\0", b"\0" * 512, b"\n", b"\r", b'"', b"\\", b"\xff", b"\xef\xbb\xbf", b"}", b"[" * 5000, b"9" * 5000]


def spoil_bytes(dice, data):
    start = dice.randrange(len(data))
    end = min(len(data), start + dice.choice([1, 1, 2, 8, 100, 1000]))
    lines, digit = data.splitlines(keepends=True), dice.choice([*re.finditer(rb"[0-9]", data)]).start()
    one, other = dice.randrange(len(lines)), dice.randrange(len(lines))
    swapped = [lines[{one: other, other: one}.get(number, number)] for number in range(len(lines))]
    return dice.choice(
        [
            data[:start] + bytes([data[start] ^ 1 << dice.randrange(8)]) + data[start + 1 :],
            data[:digit] + b"%d" % dice.randrange(10) + data[digit + 1 :],
            data[:start],
            data[:start] + data[end:],
            data[:end] + data[start:],
            data[:start] + bytes(end - start) + data[end:],
            data[:start] + dice.choice(ODD_BYTES) + data[start:],
            b"".join(dice.choice([swapped, lines[:one] + lines[one + 1 :], lines[: one + 1] + lines[one:]])),
        ]
    )


def places(value, path=()):
    """Each container with one of its keys, and the names that lead to it."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key, path
        yield from places(value[key], (*path, key) if isinstance(key, str) else path)


def spoil_structure(dice, document):
    """Taking a value from elsewhere in the document makes dangling and cyclic edges, twins and wrong references."""
    document = copy.deepcopy(document)
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        if not (found := list(places(document))):
            break
        # By name first, or a field that is there once would seldom be met.
        name = dice.choice(sorted({str(key) if isinstance(key, str) else path[-1] for _, key, path in found}))
        named = [it for it in found if name == (it[1] if isinstance(it[1], str) else it[2][-1])]
        container, key, _ = dice.choice(named)
        how = dice.randrange(6)
        source, source_key, _ = dice.choice(named if how == 1 else found)
        if how == 0:
            del container[key]
        elif how == 3 and isinstance(container, list):
            container.append(copy.deepcopy(container[key]))
        else:
            container[key] = copy.deepcopy(source[source_key] if how <= 2 else dice.choice(ODD_VALUES))
    return document


def compact(document, depth=150):
    nested = "[" * depth + "]" * depth
    return json.dumps(document, separators=(",", ":")).replace(f'"{DEEP}"', nested).encode()


def enveloped(kind, body, depth=150):
    data = compact(body, depth)
    return b'{"format":1,"kind":"%s","crc32":%d,"body":%s}\n' % (kind.encode(), zlib.crc32(data), data)


def checksummed(document):
    fields = json.loads(compact({key: value for key, value in document.items() if key != "crc32"}))
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return compact(fields | {"crc32": zlib.crc32(text.encode())})
