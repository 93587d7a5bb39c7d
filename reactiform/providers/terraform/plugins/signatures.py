"""A release's SHA256SUMS document and its detached OpenPGP signature."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pysequoia

from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.text import printable

_LINE = re.compile(r"^([0-9a-fA-F]{64}) [ *]?([^\r\n]+)", re.MULTILINE)


def signed_checksums(document: bytes, signature: bytes, keys: Sequence[str]) -> dict[str, str]:
    """The checksums by file name, if one of the armoured `keys` signed them."""
    certificates: list[pysequoia.Cert] = []
    problems = []
    # A namespace gathers keys over the years, and one that is unusable must not hide the others.
    for key in keys:
        try:
            certificates += pysequoia.Cert.split_bytes(key.encode())
        except RuntimeError as error:
            problems.append(error)
    try:
        detached = pysequoia.Sig.from_bytes(signature)
        signed = pysequoia.verify(bytes=document, store=lambda _: certificates, signature=detached).valid_sigs
    except RuntimeError as error:
        problems.append(error)
        signed = []
    if not signed:
        reasons = "; ".join(printable(str(problem).partition("\n")[0]) for problem in problems)
        raise PluginError(f"its checksums have no valid signature by a key that the registry lists ({reasons}).")
    return {name: checksum.lower() for checksum, name in _LINE.findall(document.decode("utf-8-sig", "replace"))}
