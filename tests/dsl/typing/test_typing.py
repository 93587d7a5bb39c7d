"""mypy and pyright, both strict, each run once over the programs beside this file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reactiform

PROGRAMS = Path(__file__).parent / "programs"
SOURCE = Path(reactiform.__file__).parent.parent
MARK = "  # wrong: "
MISTAKES = {
    number: line.partition(MARK)[2]
    for number, line in enumerate((PROGRAMS / "wrong.py").read_text().splitlines(), 1)
    if MARK in line
}


def output_of(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {SOURCE}\n")
    reports = map(json.loads, output_of(folder, "mypy", "--output=json", "programs").splitlines())
    return [(Path(r["file"]).name, r["line"], r["message"]) for r in reports if r["severity"] == "error"]


def pyright(folder):
    settings = {"typeCheckingMode": "strict", "include": ["programs"], "extraPaths": [str(SOURCE)]}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    # With --outputjson the launcher does not look for a newer version of itself.
    reports = json.loads(output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    return [
        (Path(r["file"]).name, r["range"]["start"]["line"] + 1, r["message"]) for r in reports["generalDiagnostics"]
    ]


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_checker_rejects_every_marked_line_and_nothing_else(checker, tmp_path):
    shutil.copytree(PROGRAMS, tmp_path / "programs")
    reports = checker(tmp_path)
    rejected = {line for file, line, _ in reports if file == "wrong.py"}
    problems = [f"accepted {mistake}" for line, mistake in MISTAKES.items() if line not in rejected]
    problems += [
        f"rejected {file}:{line}: {message}"
        for file, line, message in reports
        if file != "wrong.py" or line not in MISTAKES
    ]
    assert not problems, "\n".join(problems)
