"""The wrapping of every stored document: a format version, and either a checksum or encryption.

    {"format": 2, "kind": "snapshot", "crc32": 123, "body": {...}}
    {"format": 2, "kind": "snapshot", "key": {...}, "sealed": "base64 of nonce, ciphertext and tag"}

The checksum is of the body as it was first written, which encoding it again gives back, so that a file which was
only reformatted still reads.
"""

from __future__ import annotations

import base64
import binascii
import codecs
import io
import os
import zlib
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

import anyio.to_thread
import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from reactiform.secrecy.encryption import DataKey, Encryption, KeyHeader
from reactiform.state.documents import WRONG_CHECKSUM, canonical, check_keys, newer_error
from reactiform.values.errors import StateError
from reactiform.values.text import printable

T = TypeVar("T")
Kind = Literal["snapshot", "batch", "plan", "recovery", "remains", "terraform", "runs", "events", "delta"]

FORMAT = 2

MIGRATIONS: dict[int, Callable[[Kind, Any], Any] | None] = {1: None}
"""For each earlier format, the function from a body in that format, as plain JSON, to a body in the next.

`None` if the next only adds what has a default, so that a large body is not decoded and encoded for nothing."""

_NONCE = 12
_OPENING, _CLOSING = b'{"format":%d,"kind":"%s","crc32":%d,"body":', b"}\n"


class _Version(Struct):
    format: int


class _Fields(Struct, forbid_unknown_fields=True):
    format: int
    kind: str
    crc32: int | UnsetType | None = UNSET
    body: Raw = Raw()
    key: KeyHeader | None = None
    sealed: str | None = None

    def __post_init__(self) -> None:
        plain, encrypted = [self.crc32 is not UNSET, bool(self.body)], [self.key is not None, self.sealed is not None]
        if not ((all(plain) and not any(encrypted)) or (all(encrypted) and not any(plain))):
            raise ValueError("it must have either a body and its checksum, or a key and sealed content")


class Damaged(StateError):
    """As opposed to out of reach, under another key or too new, none of which calls for putting it aside."""


def damaged(where: str, problem: object) -> StateError:
    return Damaged(f"{where} is damaged: {printable(str(problem))}.")


def decoded(data: bytes | memoryview | Raw, shape: type[T], where: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        problem = str(error)
    raise damaged(where, problem)


class Envelope:
    """A document whose wrapping has been read. `where` names it in errors, at the start of a sentence."""

    def __init__(self, data: bytes, kind: Kind, where: str) -> None:
        data = data.removeprefix(codecs.BOM_UTF8)
        if not data or data.isspace():
            raise damaged(where, "it is empty")
        version = decoded(data, _Version, where).format
        if version > FORMAT:
            raise newer_error(where, version, FORMAT)
        if version != FORMAT and version not in MIGRATIONS:
            raise damaged(where, f"there is no format {version}")
        self._envelope = decoded(data, _Fields, where)
        if self._envelope.kind != kind:
            raise damaged(where, f"it is not a {kind}")
        self._data = data
        self._kind = kind
        self.where = where
        self.header = self._envelope.key
        self.is_current_format = version == FORMAT

    def body(self, key: DataKey | None) -> bytes:
        """The body in today's format. `key` is the one that `header` describes."""
        return bytes(self.view(key))

    def view(self, key: DataKey | None) -> bytes | memoryview:
        """As `body`, but no copy of what the document holds as it is."""
        body = self._checked() if key is None else self._decrypted(key)
        for version in () if self._kind == "remains" else range(self._envelope.format, FORMAT):
            if migrate := MIGRATIONS[version]:
                body = msgspec.json.encode(migrate(self._kind, decoded(body, dict, self.where)))
        return body

    def _checked(self) -> memoryview:
        body, expected = memoryview(self._envelope.body), self._envelope.crc32
        if expected == zlib.crc32(body):
            return body
        # Somebody has saved it again.
        meaning = decoded(body, dict, self.where)
        try:
            if expected is not None and expected != zlib.crc32(msgspec.json.encode(meaning)):
                raise ValueError(f"{WRONG_CHECKSUM}. Sorting its keys is an edit too")
            check_keys(self._data)
        except (ValueError, RecursionError) as error:
            raise damaged(self.where, error) from None
        return body

    def _decrypted(self, key: DataKey) -> bytes:
        from cryptography.exceptions import InvalidTag

        text = self._envelope.sealed or ""
        try:
            sealed = binascii.a2b_base64(text, strict_mode=True)
            # The last character of base64 has spare bits, and a change in those must not pass either.
            if base64.b64encode(sealed[len(sealed) // 3 * 3 :]).decode() not in text[-4:]:
                raise InvalidTag
            context = _context(self._envelope.format, self._kind, key)
            body: bytes = _cipher(key).decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
        except (InvalidTag, ValueError):
            raise damaged(self.where, "its encrypted content was altered") from None
        return body


def wrap(body: bytes, kind: Kind, key: DataKey | None) -> bytes:
    """One line of JSON."""
    if key is None:
        return b"".join((_OPENING % (FORMAT, kind.encode(), zlib.crc32(body)), body, _CLOSING))
    nonce = os.urandom(_NONCE)
    sealed = nonce + _cipher(key).encrypt(nonce, body, _context(FORMAT, kind, key))
    return msgspec.json.encode({"format": FORMAT, "kind": kind, "key": key.header, "sealed": sealed}) + b"\n"


def wrap_pieces(pieces: Iterable[bytes], kind: Kind, key: DataKey | None) -> bytes:
    """What `wrap` gives for the joined pieces. Without a key, they are never in memory beside the result."""
    if key is not None:
        return wrap(b"".join(pieces), kind, key)
    buffer, checksum = io.BytesIO(), 0
    room = buffer.write(_OPENING % (FORMAT, kind.encode(), 2**32))
    for piece in pieces:
        buffer.write(piece)
        checksum = zlib.crc32(piece, checksum)
    buffer.write(_CLOSING)
    opening = _OPENING % (FORMAT, kind.encode(), checksum)
    size = buffer.tell() - room + len(opening)
    with buffer.getbuffer() as view:
        view[: len(opening)] = opening
        view[len(opening) : size] = view[room:]  # The checksum may have fewer digits than there was room for.
    buffer.truncate(size)
    return buffer.getvalue()


async def key_of(envelope: Envelope, encryption: Encryption | None) -> DataKey | None:
    if envelope.header is None:
        return None
    try:
        return await (encryption or Encryption())._open_key(envelope.header)
    except StateError as error:
        raise StateError(f"{envelope.where} {error}", retryable=error.retryable) from error.__cause__


async def opened(data: bytes, kind: Kind, where: str, encryption: Encryption | None) -> bytes:
    """The body of a document that may be too large to open on the event loop."""
    envelope = await anyio.to_thread.run_sync(Envelope, data, kind, where)
    return await anyio.to_thread.run_sync(envelope.body, await key_of(envelope, encryption))


def _context(version: int, kind: Kind, key: DataKey) -> bytes:
    """All of the envelope that is in the clear, so that no part of it can be altered."""
    return f"reactiform {version} {kind} {canonical(key.header)}".encode()


def _cipher(key: DataKey) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key.key.reveal())
