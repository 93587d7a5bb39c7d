"""Keeping secrets out of what Terraform prints. It masks its own plans, but not what a provider says."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable

from reactiform.secrecy.masking import Secrets, spellings
from reactiform.values.marks import MASK


class Mask:
    def __init__(self) -> None:
        self._secrets = Secrets()
        self._phrases: dict[str, list[str]] = {}

    def add(self, value: str) -> None:
        """The value of a variable, which may be JSON."""
        secrets = [value]
        with contextlib.suppress(ValueError):
            secrets.append(json.loads(value))
        self._secrets.values += secrets
        self._phrases |= {text: words for text in spellings(secrets) if len(words := text.split()) > 1}

    def applied(self, text: str) -> str:
        # Terraform wraps a message at any space, a secret's included.
        for words in self._phrases.values():
            if words[0] in text:
                text = re.sub(r"\s+".join(map(re.escape, words)), MASK, text)
        return self._secrets.mask(text)


class MaskedLines:
    """Passes lines on as they come. From the first warning on they may be wrapped, and wait for `flush`."""

    def __init__(self, mask: Mask, on_line: Callable[[str], None]) -> None:
        self._mask = mask
        self._on_line = on_line
        self._held: list[str] = []

    def add(self, line: str) -> None:
        if self._held or line.startswith("Warning:"):
            self._held.append(line)
        else:
            self._on_line(self._mask.applied(line))

    def flush(self) -> None:
        for line in self._mask.applied("\n".join(self._held)).split("\n") if self._held else ():
            self._on_line(line)
