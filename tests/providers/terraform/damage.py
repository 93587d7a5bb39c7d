"""Seeded damage to bytes and to decoded values."""

import copy


def damaged(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at = random.randrange(len(data) + 1)
        end = at + random.choice([1, 1, 2, 8, 64])
        match random.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at:end]
            case 2:
                data[at:at] = data[at:end]
            case 3:
                data[at:at] = random.randbytes(random.randint(1, 4))
            case _:
                data[at : at + 1] = random.randbytes(1)
    return bytes(data)


def with_part_replaced(random, value, strangers):
    root = [copy.deepcopy(value)]
    places = [(root, 0)]
    for parent, key in places:  # This also reaches what it adds.
        if isinstance(part := parent[key], dict | list):
            places += [(part, inner) for inner in (part if isinstance(part, dict) else range(len(part)))]
    parent, key = random.choice(places)
    parent[key] = random.choice(strangers)
    return root[0]
