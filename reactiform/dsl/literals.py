"""The secrets that a program has written out, which are known before anything is planned."""

from __future__ import annotations

from typing import Any

from reactiform.dsl.futures import Concealed, Constant, Future
from reactiform.dsl.graph import Graph
from reactiform.secrecy.masking import secrets_in
from reactiform.values.marks import reveal


def literal_secrets(graph: Graph) -> list[Any]:
    """Those in its inputs, and those in its Futures, as in `secret("...")`."""
    declarations = [node.declaration for node in graph.declarations()]
    pending: list[Future[Any]] = [hole for it in declarations for hole in it._holes]
    pending += [output.value for output in graph.outputs]
    found, seen = secrets_in([it._inputs for it in declarations]), set()
    while pending:
        if (future := pending.pop()) not in seen:
            seen.add(future)
            pending += future._args
            if type(future) is Constant:
                found += secrets_in(future.template)
            elif type(future) is Concealed and type(inner := future._args[0]) is Constant:
                found.append(reveal(inner.template))
    return found
