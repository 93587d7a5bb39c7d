"""What Terraform makes of rendered values and expressions, against what Python makes of them."""

import json
import random
import struct
import unicodedata
from decimal import Decimal

from reactiform import App, Stack, combine, future, interpolate, secret, to_json
from reactiform.terraform.folders.addresses import label
from reactiform.values.marks import reveal
from tests.terraform.folders.support import shop

PIECES = [
    *(
        "$",
        "%",
        "{",
        "}",
        "${",
        "%{",
        "$${",
        "%%{",
        "~}",
        "${~",
        '"',
        "\\",
        "\\n",
        "\\u0041",
        "#",
        "//",
        "/*",
        "<<",
        "EOT",
    ),
    *("\n", "\n", "\r", "\t", " ", "  ", "a", "for", "null", "=", "<", "&", "\0", "\x1b", "\x7f", "\x85", "\xa0"),
    *("é", "q\u0301", "\u2028", "\u200d", "\ufeff", "日本", "한", "🇩🇪", "👩\u200d💻", "\U0010ffff"),
]
IN_LINES = ["$", "%", "{", "}", "${", "%{", "~}", '"', "\\", "\\n", "#", " ", "a", "EOT", "é", "q\u0301", "\n", "\n "]


def texts(chance, count, pieces=PIECES):
    """In NFC, as Terraform keeps all text."""
    return [unicodedata.normalize("NFC", "".join(chance.choices(pieces, k=chance.randrange(7)))) for _ in range(count)]


def numbers(chance):
    floats = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(200)]
    whole = [chance.getrandbits(bits) * chance.choice([1, -1]) for bits in range(1, 500, 3)]
    exact = [Decimal(chance.getrandbits(130)).scaleb(chance.randrange(-60, 20)) for _ in range(100)]
    edges = [0, -0.0, 0.1, 1e-7, 1e22, 5e-324, 2**53 + 1, Decimal("1.50"), Decimal("1E+3"), Decimal("-0")]
    return [*(it for it in floats if it - it == 0), *whole, *exact, *edges]


def outputs_in(place, folder):
    document = json.loads(place.text(f"{folder}/terraform.tfstate"), parse_float=Decimal)
    return {name: output["value"] for name, output in document["outputs"].items()}


async def test_text_and_numbers_arrive_as_they_were_written(place):
    chance = random.Random(7)
    scripts = [f"x{a}\n{b}\n" for a, b in zip(texts(chance, 300, IN_LINES), texts(chance, 300, IN_LINES), strict=True)]
    plain = {
        "texts": texts(chance, 1500),
        "keys": [dict.fromkeys(texts(chance, 4), 1) for _ in range(300)],
        "mixed": {"a": [], "bb": {}, "for": [{"x": None}, [True]], "null": {"a": ["y" * 50] * 2, "bcd": 1}, "e": False},
        **{f"script{number}": script for number, script in enumerate(scripts)},
        **dict.fromkeys(filter(None, texts(chance, 30)), "named"),
    }
    figures, pet = numbers(chance), place.kit.random.Pet("pet")
    around = list(zip(texts(chance, 600), texts(chance, 600), strict=True))
    hidden = texts(chance, 60)
    templates = [interpolate("{}{}{}", before, pet.separator, after) for before, after in around]
    outputs = {"numbers": figures, "templates": templates, "secrets": [secret(it) for it in hidden]}
    await place.apply(App("shop", Stack("main", pet, outputs=plain | outputs)))
    found = outputs_in(place, "main")
    assert {name: found[label(name)] for name in plain} == plain
    assert found["numbers"] == [Decimal(repr(it)) if type(it) is float else it for it in figures]
    assert found["templates"] == [f"{before}-{after}" for before, after in around]
    assert found["secrets"] == hidden
    assert place.text("main/outputs.tf").count("<<-EOT") > 100
    place.check_format()


def expressions(pet, number, shuffle, flag):
    word, items, count = pet.id, shuffle.result, number.result
    ends = [None, -9, -2, 0, 1, 3, 9]
    deep = word
    for _ in range(3000):
        deep = interpolate("{}.", deep)
    return {
        "items": [items[0], items[-1], items[-3], items[count], word[0], word[-1], pet.keepers["a b"], items[1][0]],
        "list slices": [items[start:stop] for start in ends for stop in ends],
        "text slices": [word[start:stop] for start in ends for stop in ends],
        "whole": [items, pet.keepers, count, flag],
        "null, and never the mock": [pet.keepers["unset"], pet.prefix],
        "too much for the environment": [pet.keepers["long"], pet.keepers["nul"]],
        "picked": [
            future(["x", "y", "z"])[count],
            combine(word, count)[1],
            future({"k": word})["k"],
            future("abc")[count],
        ],
        "text": [interpolate("{}", it) for it in (word, count, flag)],
        "formats": interpolate("{n:03d}|{n:4d}|{n:d}|{w!s}|{x:.2f}|{y!r}", n=count, w=word, x=1.005, y="q"),
        "json": to_json({"z": items, "a": [count, None, flag, 1.5, {"k": word}], "é": '"\\\n'}),
        "json that Terraform spells otherwise": to_json({"z": items, "<": ["a&b", 1e-7, 2.0, word]}),
        "json in json": to_json([to_json({"a": word}), interpolate("{}!", to_json([count]))]),
        "constant json": [to_json({"b": 1, "a": [True]}), to_json("<"), future(2).pipe(lambda it: it + 1)],
        "secret": [secret(word), secret({"key": word, "other": 1}), interpolate("{}:{}", secret(7), word)],
        "secret json": [to_json({"a": secret("<x>"), "b": word}), to_json(secret([1])), secret({"a": [1, 2]})["a"]],
        "deep": deep,
    }


async def test_expressions_mean_in_terraform_what_they_mean_in_python(place):
    random_ = place.kit.random
    keepers = {"a b": 'say "${x}" %{y}\n', "c": "\\", "unset": None, "long": "x" * 140_000, "nul": "a\0b"}
    pet = random_.Pet("pet", keepers=keepers)
    number = random_.Integer("number", min=1, max=2)
    shuffle = random_.Shuffle("shuffle", input=["one", "${two}", "three", "fo\nur"])
    string = random_.String("string", length=4)
    wanted = expressions(pet, number, shuffle, string.special)
    app = App("shop", Stack("here", pet, number, shuffle, string, outputs=wanted), Stack("there", outputs=wanted))
    deployment = await place.apply(app)
    expected = {name: json.loads(json.dumps(await deployment.get(future(it)))) for name, it in wanted.items()}
    assert reveal(dict(deployment.outputs["here"])) == expected
    assert reveal(dict(deployment.outputs["there"])) == expected
    assert repr(deployment.outputs["there"]["secret"]) == "(secret)"
    place.check_format()


async def test_blocks_come_from_secrets_and_from_other_resources(place):
    tls = place.kit.tls
    key = tls.PrivateKey("key", algorithm="ED25519")

    def request(id, subject):
        return tls.CertRequest(id, private_key_pem=key.private_key_pem, subject=subject)

    first = request("first", [{"common_name": "first", "street_address": ["a", "b"]}])
    others = [
        request("whole", first.subject),
        request("one", [first.subject[0]]),
        request("masked", secret(first.subject)),
        request("hidden", secret([{"common_name": "first", "street_address": ["a", "b"]}])),
    ]
    deployment = await place.apply(shop(key, first, others))
    assert [await deployment.get(it.subject) for it in others] == [await deployment.get(first.subject)] * 4
    place.check_format()
