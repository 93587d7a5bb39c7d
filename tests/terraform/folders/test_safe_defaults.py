"""What the folders leave on the disk, what their plan shows, and what they refuse to do unasked."""

import contextlib

import boto3
import pytest

from reactiform import (
    App,
    AppError,
    Input,
    Options,
    Output,
    Passphrase,
    Resource,
    Secret,
    Stack,
    StateError,
    UnsafeChangeError,
    interpolate,
    optional,
    output,
    required,
    secret,
    terraform,
)
from reactiform.terraform.folders.guards import unforeseen
from tests.terraform.folders.support import shop


def holding(place, *texts):
    """The files of the folders and of the backend that have any of the texts."""
    paths = [path for root in (place.dir, place.root / "state") for path in root.rglob("*") if path.is_file()]
    own = [path for path in paths if path.stat().st_size < 2**20]  # The others are plugins.
    return [path.name for path in own if any(text.encode() in path.read_bytes() for text in texts)]


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_run_of_an_encrypted_workspace_leaves_no_secret_on_the_disk(place, wrapped):
    place.use(encryption=Passphrase("keep me elsewhere"))
    password = place.kit.random.Password("password", length=20, special=False)
    file = place.file("it", content=interpolate("{} {}", password.result, secret("hunter2-hunter2")))
    app = App("shop", Stack("base", password), Stack("main", file))
    made = await (await place.apply(app, terragrunt=wrapped)).get(password.result)
    assert holding(place, made, "hunter2") == []
    assert not await place.plan(app, terragrunt=wrapped)
    assert (holding(place, made, "hunter2"), place.warnings) == ([], [])


async def test_nor_does_a_stack_that_has_only_an_output(place):
    place.use(encryption=Passphrase("keep me elsewhere"))
    deployment = await place.apply(shop(key=secret("hunter2-hunter2")))
    assert (deployment.outputs["main"]["key"].reveal(), holding(place, "hunter2")) == ("hunter2-hunter2", [])


async def test_terraform_run_by_hand_is_told_how_to_get_an_encrypted_state(place):
    place.use(encryption=Passphrase("keep me elsewhere"))
    await place.apply(app := shop(place.file("it")))
    init = ("tofu", "init", "-no-color", f"-plugin-dir={place.kit.plugin_dir}")
    assert "--keep-states" in place.by_hand(*init, folder="main", status=1)
    place.by_hand("tofu", "apply", "-auto-approve", folder="main", status=1)
    with pytest.raises(StateError, match="--keep-states"):
        await terraform.import_terraform(place.ws, app, place.dir / "main/terraform.tfstate")
    await place.plan(app, keep_states=True)
    place.by_hand(*init, folder="main")
    assert "No changes" in place.by_hand("tofu", "plan", folder="main")
    await place.destroy(app)
    assert (place.made, place.warnings) == ([], [])


async def test_the_import_id_of_a_password_is_neither_rendered_nor_shown(place):
    password = place.kit.random.Password("it", Options(import_id="hunter2-hunter2"), length=15)
    plan = await place.plan(shop(password))
    assert ([it.action for it in plan.changes], holding(place, "hunter2")) == (["import"], [])
    assert "hunter2" not in str(plan)
    assert await (await place.apply(shop(password))).get(password.result) == "hunter2-hunter2"


async def test_a_secret_that_a_provider_made_is_masked_in_an_error(place):
    password = place.kit.random.Password("password", length=20, special=False)
    (place.things / "plain").touch()
    below_a_file = place.kit.local.File(
        "it", filename=interpolate("{}/plain/{}/x", str(place.things), password.result), content="x"
    )
    with pytest.raises(AppError, match="not a directory") as caught:
        await place.apply(shop(password, below_a_file))
    made = await (await place.apply(shop(password), allow_delete=True)).get(password.result)
    assert made not in str(caught.value)


async def test_an_output_that_only_its_class_calls_secret_stays_secret(place):
    class Token(Resource, type="random_id", provider="random"):
        byte_length: Input[int] = required()
        hex: Output[str] = output(secret=True)

    token = Token("it", byte_length=8)
    app = App("shop", Stack("base", token, outputs={"token": token.hex}))
    deployment = await place.apply(app)
    assert isinstance(made := deployment.outputs["base"]["token"], Secret)
    assert made.reveal() not in str(
        await place.plan(App("shop", *app.stacks, Stack("main", place.file("it", content=token.hex))))
    )


async def test_the_plan_is_whole_after_a_change_outside(place):
    first = place.file("first")
    await place.apply(app := shop(first, place.file("second", content=first.id)))
    (place.things / "first").unlink()
    text = (await place.plan(app)).texts["main"]
    assert "# local_file.first no longer exists" in text
    assert "local_file.first will be created" in text
    assert "local_file.second must be replaced" in text


async def test_the_plan_has_terraforms_warnings_and_names_its_mocks(place):
    pet = place.kit.random.Pet("pet")
    old = place.kit.random.String("old", length=4, number=True, keepers={"pet": pet.id})
    plan = await place.plan(App("shop", Stack("base", pet), Stack("main", old)))
    assert [it for it in plan.warnings if it.startswith('Stack "main": Attribute Deprecated')]
    assert "# mock-id is a mock for random_pet__pet__id of ../base" in plan.texts["main"]


def test_an_update_that_the_reviewed_plan_did_not_show_is_refused():
    def change(address, action):
        return terraform.FolderChange(stack="main", address=address, urn=None, action=action)

    now = [change("a.lesser", "update"), change("a.unseen", "update"), change("a.worse", "replace")]
    refusals = unforeseen(now, [change("a.lesser", "replace"), change("a.worse", "update")])
    assert [it.message.partition(",")[0] for it in refusals] == [
        "a.unseen would be updated",
        "a.worse would be replaced",
    ]


async def test_a_guarded_object_that_is_gone_is_not_made_again_unasked(place):
    await place.apply(app := shop(place.file("data", Options(holds_data=True)), place.file("a"), place.file("b")))
    for path in place.things.iterdir():
        path.unlink()
    with pytest.raises(UnsafeChangeError, match=r'"data" \(stack main\) has a guard, and no longer exists'):
        await place.apply(app)
    await place.apply(app, allow_data_loss="data")
    assert place.made == ["a", "b", "data"]


async def test_a_local_file_that_is_only_protected_is_made_again_as_in_a_deploy(place):
    await place.apply(app := shop(place.file("kept", Options(protect=True))))
    (place.things / "kept").unlink()
    await place.apply(app)
    assert place.made == ["kept"]


async def test_terraform_run_by_hand_does_not_delete_a_guarded_orphan_unasked(place):
    await place.apply(shop(place.file("data", Options(holds_data=True)), stays := place.file("stays")))
    await place.render(shop(stays))
    place.by_hand("tofu", "init", f"-plugin-dir={place.kit.plugin_dir}", folder="main")
    apply = ("tofu", "apply", "-auto-approve", "-input=false")
    assert "guarded_objects_may_be_deleted" in place.by_hand(*apply, folder="main", status=1)
    assert place.made == ["data", "stays"]
    place.by_hand(*apply, "-var=guarded_objects_may_be_deleted=yes", folder="main")
    await place.render(shop(stays))
    assert (place.made, "guarded" in place.text("main/variables.tf")) == (["stays"], False)


class LogGroup(Resource, type="aws_cloudwatch_log_group", provider="aws"):
    name: Input[str] = required()
    retention_in_days: Input[int | None] = optional()


async def test_a_change_outside_is_named_and_another_region_is_refused(place, moto_url):
    def use(region):
        endpoints = [dict.fromkeys(("sts", "iam", "logs"), moto_url)]
        place.use(providers=[place.kit.provider("aws", config={"region": region, "endpoints": endpoints})])

    use("us-east-1")
    await place.apply(app := shop(LogGroup("it", name="folders-outside", retention_in_days=7)))
    with contextlib.closing(boto3.client("logs", "us-east-1", endpoint_url=moto_url)) as logs:
        logs.put_retention_policy(logGroupName="folders-outside", retentionInDays=30)
        assert "# aws_cloudwatch_log_group.it: retention_in_days changed outside" in str(await place.plan(app))
        logs.delete_log_group(logGroupName="folders-outside")
    use("eu-west-1")
    with pytest.raises(UnsafeChangeError, match="a provider finds none of its objects"):
        await place.apply(app)
    assert await place.stored() == {"main": ["aws_cloudwatch_log_group.it"]}
