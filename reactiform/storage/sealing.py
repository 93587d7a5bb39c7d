"""`Sealed`: an app's documents and the key that they are under.

An unencrypted state is encrypted by the next deploy, so one that was put in place of an encrypted state would be taken
for true. A workspace that encrypts therefore refuses an unencrypted document if anything tells that the state was
encrypted: a mark or an encrypted document beside it, or a note on this machine or in the `Encryption` that has seen it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import Struct

from reactiform.contracts.backend import Backend, LoadRequest
from reactiform.contracts.summary import SummariesRequest
from reactiform.secrecy.encryption import DataKey, Encryption, KeyHeader, Plaintext
from reactiform.state import documents
from reactiform.state.envelope import Damaged, Envelope, Kind, key_of, opened, wrap
from reactiform.storage.blobs import Blobs
from reactiform.storage.staging import Staging, each
from reactiform.system.files import make_folder, write_atomically
from reactiform.values.errors import StateError

SNAPSHOT = "state.json"
JOURNAL = "journal.jsonl"
RUNS = "runs.json"
EVENTS = "runs/"
HISTORY = re.compile(r"history/([0-9]{12})-([0-9]{1,11})(?:-on-([0-9]{12}))?\.json")
BASES = "history/base-"
DAMAGED = "damaged/"
FOLDERS = "terraform/"
ENCRYPTED = "sealed.json"
_NEARBY = 4


class _EncryptedMarker(Struct):
    format: int = 1


def kind_of(name: str) -> Kind | None:
    """The kind of the one document that a blob holds, and `None` for a blob that is not such a document."""
    if name.startswith(FOLDERS):
        return "terraform"
    if name == RUNS or name.startswith(EVENTS):
        return "runs" if name == RUNS else "events"
    if match := HISTORY.fullmatch(name):
        return "delta" if match[3] else "snapshot"
    return "snapshot" if name == SNAPSHOT or name.startswith((BASES, DAMAGED)) else None


def mark_for(key: DataKey | None) -> dict[str, bytes]:
    return {ENCRYPTED: documents.encode(_EncryptedMarker())} if key else {}


class Sealed(Blobs):
    def __init__(self, backend: Backend, app: str, encryption: Encryption | None) -> None:
        super().__init__(backend, app)
        self.encryption = encryption
        self.key: DataKey | None = None
        """What is written from now on is encrypted with this."""
        self.accepts_unencrypted = encryption is None or isinstance(encryption, Plaintext)
        self._place = hashlib.sha256(documents.canonical([backend.address, app]).encode()).hexdigest()[:24]
        """What files on this machine call this state."""

    async def choose_key(self) -> DataKey | None:
        if self.key is None and self.encryption:
            self.key = await self.new_key(self.encryption)
        return self.key

    async def new_key(self, encryption: Encryption) -> DataKey | None:
        return await encryption._key_in(self.backend.address, self._headers_nearby)

    async def _headers_nearby(self) -> list[KeyHeader]:
        """Those of a few other apps in this backend. A role may be allowed to see none."""
        headers: list[KeyHeader] = []
        with contextlib.suppress(StateError):
            found = await self.ask(self.backend.summaries(SummariesRequest(limit=_NEARBY, destroyed=None)))
            for app in (it for it in found.apps if it != self.app):
                loaded = await self.ask(self.backend.load(LoadRequest(app=app, names=(RUNS,))))
                if RUNS in loaded.blobs:
                    headers += filter(None, [Envelope(loaded.blobs[RUNS], "runs", app).header])
        return headers

    async def key_for(self, envelope: Envelope) -> DataKey | None:
        if envelope.header is None and not self.accepts_unencrypted and (sign := await self._sign_of_encryption()):
            raise Damaged(
                f"{envelope.where} is not encrypted, but {sign}. Someone may have put it there. If you trust it, rekey "
                "the app to this workspace's own encryption=, or use Plaintext() if it is to stay as it is."
            )
        return await key_of(envelope, self.encryption)

    async def body_of(self, data: bytes, kind: Kind, what: str) -> bytes:
        return bytes(await self.view_of(data, kind, what))

    async def view_of(self, data: bytes, kind: Kind, what: str) -> bytes | memoryview:
        envelope = await anyio.to_thread.run_sync(Envelope, data, kind, self.where(what))
        return await anyio.to_thread.run_sync(envelope.view, await self.key_for(envelope))

    async def _sign_of_encryption(self) -> str | None:
        assert self.encryption is not None
        if ENCRYPTED in self.names:
            return "the backend has it marked as encrypted"
        if self._place in self.encryption._encrypted or await anyio.to_thread.run_sync(self._has_note):
            return "it was encrypted when this machine last used it"
        # A change of key rewrites all documents at once, so a few speak for the rest.
        names = sorted(filter(kind_of, self.names - {SNAPSHOT}))
        for name in dict.fromkeys([*[*filter(HISTORY.fullmatch, names)][:1], *names[:1], *names[-1:]]):
            with contextlib.suppress(StateError):
                loaded = await self.ask(self.backend.load(LoadRequest(app=self.app, names=(name,))))
                if await self.is_encrypted(loaded.blobs.get(name, b""), name):
                    return f"its {name} is"
        return None

    async def is_encrypted(self, data: bytes, name: str = SNAPSHOT) -> bool:
        envelope = await anyio.to_thread.run_sync(Envelope, data, kind_of(name) or "snapshot", self.where(name))
        return envelope.header is not None

    @property
    def _note(self) -> Path:
        import platformdirs

        return platformdirs.user_state_path("reactiform") / "encrypted" / self._place

    def _has_note(self) -> bool:
        return os.path.exists(self._note)

    async def note(self, is_encrypted: bool) -> None:
        """Remember what the stored state is. Where the note cannot be written, the other signs are left."""

        def write() -> None:
            with contextlib.suppress(OSError):
                if not is_encrypted:
                    self._note.unlink()
                elif not (self._has_note() or self.backend.address.startswith("memory:")):
                    make_folder(self._note.parent)
                    write_atomically(self._note, b"", durable=False)

        if self.encryption and not (is_encrypted and self._place in self.encryption._encrypted):
            (self.encryption._encrypted.add if is_encrypted else self.encryption._encrypted.discard)(self._place)
            await anyio.to_thread.run_sync(write)

    async def rewrapped(
        self, names: Iterable[str], key: DataKey | None, rename: Mapping[str, str] = {}
    ) -> AsyncIterator[tuple[str, bytes]]:
        """Each of these blobs, by its new name, with any document under `key`. A journal is left as it is."""
        async for old, data in each(self, names):
            name = rename.get(old, old)
            yield name, await self._rewrapped(name, data, kind, key) if (kind := kind_of(name)) else data

    async def staged(self, names: Iterable[str], key: DataKey | None, rename: Mapping[str, str]) -> Staging:
        """What `rewrapped` gives, ready for one save."""
        staging = Staging(self)
        async for name, data in self.rewrapped(names, key, rename):
            await staging.add(name, data)
        return staging

    async def _rewrapped(self, name: str, data: bytes, kind: Kind, key: DataKey | None) -> bytes:
        """What cannot be read may hold secrets too, and must not stop a change of key: it is sealed as it is."""
        if (body := await self._opened(name, data, kind)) is not None:
            return await anyio.to_thread.run_sync(wrap, body, kind, key)
        remains = await self._opened(name, data, "remains") or data
        return await anyio.to_thread.run_sync(wrap, remains, "remains", key) if key and remains else remains

    async def _opened(self, name: str, data: bytes, kind: Kind) -> bytes | None:
        try:
            return await opened(data, kind, self.where(name), self.encryption)
        except Damaged:
            return None
