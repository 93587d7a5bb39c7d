"""`python -m tests.surface.listing` rewrites surface.txt from the code."""

from pathlib import Path

from tests.surface import api, choices, commands

FILE = Path(__file__).with_name("surface.txt")


def present():
    return list(dict.fromkeys([*api.lines(), *commands.lines(), *choices.lines()]))


def differences(lines, file=FILE):
    """The lines that only the file has, after "- ", and then those that it lacks, after "+ "."""
    pinned = set(file.read_text("utf-8").splitlines())
    return [f"- {it}" for it in sorted(pinned.difference(lines))] + [f"+ {it}" for it in sorted(set(lines) - pinned)]


def rewrite(lines, file=FILE):
    file.write_text("".join(f"{line}\n" for line in lines), "utf-8")


if __name__ == "__main__":
    rewrite(present())
