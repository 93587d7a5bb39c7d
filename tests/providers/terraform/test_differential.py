"""OpenTofu and reactiform make the same edits with the same plugins, and must plan the same and record the same.

Each edit has resources of its own, so one plan holds them all and the plugins start only a few times. The two sides
share a disk and a moto, and keep apart by putting their own word in place of SIDE.
"""

import json
import re
import subprocess
from typing import NamedTuple

import anyio

from reactiform import App, Options, Plaintext, Stack, Workspace
from reactiform.backends import MemoryBackend
from reactiform.providers.terraform import TerraformProvider
from reactiform.values.marks import reveal

# Two runs cannot agree on these values, only on which are set, which an edit changes, and where they are passed on.
CERTIFICATE = ["id", "cert_pem", "validity_start_time", "validity_end_time"]
RANDOM = {
    "random_pet": ["id"],
    "random_string": ["id", "result"],
    "random_password": ["result", "bcrypt_hash"],
    "random_integer": ["id", "result"],
    "null_resource": ["id"],
    "tls_private_key": [
        "id",
        *(f"private_key_{form}" for form in ("openssh", "pem", "pem_pkcs8")),
        *(f"public_key_{form}" for form in ("openssh", "pem", "fingerprint_md5", "fingerprint_sha256")),
    ],
    "tls_self_signed_cert": CERTIFICATE,
    "aws_vpc": [
        "id",
        "arn",
        "main_route_table_id",
        *(f"default_{part}_id" for part in ("network_acl", "route_table", "security_group")),
    ],
    "aws_subnet": ["id", "arn"],
    "aws_security_group": ["id", "arn"],
    "aws_iam_role": ["unique_id", "create_date"],
}
SETS = {"ingress", "egress"}
REFERENCE = re.compile(r"\$\{(\w+)\.(\w+)\.(\w+)\}")


class Edit(NamedTuple):
    """One resource, with the action that both sides must choose. `None` for its inputs leaves it undeclared."""

    address: str
    action: str
    before: dict | None
    after: dict | None


def edit(address, action, inputs, **changes):
    return Edit(address, action, inputs, {key: value for key, value in (inputs | changes).items() if value is not None})


def random_and_null_edits():
    return [
        edit("random_pet.longer", "replace", {"length": 4}, length=5),
        edit("random_pet.dependent", "may_replace", {"prefix": "${random_pet.longer.id}"}),
        edit("random_pet.default_spelt_out", "none", {"length": 4}, separator="-"),
        edit("random_pet.keeper", "replace", {"length": 4, "keepers": {"a": "1"}}, keepers={"a": "2"}),
        edit("random_pet.null_keeper", "update", {"length": 4, "keepers": {"a": "1"}}, keepers={"a": "1", "b": None}),
        edit("random_pet.ignored", "none", {"length": 4, "lifecycle": {"ignore_changes": ["length"]}}, length=5),
        edit("random_string.number_as_text", "none", {"length": 20}, length="20"),
        edit("random_string.input_removed", "replace", {"length": 20, "special": False}, special=None),
        edit("random_password.longer", "replace", {"length": 20}, length=30),
        edit("random_integer.beyond_floats", "replace", {"min": 1, "max": 2**62}, max=2**62 + 1),
        Edit("random_pet.added", "create", None, {"length": 4}),
        Edit("random_pet.removed", "delete", {"length": 4}, None),
        edit("null_resource.trigger", "replace", {"triggers": {"a": "1"}}, triggers={"a": "2"}),
        edit("null_resource.trigger_as_number", "none", {"triggers": {"a": "1"}}, triggers={"a": 1}),
        edit("null_resource.first_trigger", "replace", {}, triggers={"a": "1"}),
        edit("null_resource.after_replace", "may_replace", {"triggers": {"a": "${null_resource.trigger.id}"}}),
        edit("null_resource.after_update", "none", {"triggers": {"a": "${random_pet.null_keeper.id}"}}),
        edit("null_resource.after_known_input", "replace", {"triggers": {"a": "${random_pet.longer.length}"}}),
    ]


def local_and_tls_edits(folder):
    def file(name, **inputs):
        return {"filename": f"{folder}/SIDE/{name}", "content": "one", **inputs}

    key = {"algorithm": "ECDSA", "ecdsa_curve": "P256"}
    certificate = {
        "private_key_pem": "${tls_private_key.kept.private_key_pem}",
        "subject": [{"common_name": "one"}],
        "validity_period_hours": 24,
        "allowed_uses": ["server_auth"],
    }
    return [
        edit("local_file.content", "replace", file("content"), content="two"),
        edit("local_file.moved", "replace", file("here"), filename=f"{folder}/SIDE/there"),
        edit("local_file.mode", "replace", file("mode"), file_permission="0640"),
        edit("local_file.same_in_nfc", "none", file("nfc", content="\xe9"), content="e\u0301"),
        edit("local_file.after_replace", "may_replace", file("digest", content="${local_file.content.content_sha1}")),
        edit("local_sensitive_file.content", "replace", file("secret", content="sesame"), content="battery"),
        Edit("local_file.removed", "delete", file("removed"), None),
        edit("tls_private_key.kept", "none", key),
        edit("tls_private_key.curve", "replace", key, ecdsa_curve="P384"),
        edit("tls_self_signed_cert.renewal", "update", certificate, early_renewal_hours=2),
        edit("tls_self_signed_cert.subject", "replace", certificate, subject=[{"common_name": "two"}]),
        edit("tls_self_signed_cert.names", "replace", certificate, dns_names=["one.example.test"]),
        edit(
            "tls_self_signed_cert.new_key",
            "may_replace",
            certificate | {"private_key_pem": "${tls_private_key.curve.private_key_pem}"},
        ),
    ]


def aws_edits():
    def rules(*ports):
        # OpenTofu's JSON syntax wants every key of a rule.
        unset = dict.fromkeys(("description", "ipv6_cidr_blocks", "prefix_list_ids", "security_groups", "self"))
        return [
            {"from_port": port, "to_port": port, "protocol": "tcp", "cidr_blocks": ["10.0.0.0/8"], **unset}
            for port in ports
        ]

    def group(name):
        return {"name": f"SIDE-{name}", "vpc_id": "${aws_vpc.tagged.id}", "ingress": rules(80, 443)}

    def subnet(vpc, block):
        return {"vpc_id": f"${{aws_vpc.{vpc}.id}}", "cidr_block": block, "availability_zone": "us-east-1a"}

    def parameter(name, **inputs):
        return {"name": f"SIDE-{name}", "type": "String", **inputs}

    statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}
    trust = {"Version": "2012-10-17", "Statement": [statement]}

    def role(name):
        return {"name": f"SIDE-{name}", "assume_role_policy": json.dumps(trust)}

    write_only = parameter("write-only", type="SecureString", value_wo="first-value", value_wo_version=1)
    return [
        edit("aws_vpc.tagged", "update", {"cidr_block": "10.1.0.0/16", "tags": {"a": "1"}}, tags={"b": "2"}),
        edit("aws_vpc.block", "replace", {"cidr_block": "10.2.0.0/16"}, cidr_block="10.2.0.0/17"),
        edit("aws_subnet.after_update", "none", subnet("tagged", "10.1.1.0/24")),
        edit("aws_subnet.after_replace", "may_replace", subnet("block", "10.2.1.0/24")),
        edit("aws_subnet.zone", "replace", subnet("tagged", "10.1.2.0/24"), availability_zone="us-east-1b"),
        edit("aws_security_group.rule", "update", group("rule"), ingress=rules(22, 443)),
        edit("aws_security_group.reordered", "none", group("reordered"), ingress=rules(443, 80)),
        edit("aws_security_group.rules_unset", "none", group("unset"), ingress=None),
        edit("aws_security_group.rules_emptied", "update", group("emptied"), ingress=[]),
        edit("aws_security_group.described", "replace", group("described"), description="Web"),
        edit("aws_iam_role.session", "update", role("session"), max_session_duration=7200),
        edit("aws_iam_role.respaced", "none", role("respaced"), assume_role_policy=json.dumps(trust, indent=2)),
        edit("aws_iam_role.renamed", "replace", role("old"), name="SIDE-new"),
        edit("aws_ssm_parameter.value", "update", parameter("value", value="first-text"), value="second-text"),
        edit("aws_ssm_parameter.write_only", "update", write_only, value_wo="second-value", value_wo_version=2),
        edit("aws_s3_bucket.force_destroy", "update", {"bucket": "SIDE-force"}, force_destroy=True),
        edit("aws_s3_bucket.renamed", "replace", {"bucket": "SIDE-old"}, bucket="SIDE-new"),
    ]


def declared(edits, moment, side):
    resources = {edit.address: inputs for edit in edits if (inputs := getattr(edit, moment)) is not None}
    return json.loads(json.dumps(resources).replace("SIDE", side))


class Outcome(NamedTuple):
    """The actions planned for the edits, and the attributes recorded before and after them, all by address."""

    actions: dict
    before: dict
    after: dict


def by_tofu(tofu, folder, configs, edits):
    def run(command, *arguments):
        done = subprocess.run([tofu, command, "-no-color", *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def write(moment):
        resources = {}
        for address, inputs in declared(edits, moment, "side-tofu").items():
            type, name = address.split(".")
            resources.setdefault(type, {})[name] = inputs
        sources = {name: {"source": f"registry.terraform.io/hashicorp/{name}"} for name in configs}
        document = {"terraform": {"required_providers": sources}, "provider": configs, "resource": resources}
        (folder / "main.tf.json").write_text(json.dumps(document))

    def recorded():
        resources = json.loads((folder / "terraform.tfstate").read_bytes())["resources"]
        return {f"{each['type']}.{each['name']}": each["instances"][0]["attributes"] for each in resources}

    folder.mkdir()
    write("before")
    run("init")
    run("apply", "-auto-approve")
    before = recorded()
    write("after")
    messages = map(json.loads, run("plan", "-refresh=false", "-json", "-out=plan").splitlines())
    changes = [message["change"] for message in messages if message["type"] == "planned_change"]
    run("apply", "plan")
    return Outcome({change["resource"]["addr"]: change["action"] for change in changes}, before, recorded())


async def by_reactiform(plugin_dir, configs, edits):
    providers = {
        name: TerraformProvider(f"hashicorp/{name}", config=config, plugin_dirs=[plugin_dir])
        for name, config in configs.items()
    }
    bindings = {name: await provider.bindings() for name, provider in providers.items()}

    def app(moment):
        resources = {}

        def linked(value):
            if isinstance(value, dict):
                return {key: linked(item) for key, item in value.items()}
            if isinstance(value, str) and (match := REFERENCE.fullmatch(value)):
                return getattr(resources[f"{match[1]}.{match[2]}"], match[3])
            return value

        for address, inputs in declared(edits, moment, "side-ours").items():
            provider, *words = address.split(".")[0].split("_")
            kind = getattr(bindings[provider], "".join(map(str.capitalize, words)))
            options = Options(**inputs.pop("lifecycle", {}))
            resources[address] = kind(address, options, **linked(inputs))
        return App("differential", Stack("main", resources.values()))

    def address(urn):
        return urn.rpartition("{")[2].removesuffix("}")

    async def recorded():
        records = (await ws.state("differential")).resources
        return {address(urn): reveal(record.outputs) for urn, record in records.items()}

    async with Workspace(MemoryBackend(), providers=providers.values(), encryption=Plaintext()) as ws:
        await ws.deploy(app("before"))
        before = await recorded()
        plan = await ws.plan(app("after"))
        await ws.apply(plan, allow_data_loss=True)
        # A `record` notes new inputs in the state and leaves the object alone, which OpenTofu calls no change.
        actions = {address(change.urn): change.action for change in plan.changes if change.action != "record"}
        return Outcome(actions, before, await recorded())


def comparable(outcome, edits, side):
    """Each attribute that is set after the edits, with what differs by chance or by side put in words."""
    references = {edit.address: json.dumps(edit.after) for edit in edits}
    found = {}
    for address, attributes in outcome.after.items():
        text = json.dumps(attributes, sort_keys=True)
        for type, name, key in REFERENCE.findall(references[address]):
            if key in RANDOM.get(type, ()):
                text = text.replace(json.dumps(outcome.after[f"{type}.{name}"][key]), f'"{type}.{name}.{key}"')
        for key, value in json.loads(text.replace(side, "SIDE")).items():
            if value and key in RANDOM.get(address.split(".")[0], ()):
                # A role's date is in whole seconds, so whether it changes is chance too.
                is_kept = attributes[key] == outcome.before.get(address, {}).get(key)
                value = "a date" if key == "create_date" else "kept" if is_kept else "new"
            if value is not None:
                found[f"{address}.{key}"] = sorted(value, key=json.dumps) if key in SETS else value
    return found


async def compare(tofu, plugin_dir, folder, configs, edits):
    outcomes = {}

    async def run_tofu():
        outcomes["tofu"] = await anyio.to_thread.run_sync(by_tofu, tofu, folder / "configuration", configs, edits)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run_tofu)
        ours = await by_reactiform(plugin_dir, configs, edits)
    theirs = outcomes["tofu"]

    expected = {edit.address: edit.action for edit in edits if edit.action != "none"}
    assert theirs.actions == {address: action.removeprefix("may_") for address, action in expected.items()}
    assert ours.actions == expected
    assert ours.after.keys() == theirs.after.keys() == {edit.address for edit in edits if edit.after is not None}
    assert comparable(ours, edits, "side-ours") == comparable(theirs, edits, "side-tofu")


async def test_edits_with_the_random_and_null_providers_agree(tofu, plugin_dir, tmp_path):
    await compare(tofu, plugin_dir, tmp_path, {"random": {}, "null": {}}, random_and_null_edits())


async def test_edits_with_the_local_and_tls_providers_agree_and_leave_the_same_files(tofu, plugin_dir, tmp_path):
    def files(side):
        return {path.name: (path.read_bytes(), path.stat().st_mode) for path in (tmp_path / side).iterdir()}

    await compare(tofu, plugin_dir, tmp_path, {"local": {}, "tls": {}}, local_and_tls_edits(tmp_path))
    assert files("side-ours") == files("side-tofu")
    assert files("side-ours").keys() == {"content", "there", "mode", "nfc", "digest", "secret"}


async def test_edits_with_the_aws_provider_agree(tofu, plugin_dir, moto_url, tmp_path):
    config = {
        "region": "us-east-1",
        "endpoints": [dict.fromkeys(("ec2", "iam", "s3", "s3control", "ssm", "sts"), moto_url)],
        "s3_use_path_style": True,
        "http_proxy": moto_url,  # S3 Control puts the account before the host's name, which would not resolve.
    }
    await compare(tofu, plugin_dir, tmp_path, {"aws": config}, aws_edits())
