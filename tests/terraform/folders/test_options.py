"""Options and guards, with tofu making the changes."""

import json
import os

import pytest

from reactiform import App, AppError, DeclarationError, Group, Options, Stack, UnsafeChangeError, interpolate, secret
from reactiform.cli.running import SPELLINGS
from reactiform.plan.guards import Consent
from reactiform.plan.selection import TargetResolver
from reactiform.state.ledger import Ledger
from reactiform.terraform import FolderChange
from reactiform.terraform.folders.folder_runs import FolderRun
from reactiform.terraform.folders.guards import refusals_of
from reactiform.terraform.folders.module import Module
from reactiform.terraform.folders.moves import is_trigger
from reactiform.values.wording import spelling
from tests.terraform.folders.support import shop, state


def actions(plan):
    return {change.address: change.action for change in plan.changes}


async def test_each_option_does_in_terraform_what_it_does_in_a_deploy(place):
    pet, number, key = place.kit.random.Pet, place.kit.random.Integer, place.kit.tls.PrivateKey
    signer = key("key", algorithm="ED25519")

    def cert(id, options, hours):
        uses = {"allowed_uses": [], "validity_period_hours": 99, "subject": [{"common_name": str(hours)}]}
        return place.kit.tls.SelfSignedCert(
            id, options, private_key_pem=signer.private_key_pem, **uses | {"early_renewal_hours": hours}
        )

    named, watching = (
        Options(ignore_changes="subject[*].common_name"),
        {"replace_on_changes": "early_renewal_hours", "ignore_changes": "subject"},
    )
    members = Group("many", [pet(f"p{n}") for n in range(8)])

    def both(version):
        return [
            signer,
            members,
            pet("ignoring", Options(ignore_changes="keepers.a", depends_on=members), keepers={"a": str(version)}),
            pet("all", Options(ignore_changes="*"), length=version),
            pet("first", Options(create_before_delete=True), length=version),
            cert("updated", named, version),
            number("imported", Options(import_id="5,1,9"), min=1, max=9),
        ]

    kept = place.file("kept", Options(retain_on_delete=True))
    old = pet("old")
    first = await place.apply(
        shop(both(1), kept, place.file("dropped"), old, cert("watched", Options(**watching), 1), id=old.id)
    )
    new = pet("new", Options(moved_from=["older", "old", "newer"]))
    app = shop(both(2), new, cert("watching", Options(moved_from="watched", **watching), 2), id=new.id)
    plans = []
    second = await place.apply(app, allow_delete=True, review=lambda plan: (plans.append(plan), place.check_format()))
    assert actions(plans[0]) == {
        "random_pet.first": "replace",
        "tls_self_signed_cert.updated": "update",
        "tls_self_signed_cert.watching": "replace",
        "random_pet.new": "move",
        "local_file.kept": "forget",
        "local_file.dropped": "delete",
    }
    assert '+/- resource "random_pet" "first"' in str(plans[0])
    assert second.outputs == first.outputs
    assert place.made == ["kept"]
    entries = (await place.folder_store()).states["main"].resources
    assert entries["random_integer.imported"]["instances"][0]["attributes"]["result"] == 5
    assert len(entries["random_pet.ignoring"]["instances"][0]["dependencies"]) == 8
    assert "depends_on = [local.members_of__many]" in place.text("main/main.tf")
    # What only the orphans needed is gone with them.
    assert "removed" not in place.text("main/main.tf")
    assert "hashicorp/local" not in place.text("main/main.tf")


@pytest.mark.parametrize("option", ["ignore_changes", "replace_on_changes"])
async def test_a_wildcard_over_what_only_terraform_will_know_is_refused(place, option):
    request = place.kit.tls.CertRequest
    first = request("first", private_key_pem="x")
    second = request("second", Options(**{option: "subject[*].country"}), private_key_pem="x", subject=first.subject)
    with pytest.raises(DeclarationError, match=f'"second".*option {option}: .*Name the whole field'):
        await place.render(shop(first, second))


async def test_nothing_is_lost_without_consent(place):
    def app(content, *, protect=True):
        data = place.file("data", Options(holds_data=True), content=content)
        kept = place.file("kept", Options(retain_on_delete=True), content=content)
        return [
            data,
            place.file("plain", content=content),
            kept,
            place.file("safe", Options(protect=protect), content=content),
        ]

    await place.apply(shop(app("one")))
    with pytest.raises(UnsafeChangeError) as caught:
        await place.apply(shop(app("two", protect=False)))
    lines = str(caught.value).split("\n")
    assert lines[0] == 'App "shop" was not changed, for 4 reasons:'
    for name, why in {
        "data": "it holds data",
        "plain": "allow_delete",
        "kept": "cannot retain",
        "safe": "is protected",
    }.items():
        assert any(f'"{name}" (stack main) would be replaced' in line and why in line for line in lines)
    # The guards are in the backend, so they hold without the declarations and without the directory.
    place.dir = place.root / "fresh"
    with pytest.raises(UnsafeChangeError) as caught:
        await place.destroy(App("shop"))
    assert [urn[-5:-1] for urn in caught.value.urns] == ["data", "safe"]
    assert {(place.things / name).read_text() for name in place.made} == {"one"}
    assert len(place.made) == 4
    await place.apply(shop(app("one", protect=False)))
    await place.destroy(App("shop"), allow_data_loss="data")
    assert place.made == ["kept"]
    assert await place.stored() == {}
    assert sorted(os.listdir(place.dir)) == [".gitignore", ".reactiform-work", "reactiform.json"]


async def test_data_is_guarded_against_what_a_change_in_an_earlier_folder_leads_to(place):
    def app(text, guarded=None):
        base = Stack("base", source := place.file("source", content=text))
        read = place.kit.local.data.File("read", filename=str(place.things / "source"))
        copies = [
            place.file(name, Options(holds_data=name == guarded), content=content)
            for name, content in {"by_reference": source.id, "by_reading": read.content}.items()
        ]
        return App("shop", base, Stack("after", read, copies))

    await place.apply(app("one"))
    assert "may only be because the stacks before it are not applied" in place.warnings[0]
    (place.dir / "after" / ".terraform.lock.hcl").unlink()  # Which calls for another `init`.
    with pytest.raises(UnsafeChangeError, match=r'"by_reference" \(stack after\) may be replaced, and it holds data'):
        await place.apply(app("two", "by_reference"), allow_delete=True)
    assert (place.things / "source").read_text() == "one"
    # This shows only once the earlier folder is applied.
    with pytest.raises(AppError, match=r'"after" was not changed.*\n.*"by_reading".*holds data.*\n.*plan did not show'):
        await place.apply(app("two", "by_reading"), allow_delete=True, review=lambda plan: None)
    assert [(place.things / name).read_text() for name in ("source", "by_reading")] == ["two", "one"]


async def test_what_is_applied_is_the_plan_that_was_reviewed(place):
    def edit(plan):
        (place.dir / "main" / "main.tf").write_text(place.text("main/main.tf").replace("reviewed", "slipped in"))

    await place.apply(shop(place.file("a", content="reviewed")), review=edit)
    assert (place.things / "a").read_text() == "reviewed"


async def test_a_secret_needs_encryption(place):
    place.use(encryption=None)
    for declared in (place.kit.random.Password("word", length=8), place.file("a", content=secret("x"))):
        with pytest.raises(UnsafeChangeError, match=r"holds a secret .* the state is not encrypted"):
            await place.apply(shop(declared))
    assert not (place.dir / "main" / "terraform.tfstate").exists()


async def test_an_orphan_is_deleted_with_the_settings_that_its_provider_had(place):
    port = place.kit.random.Integer("port", min=1, max=9)
    config = {
        "proxy": [
            {"url": interpolate("http://127.0.0.1:{}", port.result), "username": "me", "password": secret("hush")}
        ]
    }
    key = place.kit.tls.PrivateKey(
        "key", Options(provider=place.kit.provider("tls", name="t", config=config)), algorithm="ED25519"
    )
    number = await (await place.apply(App("shop", Stack("base", port), Stack("keys", key)))).get(port.result)
    place.dir, seen = place.root / "fresh", []
    place.use(providers=[])
    await place.apply(
        App("shop"),
        allow_delete=True,
        review=lambda plan: seen.append(place.text("keys/main.tf") + place.text("reactiform.json")),
        on_output=lambda stack, line: seen.append(stack) if "Destroying" in line else None,
    )
    assert f'url      = "http://127.0.0.1:{number}"' in seen[0]
    assert "hush" not in seen[0]
    assert seen[1:] == ["keys", "base"]
    assert await place.stored() == {}


async def test_a_move_between_folders_waits_for_apply_and_keeps_the_object(place):
    def pet(options=None):
        return place.kit.random.Pet("pet", options, keepers={"a": "b"})

    guarded = {"holds_data": True, "replace_on_changes": "keepers"}
    old = pet(Options(**guarded))
    before = App("shop", Stack("old", old))
    name = await (await place.apply(before)).get(old.id)
    moved = App("shop", Stack("new", pet(Options(moved_from=before.urn(old), **guarded))))
    assert "only apply() moves their states" in (await place.render(moved)).warnings[0]
    place.by_hand("tofu", "init", folder="old")
    assert "state_has_been_moved" in place.by_hand("tofu", "apply", "-auto-approve", folder="old", status=1)
    # The move is recorded, and so outlives the option.
    new = pet(Options(**guarded))
    after = App("shop", Stack("new", new))
    assert actions(await place.plan(after)) == {"random_pet.pet": "move"}
    assert list(await place.stored()) == ["old"]
    left_behind = place.text("old/terraform.tfstate")
    assert await (await place.apply(after)).get(new.id) == name
    assert await place.stored() == {"new": ["random_pet.pet", "terraform_data.random_pet__pet__keepers"]}
    assert "state_has_been_moved" not in place.text("new/variables.tf")
    # As after a crash between the save and the files, or in a directory other than the one that made the move.
    again = App("shop", Stack("old"), Stack("new", pet(Options(moved_from=before.urn(old), **guarded))))
    (place.dir / "old" / "terraform.tfstate").write_text(left_behind)
    assert "The state in old is not the backend's" in (await place.render(again)).warnings[0]
    assert "state_has_been_moved" in place.text("old/variables.tf")


async def test_a_destroy_heeds_the_guards_of_what_has_not_moved_yet(place, monkeypatch):
    pet, was = place.kit.random.Pet, "urn:app:{shop}:stack:{main}:resource:random_pet:{far}"
    (place.dir / "main").mkdir(parents=True)
    (place.dir / "main" / "terraform.tfstate").write_bytes(state("near", "far"))
    renamed = pet("renamed", Options(moved_from="near", holds_data=True))
    app = App(
        "shop", Stack("main", renamed), Stack("other", gone := pet("gone", Options(moved_from=was, protect=True)))
    )
    plan, recorded = FolderRun.plan, []

    async def noting(*arguments):
        recorded.append(json.loads(place.text("reactiform.json"))["moves"])  # What a crash would leave.
        await plan(*arguments)

    monkeypatch.setattr(FolderRun, "plan", noting)
    with pytest.raises(UnsafeChangeError) as caught:
        await place.destroy(app)
    assert recorded == [{was: app.urn(gone)}]
    assert set(caught.value.urns) == {app.urn(renamed), app.urn(gone)}


async def test_an_object_is_not_imported_only_to_be_replaced(place):
    with pytest.raises(UnsafeChangeError, match=r"random_integer\.n would be imported only to be replaced"):
        await place.apply(
            shop(place.kit.random.Integer("n", Options(import_id="5,1,9"), min=1, max=99)), allow_delete=True
        )


def test_a_store_of_data_that_the_app_never_declared_is_guarded_by_its_type():
    addresses = ["module.mine.aws_s3_bucket.logs[0]", "aws_vpc.mine"]
    changes = [FolderChange(stack="main", address=it, urn=None, action="delete") for it in addresses]
    consent = Consent(TargetResolver(None, Ledger("shop")), allow_delete=True, allow_data_loss=False)
    (refusal,) = refusals_of(changes, Module("main", "main"), "shop", consent, False)
    assert refusal.message.startswith(f"{addresses[0]} (stack main) would be deleted, and it holds data.")


def test_the_command_refuses_a_deletion_in_its_own_words():
    change = FolderChange(stack="main", address="random_pet.a", urn=None, action="delete")
    with spelling(SPELLINGS):
        (refusal,) = refusals_of(
            [change], Module("main", "main"), "shop", Consent(TargetResolver(None, Ledger("shop")), False, False), False
        )
    assert refusal.message == "random_pet.a (stack main) would be deleted. If that is meant, leave out --no-delete."


def test_only_a_trigger_goes_without_consent():
    names = ["random_pet__site__a-b__keepers", "random_pet__x--0123__tags_a--4567", "my__job", "job"]
    assert [is_trigger(f"terraform_data.{name}") for name in names] == [True, True, False, False]
    assert not is_trigger("module.mine.terraform_data.a__b__c")
