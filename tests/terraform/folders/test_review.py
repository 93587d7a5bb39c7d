"""Reading the plan that Terraform shows."""

import pytest

from reactiform import ResourceError
from tests.terraform.folders.support import shop


@pytest.mark.parametrize(("shown", "problem"), [("junk", "cannot be read"), ('{"format_version": "2.0"}', "format")])
async def test_a_plan_that_cannot_be_read_is_not_applied_and_names_its_stack(place, tmp_path, shown, problem):
    (program := tmp_path / "tofu").write_text(f"#!/bin/sh\necho '{shown}'\n[ $1 != apply ]\n")
    program.chmod(0o755)
    with pytest.raises(ResourceError, match=f'Stack "main": The plan.*{problem}') as caught:
        await place.apply(shop(place.file("a")), program=program)
    assert (caught.value.urn, caught.value.operation) == ("urn:app:{shop}:stack:{main}", "show")
