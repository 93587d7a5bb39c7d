"""A release's SHA256SUMS document and its detached OpenPGP signature.

As in Terraform and OpenTofu, a key's expiry does not count. Publishers extend their keys, and registries keep the copy
that they were given, so the listed copy is often not the one that was valid when a release was signed.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from openpgp.composed import DetachedSignature, SignedPublicKey
from openpgp.errors import Error

from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.values.text import printable, quoted

FEWEST_KEY_BITS = 2048

_LINE = re.compile(r"^([0-9a-fA-F]{64})[ \t]+\*?(\S.*)", re.MULTILINE)
_SOUND_HASHES = ("sha224", "sha256", "sha384", "sha512", "sha3-256", "sha3-512")


def signed_checksums(document: bytes, signature: bytes, keys: Sequence[str]) -> dict[str, str]:
    """The checksums by file name, if one of the armoured `keys` signed them."""
    problems: dict[str, None] = {}
    # A namespace gathers keys over the years, and one that is unusable must not hide the others.
    for key in _usable(keys):
        if (problem := _objection(document, signature, key)) is None:
            return checksums(document)
        problems[problem] = None
    reasons = "; ".join(problems) or "none of them can be read"
    raise PluginError(f"its checksums have no valid signature by a key that the registry lists ({reasons}).")


def checksums(document: bytes) -> dict[str, str]:
    found: dict[str, str] = {}
    for checksum, name in _LINE.findall(document.decode("utf-8-sig", "replace")):
        if found.setdefault(name.rstrip(), checksum.lower()) != checksum.lower():
            raise PluginError(f"its release lists two checksums for {quoted(name.rstrip()[:200])}.")
    return found


def _usable(keys: Sequence[str]) -> Iterator[SignedPublicKey]:
    for armour in keys:
        with contextlib.suppress(Error):
            # Publishers paste their keys into forms, and the library refuses a space at the end of a line.
            yield from SignedPublicKey.from_armor_many("\n".join(map(str.strip, armour.splitlines())))[0]


def _objection(document: bytes, signature: bytes, key: SignedPublicKey) -> str | None:
    try:
        made = DetachedSignature.from_bytes(signature).verify_signature(key, document)
    except Error as error:
        return printable(str(error).partition("\n")[0])
    issuers = {*made.issuer_fingerprint(), *made.issuer_key_id()}
    subkeys = [it for it in key.public_subkeys if not issuers.isdisjoint((it.key.fingerprint, it.key.key_id))]
    revocations = [it for subkey in subkeys for it in subkey.signatures if it.typ() == "subkey-revocation"]
    if revocations or key.details.revocation_signatures:
        return "the key is revoked"
    sizes = (it.rsa_bits or it.dsa_bits for it in (key.public_params, *(it.key.public_params for it in subkeys)))
    if any(size and size < FEWEST_KEY_BITS for size in sizes):
        return f"the key has fewer than {FEWEST_KEY_BITS} bits"
    return None if made.hash_alg() in _SOUND_HASHES else f"the signature uses {made.hash_alg()}"
