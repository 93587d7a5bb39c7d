"""`AwsKms`: envelope encryption of state, under a key that never leaves AWS."""

from __future__ import annotations

import base64
import re
from typing import TYPE_CHECKING, Any, final

from reactiform.aws.failures import AwsError
from reactiform.secrecy.encryption import DataKey, Encryption, KeyHeader, require_method
from reactiform.values.errors import DeclarationError, StateError
from reactiform.values.marks import Secret
from reactiform.values.text import printable, quoted

if TYPE_CHECKING:
    from reactiform.aws.access import Reply

_METHOD = "aws-kms"
_CONTEXT = {"reactiform": "state"}
_KEY_ID = re.compile(
    r"(?:arn:[a-z-]+:kms:(?P<region>[a-z0-9-]+):[0-9]+:(?:key/)?)?(?:alias/[\w:/-]{1,250}|(?:mrk-)?[0-9a-f-]{32,36})",
    re.ASCII,
)
_ADVICE = {
    "NotFoundException": "Check the key's id, and that the region and account are the key's. An ARN names both.",
    "DisabledException": "Enable the key.",
    "KMSInvalidStateException": "If the key awaits deletion, cancel that and enable it.",
    "InvalidKeyUsageException": "Use a symmetric key for encryption.",
}


@final
class AwsKms(Encryption):
    """AES-256-GCM under a data key for each app, which is stored as the KMS key `key_id` has encrypted it.

    `key_id` is an id, an ARN or "alias/name". `session` is an `aioboto3.Session`.
    """

    def __init__(self, key_id: str, *, endpoint_url: str | None = None, session: Any = None) -> None:
        from reactiform.aws.access import Aws  # Only now, since every program imports this module.

        if not isinstance(key_id, str) or not (match := _KEY_ID.fullmatch(key_id)):
            raise DeclarationError(f'AwsKms needs the id or the ARN of a key, or "alias/name", but got {key_id!r}.')
        self._key_id = key_id
        self._aws = Aws(session, endpoint_url, region=match["region"])
        self._keys: dict[str, Secret[bytes]] = {}

    def __repr__(self) -> str:
        return f"AwsKms({self._key_id!r})"

    async def _new_key(self) -> DataKey:
        try:
            reply = await self._call("generate_data_key", KeySpec="AES_256")
            # Whoever may write with a key may not always read with it, and would be shut out of the state.
            await self._call("decrypt", CiphertextBlob=reply["CiphertextBlob"])
        except AwsError as error:
            raise StateError(
                f"Cannot encrypt with the KMS key {quoted(self._key_id)}: {_worded(error)}",
                retryable=error.is_transient,
            ) from error
        wrapped = base64.b64encode(reply["CiphertextBlob"]).decode()
        return DataKey({"method": _METHOD, "key_id": reply["KeyId"], "wrapped": wrapped}, Secret(reply["Plaintext"]))

    async def _open_key(self, header: KeyHeader) -> DataKey:
        require_method(header, _METHOD, "AWS KMS")
        wrapped = header.get("wrapped", "")
        if wrapped not in self._keys:
            problem = f"was encrypted under the KMS key {printable(header.get('key_id', ''))}, and cannot be decrypted"
            try:
                # Naming the key keeps whoever can write the state from choosing the key of its next secrets.
                reply = await self._call("decrypt", CiphertextBlob=base64.b64decode(wrapped, validate=True))
            except ValueError:
                raise StateError(f"{problem}: its key header was altered.") from None
            except AwsError as error:
                raise StateError(
                    f"{problem} with {quoted(self._key_id)}: {_worded(error)}", retryable=error.is_transient
                ) from error
            self._keys[wrapped] = Secret(reply["Plaintext"])
        return DataKey(header, self._keys[wrapped])

    async def _call(self, operation: str, **parameters: Any) -> Reply:
        try:
            return await self._aws.call("kms", operation, KeyId=self._key_id, EncryptionContext=_CONTEXT, **parameters)
        finally:
            await self._aws.close()


def _worded(error: AwsError) -> str:
    advice = _ADVICE.get(error.code, "")
    if error.code in ("IncorrectKeyException", "InvalidCiphertextException"):
        advice = "Give AwsKms the key that it was written with, and use rekey() to change keys."
    return f"{error} {advice}".rstrip()
