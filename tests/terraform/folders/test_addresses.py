import re

from hypothesis import given
from hypothesis import strategies as st

from reactiform.terraform.folders.addresses import address_of, alias_of, folder_of, is_folder, label, provider_in_state
from reactiform.values import urns

# Few letters, so that names often differ only in what an identifier cannot hold.
names = st.text("aA1_-. é", min_size=1, max_size=4) | st.text(min_size=1, max_size=300)


def test_names_are_as_states_have_them():
    inside = urns.of_group(urns.of_stack("shop", "main"), "site")
    assert address_of(urns.of_member(inside, "resource", "aws_vpc", "web-1")) == (
        "main",
        "managed",
        "aws_vpc",
        "site__web-1",
    )
    assert str(address_of(urns.of_member(inside, "data", "aws_ami", "base"))) == "data.aws_ami.site__base"
    assert label('web["a"]') == "web_a--2a87c2a21c861c17"
    assert [folder_of(name) for name in ("Main", "../up", "nul", "1")] == [
        "main--97f79cac0ebc1ebd",
        "up--522ac46078086cd9",
        "nul--6c807fd3180949f9",
        "x1--43de3a417d75f481",
    ]
    assert alias_of("aws", "registry.terraform.io/hashicorp/aws") is None
    assert provider_in_state("west", "example.test/acme/aws") == 'provider["example.test/acme/aws"].west'


@given(st.sets(st.lists(names, min_size=1, max_size=3).map(tuple), max_size=30))
def test_different_names_get_different_identifiers(paths):
    labels = {label(*path) for path in paths}
    assert len(labels) == len(paths)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,119}", it) for it in labels)


@given(st.sets(names, max_size=30))
def test_different_stacks_get_folders_that_any_file_system_tells_apart(stacks):
    folders = {folder_of(stack).casefold() for stack in stacks}
    assert len(folders) == len(stacks)
    assert all(map(is_folder, folders))


def test_a_name_cannot_pass_for_a_path_or_for_the_hash_of_another():
    assert len({label("a", "b"), label("a__b"), label("a_", "b"), label("a", "_b"), label(label("a__b"))}) == 5
