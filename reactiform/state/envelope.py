"""The wrapping of every stored document: a format version, and either a checksum or encryption.

    {"format": 1, "kind": "snapshot", "crc32": 123, "body": {...}}
    {"format": 1, "kind": "snapshot", "key": {...}, "sealed": "base64 of nonce, ciphertext and tag"}

The checksum is of the body as it was first written, which encoding it again gives back, so that a file which was
only reformatted still reads.
"""

from __future__ import annotations

import base64
import binascii
import codecs
import os
import re
import zlib
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from reactiform.errors import StateError
from reactiform.state.encryption import DataKey, Encryption, KeyHeader

T = TypeVar("T")
Kind = Literal["snapshot", "batch", "plan", "recovery", "remains", "terraform"]

FORMAT = 1

MIGRATIONS: dict[int, Callable[[Kind, Any], Any]] = {}
"""For each earlier format, the function from a body in that format, as plain JSON, to a body in the next."""

_NONCE = 12
_OPENING = b'{"format":'
# In a journal that was indented, every line inside a batch begins with white space or is its closing brace.
_NEXT_BATCH = re.compile(rb"\n(?=[^\s}])")
_ENVELOPE = re.compile(rb'\{"format":[0-9]+,"kind":"batch",')
_SECTOR = 512


class _Version(Struct):
    format: int


class _Envelope(Struct, forbid_unknown_fields=True):
    format: int
    kind: str
    crc32: int | UnsetType | None = UNSET
    body: Raw = Raw()
    key: KeyHeader | None = None
    sealed: str = ""


class Damaged(StateError):
    """As opposed to out of reach, under another key or too new, none of which calls for putting it aside."""


def damaged(where: str, problem: object) -> StateError:
    return Damaged(f"{where} is damaged: {problem}.")


def decoded(data: bytes | Raw, shape: type[T], where: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        problem = str(error)
    raise damaged(where, problem)


class Parcel:
    """A document whose wrapping has been read. `where` names it in errors, at the start of a sentence."""

    def __init__(self, data: bytes, kind: Kind, where: str) -> None:
        data = data.removeprefix(codecs.BOM_UTF8)
        if not data or data.isspace():
            raise damaged(where, "it is empty")
        version = decoded(data, _Version, where).format
        if version > FORMAT:
            raise StateError(f"{where} has format {version}, and this reactiform reads up to {FORMAT}. Upgrade it.")
        if version != FORMAT and version not in MIGRATIONS:
            raise damaged(where, f"there is no format {version}")
        self._envelope = decoded(data, _Envelope, where)
        if self._envelope.kind != kind:
            raise damaged(where, f"it is not a {kind}")
        self._kind = kind
        self.where = where
        self.header = self._envelope.key
        self.is_current_format = version == FORMAT

    def body(self, key: DataKey | None) -> bytes:
        """The body in today's format. `key` is the one that `header` describes."""
        body = self._checked() if key is None else self._decrypted(key)
        for version in () if self._kind == "remains" else range(self._envelope.format, FORMAT):
            body = msgspec.json.encode(MIGRATIONS[version](self._kind, decoded(body, dict, self.where)))
        return body

    def _checked(self) -> bytes:
        body, expected = bytes(self._envelope.body), self._envelope.crc32
        if not body or expected is UNSET or self._envelope.sealed:
            raise damaged(self.where, "its body or its checksum is missing")
        if expected in (None, zlib.crc32(body)):
            return body
        if expected == zlib.crc32(msgspec.json.encode(decoded(body, dict, self.where))):
            return body
        raise damaged(self.where, 'its checksum does not match. If you edited it on purpose, set "crc32" to null')

    def _decrypted(self, key: DataKey) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            sealed = binascii.a2b_base64(self._envelope.sealed, strict_mode=True)
            # The last character of base64 has spare bits, and a change in those must not pass either.
            if base64.b64encode(sealed[len(sealed) // 3 * 3 :]).decode() not in self._envelope.sealed[-4:]:
                raise InvalidTag
            context = _context(self._envelope.format, self._kind)
            body: bytes = _cipher(key).decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
        except (InvalidTag, ValueError):
            raise damaged(self.where, "its encrypted content was altered") from None
        return body


def split_journal(journal: bytes) -> list[bytes]:
    """The batches, of which only the last keeps its line end."""
    journal = journal.removeprefix(codecs.BOM_UTF8).lstrip()
    return _NEXT_BATCH.split(journal) if journal else []


def is_torn(batch: bytes) -> bool:
    """Whether a crash could have left this of one batch: its beginning, perhaps with sectors that are still zeros."""
    if not _OPENING.startswith(batch[: len(_OPENING)].partition(b"\0")[0]):
        return False
    if b"\0" in batch:
        holes = re.findall(rb"\0+", batch.strip(b"\0"))
        # A second envelope means that the zeros took a line end, and with it part of a batch that was saved.
        return all(len(hole) >= _SECTOR for hole in holes) and not _ENVELOPE.search(batch, 1)
    try:
        # A whole batch with another byte in place of its line end was altered, not cut.
        decoded(batch[:-1], _Version, "")
    except Damaged:
        return not batch.endswith(b"\n")
    return False


def wrap(body: bytes, kind: Kind, key: DataKey | None) -> bytes:
    """One line of JSON."""
    if key is None:
        return b'{"format":%d,"kind":"%s","crc32":%d,"body":%s}\n' % (FORMAT, kind.encode(), zlib.crc32(body), body)
    nonce = os.urandom(_NONCE)
    sealed = nonce + _cipher(key).encrypt(nonce, body, _context(FORMAT, kind))
    return msgspec.json.encode({"format": FORMAT, "kind": kind, "key": key.header, "sealed": sealed}) + b"\n"


async def key_of(parcel: Parcel, encryption: Encryption | None) -> DataKey | None:
    if parcel.header is None:
        return None
    try:
        return await (encryption or Encryption())._open_key(parcel.header)
    except StateError as error:
        raise StateError(f"{parcel.where} {error}") from error.__cause__


def _context(version: int, kind: Kind) -> bytes:
    return f"reactiform {version} {kind}".encode()


def _cipher(key: DataKey) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key.key.reveal())
