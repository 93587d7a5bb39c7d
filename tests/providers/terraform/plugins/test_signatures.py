"""Keys with a past. GnuPG made those in signatures.json, with its clock set back."""

import base64
import json
from pathlib import Path

import pytest

from reactiform.providers.terraform.plugins import PluginError
from reactiform.providers.terraform.plugins.signatures import checksums, signed_checksums

MADE = json.loads(Path(__file__).with_name("signatures.json").read_bytes())
A, B = "a" * 64, "b" * 64


def verified(case, document=MADE["checksums"]):
    case = MADE["cases"][case]
    return signed_checksums(document.encode(), base64.b64decode(case["signature"]), [case["key"]])


@pytest.mark.parametrize(
    "case",
    [
        "expired since",
        "extended since",
        "a subkey, extended since",
        "listed before it was extended",
        "certified with SHA-1",
    ],
)
def test_the_age_of_a_key_does_not_count(case):
    checksum, name = MADE["checksums"].split()
    assert verified(case) == {name: checksum}
    with pytest.raises(PluginError, match="no valid signature"):
        verified(case, f"{A}  {name}\n")


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("a revoked key", "revoked"),
        ("a revoked subkey", "revoked"),
        ("signed with SHA-1", "uses sha1"),
        ("a short key", "fewer than 2048 bits"),
    ],
)
def test_a_signature_that_proves_nothing_is_refused(case, reason):
    with pytest.raises(PluginError, match=f"no valid signature.*{reason}"):
        verified(case)


@pytest.mark.parametrize("line_end", ["\r\n", " \n", "\n    "])
def test_a_pasted_key_reads_like_a_clean_one(line_end):
    case, document = MADE["cases"]["expired since"], MADE["checksums"].encode()
    key = case["key"].replace("\n", line_end)
    assert signed_checksums(document, base64.b64decode(case["signature"]), [key]) == verified("expired since")


def test_a_list_of_checksums_is_read_as_the_tools_write_it():
    document = f"\ufeff{A.upper()}  a.zip\r\n\n{B} *b.zip \n{B}\tc.zip\n{A}  a.zip"
    assert checksums(document.encode()) == {"a.zip": A, "b.zip": B, "c.zip": B}


def test_two_checksums_for_one_file_are_refused():
    with pytest.raises(PluginError, match=r'two checksums for "a\.zip"'):
        checksums(f"{A}  a.zip\n{B}  a.zip\n".encode())
