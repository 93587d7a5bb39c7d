import textwrap

from reactiform.terraform.folders.masking import Mask, MaskedLines


def test_a_secret_is_masked_wherever_a_warning_is_wrapped():
    mask = Mask()
    mask.add('{"key": "correct horse battery"}')
    for width in range(10, 50):
        seen = []
        lines = MaskedLines(mask, seen.append)
        lines.add("a: Creating...")
        assert seen == ["a: Creating..."]
        for line in textwrap.wrap("Warning: the key correct horse battery is weak", width):
            lines.add(line)
        lines.flush()
        assert " ".join(seen[1:]) == "Warning: the key (secret) is weak"
