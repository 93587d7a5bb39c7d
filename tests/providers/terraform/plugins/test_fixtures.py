import subprocess
import urllib.request

from reactiform.providers.terraform.plugins import find_plugin


async def test_the_five_plugins_are_installed(plugin_dir):
    for name in ("random", "local", "null", "tls", "aws"):
        plugin = await find_plugin(f"hashicorp/{name}", plugin_dirs=[plugin_dir])
        assert plugin.source == f"registry.terraform.io/hashicorp/{name}"
        assert plugin.path.name == f"terraform-provider-{name}_v{plugin.version}"


def test_tofu_initialises_from_the_plugin_folder(tofu, tmp_path):
    (tmp_path / "main.tf").write_text(
        'terraform {\n required_providers {\n null = { source = "registry.terraform.io/hashicorp/null" }\n }\n}\n'
    )
    subprocess.run([tofu, "init"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / ".terraform/providers/registry.terraform.io/hashicorp/null").is_dir()


def test_moto_answers_on_loopback(moto_url):
    with urllib.request.urlopen(f"{moto_url}/moto-api/") as response:
        assert response.status == 200


async def test_tofu_reads_the_schema_of_the_protocol_6_provider(tofu, protocol6_plugin_dir, tmp_path):
    plugin = await find_plugin("example.test/pyvider/pyvider", plugin_dirs=[protocol6_plugin_dir])
    (tmp_path / "main.tf").write_text(
        f'terraform {{\n required_providers {{\n pyvider = {{ source = "{plugin.source}" }}\n }}\n}}\n'
    )
    for command in (["init", f"-plugin-dir={protocol6_plugin_dir}"], ["providers", "schema", "-json"]):
        done = subprocess.run([tofu, *command], cwd=tmp_path, check=True, capture_output=True)
    assert b'"pyvider_file_content"' in done.stdout
