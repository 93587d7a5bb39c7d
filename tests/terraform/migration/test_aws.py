"""The AWS plugin, whose older SDK records much that nobody configured. tofu makes the objects on moto."""

import json
import os
import re
import subprocess

import pytest

from reactiform.terraform import declarations, export_terraform, import_terraform
from tests.terraform.migration.support import assert_tidy, loaded, required, run

NETWORK = """
data "aws_caller_identity" "me" {}
resource "aws_vpc" "main" {
  cidr_block         = "10.9.0.0/16"
  enable_dns_support = true
  tags               = { Name = "migrated" }
}
resource "aws_subnet" "zone" {
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1a"
  cidr_block        = "10.9.1.0/24"
}
resource "aws_security_group" "web" {
  name_prefix = "web-"
  vpc_id      = aws_vpc.main.id
  ingress {
    protocol    = "tcp"
    from_port   = 0
    to_port     = 443
    cidr_blocks = [aws_vpc.main.cidr_block]
  }
}
resource "aws_s3_bucket" "assets" { bucket_prefix = "migrated-" }
resource "aws_iam_policy" "read" {
  name = "migrated-read"
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "s3:GetObject"
      Resource  = "${aws_s3_bucket.assets.arn}/*"
      Condition = { StringEquals = { "aws:PrincipalAccount" = data.aws_caller_identity.me.account_id } }
    }]
  })
}
"""
LOGS = ("TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_MUX", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_PROVIDER_AWS")


@pytest.fixture
def _one_process(plugin_dir, moto_url, monkeypatch):
    """tofu would hash this large plugin in `init`, and start it three times for each command."""
    [binary] = plugin_dir.glob("*/hashicorp/aws/*/*/terraform-provider-*")
    monkeypatch.setenv("GOMAXPROCS", "1")
    # Without a provider block, tofu has the plugin check its settings once less, which takes seconds each time.
    settings = dict.fromkeys(LOGS, "off") | dict.fromkeys(["AWS_ENDPOINT_URL", "HTTP_PROXY", "http_proxy"], moto_url)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([binary, "-debug"], env=os.environ | settings, **pipes) as plugin:
        try:
            line = next(line for line in plugin.stdout if "TF_REATTACH_PROVIDERS='" in line)
            monkeypatch.setenv("TF_REATTACH_PROVIDERS", line.split("'")[1])
            yield
        finally:
            plugin.kill()


@pytest.mark.usefixtures("_one_process")
async def test_aws_objects_come_in_and_go_out_again(tofu, moto_url, tmp_path, monkeypatch):
    (tmp_path / "main.tf").write_text(required("aws") + NETWORK)
    run(tofu, "apply", "-auto-approve", cwd=tmp_path)
    state = tmp_path / "terraform.tfstate"
    written = await declarations(state, name="network")

    for expected in (
        'config={"region": "us-east-1"}',
        "vpc_id=vpc.id",
        '"cidr_blocks": [vpc.cidr_block]',
        'interpolate("{}/*", assets.arn)',
        '"aws:PrincipalAccount": me.account_id',
        'bucket_prefix="migrated-"',
    ):
        assert expected in written.source
    assert not re.findall(r"tags_all|availability_zone_id|netmask_length|vpc-[0-9a-f]|objects to", written.source)
    assert_tidy(written.source, tmp_path)

    def pointed_at(url):
        endpoints = [dict.fromkeys(["ec2", "iam", "s3", "s3control", "sts"], url)]
        settings = repr({"s3_use_path_style": True, "http_proxy": url, "endpoints": endpoints})
        return lambda source: source.replace("config={", f"config={settings} | {{")

    # Nothing answers at the tests' proxy, so an import that asked AWS anything would fail.
    (tmp_path / "cut off").mkdir()
    ws, app = await loaded(written, tmp_path / "cut off", monkeypatch, pointed_at(os.environ["HTTP_PROXY"]))
    assert len((await import_terraform(ws, app, state)).imported) == 6

    ws, app = await loaded(written, tmp_path, monkeypatch, pointed_at(moto_url))
    assert (await import_terraform(ws, app, state)).warnings == ()
    plan = await ws.plan(app, refresh=True)
    assert not plan, str(plan)

    await export_terraform(ws, app, tmp_path / "new")
    assert "No changes." in run(tofu, "plan", "-no-color", "-detailed-exitcode", cwd=tmp_path / "new/main")
    exported = json.loads((tmp_path / "new/main/terraform.tfstate").read_bytes())
    assert len(exported["resources"]) == 6
