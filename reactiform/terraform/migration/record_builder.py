"""The records for the objects that were matched. No provider is configured or asked about an object."""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from reactiform.contracts.provider import DescribeRequest
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan.baseline import baseline_of
from reactiform.plan.selection import Scope, within
from reactiform.providers.custom import MADE_BY_HANDLER, CustomProvider
from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.foreign import Unconfigured, agreeing
from reactiform.secrecy.marking import Answer, marked
from reactiform.secrecy.masking import Secrets, secrets_in, texts
from reactiform.secrecy.writing import NEEDS_ENCRYPTION
from reactiform.state.entries import Entry, Publish, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, RecordedOptions
from reactiform.system.ids import new_id
from reactiform.system.pacing import Pace, aside
from reactiform.terraform.migration import translation
from reactiform.terraform.migration.by_address import destination
from reactiform.terraform.migration.dependencies import Edges, created_first
from reactiform.terraform.migration.foreign_state import ForeignObject, ForeignState
from reactiform.terraform.migration.matching import Matching
from reactiform.terraform.migration.results import Import
from reactiform.terraform.migration.stand_ins import DEPOSED, serves
from reactiform.terraform.migration.translation import Translated
from reactiform.terraform.migration.twins import Twins, is_same
from reactiform.terraform.modules.sources.cache import COPIES
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import DeclarationError, UnsafeChangeError
from reactiform.values.marks import Values, has_secret, has_unknown, reveal
from reactiform.values.text import counted, listing, printable, quoted
from reactiform.values.wording import spelled
from reactiform.workspace import Connection, Session

_GUARDS = ("protect", "holds_data", "retain_on_delete")


class RecordBuilder:
    """`cleanup` closes the plugins that it starts."""

    def __init__(
        self,
        session: Session,
        ledger: Ledger,
        graph: Graph,
        foreign: ForeignState,
        matching: Matching,
        cleanup: contextlib.AsyncExitStack,
    ) -> None:
        self._session = session
        self._foreign = foreign
        self._pairs, self._in_modules, self._stand_ins = matching.pairs, matching.in_modules, matching.stand_ins
        self._is_trial, self._cleanup = matching.is_trial, cleanup
        # Its ledger has the program's moves made, so a resource is found under the URN that it is about to get.
        self._baseline = baseline_of(ledger, session.connections.link(graph), Scope())
        self._graph, self._ledger = self._baseline.graph, self._baseline.ledger
        self.ledger_after = self._ledger.copy()
        """With the records that the import would leave, as far as it has got, for working out values."""
        session.begin_from(self.ledger_after)
        self._unbuilt = frozenset(self._graph.nodes[index].urn for index in self._graph.open)
        self._decider = session.decider()
        self._decider.evaluator.arguments_of = self._graph.arguments_of
        self._plugins: dict[str, Unconfigured] = {}
        self._edges = Edges(ledger, self._graph, foreign, matching.pairs)
        self._created_first = created_first(foreign)
        self._records: dict[int, Record] = {}
        self._old: dict[str, list[Record]] = {}
        for record in ledger.objects.values():
            if not ledger.is_current(record.instance):
                self._old.setdefault(record.urn, []).append(record)
        self._known: dict[str, str] = {}
        self._paired: set[str] = set()
        self._awaited: set[str] = set()
        """The URNs to which an object of another type is still to move."""
        self._left = dict(matching.left)
        self._warnings = list(foreign.warnings)
        self._exposed: dict[str, None] = {}
        self._source_providers: dict[str, dict[str, None]] = {}

    async def run(self) -> tuple[Import, list[Entry]]:
        pace, graph = Pace(), self._graph
        if interrupted := [intent.record.urn for intent in self._baseline.interrupted]:
            raise UnsafeChangeError(
                f"Nothing was imported: the create of {listing([*map(urns.label, interrupted)])} was interrupted, so "
                f"it may have an object already. Settle that first, with {spelled('recover()')}.",
                urns=interrupted,
            )
        for index in graph.order:
            await pace.keep()
            if index < graph.declared:
                await self._take(index, graph.nodes[index])
            if index not in self._edges.instances:
                self._edges.pass_through(index)
        await aside(len(self._records), self._refuse_twins)
        entries, warnings = await aside(len(self._records), self._edges.completed, self._records, self._in_modules)
        self._warnings += warnings
        # A module may have outputs and no object at all.
        is_bare = not any(it.kind == "resource" for it in self._foreign.objects) and graph.rules
        has_outputs = is_bare and any(output.name in self._foreign.outputs for output in graph.outputs)
        outputs = await self._outputs() if entries or has_outputs else []
        if self._exposed and not self._session.store.check.allows_secrets:
            raise UnsafeChangeError(
                f"Nothing was imported, as the state is not encrypted and there are secrets in "
                f"{listing([urns.label(urn) for urn in self._exposed])}. {NEEDS_ENCRYPTION}",
                urns=list(self._exposed),
            )
        return self._report(outputs), [*entries, *outputs]

    async def _take(self, index: int, node: Placed) -> None:
        record = self._ledger.current.get(node.urn)
        if index in self._stand_ins and DEPOSED.search(node.urn):
            urn, id = DEPOSED.sub("", node.urn), self._foreign.objects[self._pairs[index]].attributes.get("id")
            record = next((it for it in self._old.get(urn, ()) if reveal(it.outputs.get("id")) == id), None)
        if index in self._pairs:
            new = await self._record(index, node, self._foreign.objects[self._pairs[index]], record)
            record = record or new
        self._decider.attributes[node.owner] = record.outputs if record else {}
        if record:
            self._edges.instances[index] = record.instance
        else:
            self._decider.evaluator.open_ended.add(node.owner)

    async def _record(self, index: int, node: Placed, found: ForeignObject, recorded: Record | None) -> Record | None:
        schema, position = node.declaration._schema, self._pairs[index]
        situation = await self._decider.situation(node)
        declared, connection = situation.inputs, self._decider.by_provider[node.provider]
        if not situation.provider.is_known or (found.kind == "data" and has_unknown(declared)):
            if found.kind == "data" or self._is_trial:
                return None
            raise DeclarationError(
                f"{self._graph.label(index)} cannot be imported yet: the config of its provider "
                f"{quoted(connection.provider.name)} reads something that is neither deployed nor imported."
            )
        translated = await self._translated(found, node, connection)
        sensitive = translation.with_marks(translated.outputs, found)
        # A data source is read anew by every plan, which knows nothing of the other tool's marks.
        outputs = sensitive if found.kind == "resource" else translated.outputs
        record = replace(situation.wanted(declared, new_id()), edges=self._edges.of(index), dirty="imported")
        # As with a provider's answer, the attributes may tell of the secrets of what the object was made from.
        outputs = self._session.calls.screen.screened(Answer(outputs), record).outputs
        record = replace(record, outputs=marked(outputs, declared, connection.config, schema.secret, None))
        if recorded:
            if found.kind == "data" or is_same(record, recorded, schema):
                self._known[found.address] = recorded.urn
                self._paired.add(recorded.instance)
            else:
                self._left[position] = f"the state has another object as {self._graph.label(index)}, which stays"
            return None
        if index in self._stand_ins:
            record = await self._undeclared(record, found, translated, connection)
        elif found.kind == "resource":
            record = self._resource(record, node, found, translated, sensitive)
            self._source_providers.setdefault(connection.provider.name, {})[found.provider] = None
        if has_secret([sensitive, record.inputs, record.outputs, connection.config]):
            self._exposed[node.urn] = None
        self._records[index] = record
        self.ledger_after.apply(Put(replace(record, tainted=False)))
        return record

    async def _translated(self, found: ForeignObject, node: Placed, connection: Connection) -> Translated:
        provider = connection.provider
        if not serves(provider, found.plugin):
            was = "no plugin" if found.plugin is None else f"the plugin {printable(found.plugin)}"
            raise DeclarationError(
                f"{printable(found.address)} was made by {was}, but {urns.label(node.urn)} has the provider "
                f"{quoted(provider.name)}. Declare it with the same provider, or leave it out in the mapping."
            )
        if not isinstance(provider, TerraformProvider):
            fields = [spec.name for spec in node.declaration._schema.fields.values()]
            has_handlers = isinstance(provider, CustomProvider) and self._foreign.tool == "terraforge"
            return replace(translation.of_custom(found, fields), private=MADE_BY_HANDLER if has_handlers else None)
        if provider.name not in self._plugins:
            # `describe` raises if the provider's config holds a password, which would otherwise be recorded.
            await provider.describe(DescribeRequest(type=found.type, is_data=found.kind == "data"))
            self._plugins[provider.name] = await Unconfigured.of(provider)
            self._cleanup.push_async_callback(self._plugins[provider.name].close)
        return await translation.of_plugin(found, self._plugins[provider.name])

    async def _undeclared(
        self, record: Record, found: ForeignObject, translated: Translated, connection: Connection
    ) -> Record:
        block, traits = translated.block, await connection.describe(record.urn, record.type)
        computed = {name for name, it in block.attributes.items() if not it.is_input} if block else {"id", "output"}
        inputs = {name: value for name, value in record.outputs.items() if name not in computed}
        holds_data = bool(traits.holds_data and traits.holds_data(reveal(inputs)))
        if found.deposed:
            self._warnings.append(f"{printable(found.address)} was replaced, so the next deploy deletes it.")
        elif (moved := destination(self._graph, record.urn)) != record.urn and moved in self._graph.by_urn:
            self._warnings.append(f"{printable(found.address)} moves to {urns.label(moved)} in the next deploy.")
            self._awaited.add(moved)
        elif not within(record.urn, self._unbuilt):
            fate = "deletes it, unless a moved or removed block says otherwise"
            self._warnings.append(f"{printable(found.address)} is no longer declared, so the next deploy {fate}.")
        options = RecordedOptions(holds_data=holds_data, create_before_delete=found.create_before_delete)
        return replace(record, inputs=inputs, options=options, private=translated.private, tainted=found.tainted)

    def _resource(
        self, record: Record, node: Placed, found: ForeignObject, translated: Translated, sensitive: Values
    ) -> Record:
        label, declared = urns.label(node.urn), record.inputs
        inputs = _inputs_as_found(node, record, translated)
        if secrets := secrets_in(record.outputs):
            inputs = Secrets(secrets).mark_fields(inputs, known=[declared, record.outputs])
            bare = (name for name, value in declared.items() if not (has_secret(value) or has_unknown(value)))
            if plain := [name for name in bare if has_secret(sensitive.get(name))]:
                self._warnings.append(
                    f"{label} is declared with a plain {listing([*map(printable, plain)])}, which was sensitive. "
                    "A deploy may show it from then on, unless you wrap it in secret()."
                )
        # A block holds defaults that only a configured provider could tell from differences.
        blocks = translated.block.blocks if translated.block else {}
        compared = (name for name in declared | inputs if name not in blocks and not has_unknown(declared.get(name)))
        ignored = {pattern[0] for pattern in node.ignored}
        changed = [name for name in compared if name not in ignored and differs(declared.get(name), inputs.get(name))]
        # Terraform has applied a module's inputs, so most that differ here are only spelt in another way.
        if changed and ... not in ignored and node.declaration._lifecycle is None:
            names = listing([*map(printable, changed)])
            self._warnings.append(f"{label} is declared with another {names}, so a deploy may update or replace it.")
        if ... not in ignored and (moved := [it for it in _with_new_folder(declared, inputs) if it not in ignored]):
            self._warnings.append(
                f"{label} has a path into .terraform/modules in {listing([*map(printable, moved)])}. Under a Module, "
                f"path.module leads into {COPIES}, so a deploy may update or replace it. With the root folder as the "
                "program, the path stays."
            )
        if found.tainted:
            self._warnings.append(
                f"{label} is tainted, so a deploy replaces it. If it is sound, untaint it with {spelled('recover()')}."
            )
        options = record.options
        if lifted := [guard for guard in _GUARDS if getattr(found, guard) and not getattr(options, guard)]:
            options = replace(options, **dict.fromkeys(lifted, True))
            self._warnings.append(f"{label} has {' and '.join(lifted)}, which a deploy lifts unless you declare it.")
        if found.address in self._created_first and not options.create_before_delete:
            self._warnings.append(
                f"{label} had create_before_destroy. Without {spelled('create_before_delete')}, a replacement "
                "deletes it first."
            )
        return replace(record, inputs=inputs, options=options, private=translated.private, tainted=found.tainted)

    def _refuse_twins(self) -> None:
        twins = Twins(self._ledger, self._paired)
        for index, record in self._records.items():
            schema = self._graph.nodes[index].declaration._schema
            # Terraform lets two blocks name one object. The plan knows, and deletes it only with the last of them.
            is_noted = index not in self._in_modules
            if record.kind == "resource" and (other := twins.claim(record, schema, is_noted)):
                address = printable(self._foreign.objects[self._pairs[index]].address)
                raise UnsafeChangeError(
                    f"Nothing was imported: {address} is the same object as {urns.label(other.urn)}, and would be "
                    f"recorded again as {urns.label(record.urn)}. If that is a new name, give it moved_from. "
                    "Otherwise leave it out in the mapping.",
                    urns=[other.urn, record.urn],
                )

    async def _outputs(self) -> list[Publish]:
        entries = []
        for output in self._graph.outputs:
            is_ready = all(need in self._edges.instances or need in self._graph.items for need in output.needs)
            if is_ready and (output.stack, output.name) not in self._ledger.outputs:
                value = await self._decider.output(self._graph, output)
                entries.append(Publish(output.stack, output.name, value))
                if has_secret(value.value):
                    self._exposed[urns.of_stack(self._ledger.app, output.stack)] = None
        return entries

    def _report(self, outputs: list[Publish]) -> Import:
        objects, graph = self._foreign.objects, self._graph
        recorded = {around for index in self._stand_ins for around in urns.containers(graph.nodes[index].urn)}
        imported = {
            objects[self._pairs[it]].address: DEPOSED.sub("", self._records[it].urn) for it in sorted(self._records)
        }
        unusable = {
            it: why for it, why in self._foreign.unusable.items() if it not in imported and it not in self._known
        }
        for name, others in self._source_providers.items():
            if len(others) > 1:
                self._warnings.append(
                    f"Provider {quoted(name)} gets the objects of {counted(len(others), 'configuration')}: "
                    f"{listing([*map(printable, others)])}. Those that it cannot reach would be created again."
                )
        self._warnings += (
            f"The items of {urns.label(graph.nodes[index].urn)} cannot be worked out from this state, so its members "
            "are not imported, and a whole deploy would create them. Deploy only what the items come from, and "
            "import again."
            for index in sorted(graph.open)
            if graph.nodes[index].urn not in recorded
        )
        left = {objects[it].address: why for it, why in sorted(self._left.items()) if objects[it].kind == "resource"}
        return Import(
            app=self._ledger.app,
            imported=imported,
            known=self._known,
            unmatched=left | unusable,
            missing=tuple(
                node.urn
                for index, node in enumerate(graph.declarations())
                if index not in self._edges.instances
                and node.declaration._schema.kind == "resource"
                and not (node.options.import_id or node.urn in self._awaited)
            ),
            warnings=tuple(self._warnings),
            outputs=tuple(it.name for it in outputs),
        )


def _with_new_folder(declared: Values, found: Values) -> list[str]:
    """The inputs in which Terraform's copy of a downloaded module gives way to ours."""

    def mentions(value: object, folder: str) -> bool:
        return any(folder in text for text in texts(reveal(value)))

    return [it for it in found if mentions(found[it], ".terraform/modules/") and mentions(declared.get(it), COPIES)]


def _inputs_as_found(node: Placed, record: Record, translated: Translated) -> Values:
    """The inputs that describe the object: the declared ones where they do, so that a plan shows only what differs."""
    declared, outputs = record.inputs, record.outputs
    if translated.block:
        same = agreeing(translated.block, translated.state, reveal(declared))
        found = outputs
    else:
        found = outputs if translated.inputs is None else translated.inputs
        same = {name for name in declared if not differs(declared[name], found.get(name))}
        found = marked(found, declared, {}, node.declaration._schema.secret, replace(record, inputs={}))
    ignored = {pattern[0] for pattern in node.ignored}
    # Another tool's own inputs say what a custom provider was told. A plugin's attributes do not.
    is_all = ... in ignored or (not translated.block and translated.inputs is not None)
    names = [name for name in node.declaration._schema.arguments.values() if is_all or name in ignored]
    return {
        name: declared[name] if name in same else found[name]
        for name in (*declared, *names)
        if name in same or name in found
    }
