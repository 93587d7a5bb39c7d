"""Seeded damage to texts, JSON documents and files."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**70, 1e300, [], {}, [[]], [None], [{}], [[{}]], {"": None}, {"value": {}}),
    *("", " ", "-", "..", "../x", "a.b", "a/b", "{", "}:", "%", '"""', "${x}", "\\", "\n", "\0", "\x1b[2J", "\ud800"),
    *("é", "東京", "\u202e", "²", "class", "self", "x" * 1001),
]
MARKS = '{}[]():."\\/,%*$-_ \n\0é0a'


def spliced(random, pieces, most=8):
    return "".join(random.choices(pieces, k=random.randint(0, most)))


def mistyped(random, text, marks=MARKS):
    start = random.randint(0, len(text))
    end = start + random.choice([0, 1, 1, random.randint(0, len(text) - start)])
    return text[:start] + random.choice(["", random.choice(marks), text[start:end] * 2]) + text[end:]


def _slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def edited(random, document):
    """A copy with a few of its parts dropped, doubled, renamed, mistyped or swapped for others."""
    document = copy.deepcopy(document)
    slots = list(_slots(document))
    for holder, key in random.choices(slots, k=random.choice([1, 1, 2, 3])):
        if key not in (holder if isinstance(holder, dict) else range(len(holder))):
            continue
        roll, value = random.random(), holder[key]
        if roll < 0.1:
            del holder[key]
        elif roll < 0.2 and isinstance(holder, list):
            holder.append(copy.deepcopy(value))
        elif roll < 0.25 and isinstance(holder, dict):
            holder[mistyped(random, key)] = holder.pop(key)
        elif roll < 0.55 and isinstance(value, str):
            holder[key] = mistyped(random, value)
        elif roll < 0.7:
            other, place = random.choice([*_slots(document), ([None], 0)])
            holder[key] = copy.deepcopy(other[place])
        else:
            holder[key] = copy.deepcopy(random.choice(ODD_VALUES))
    return document


def scratched(random, data):
    return mistyped(random, data.decode("latin-1"), [*map(chr, range(256))]).encode("latin-1")


def damaged(random, document):
    """The bytes of a file."""
    if random.random() < 0.15:
        return scratched(random, json.dumps(document).encode())
    return json.dumps(edited(random, document)).encode()
