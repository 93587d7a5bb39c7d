"""An app for each tenant in fleet.csv, on local files, so that it needs no cloud.

reactiform fleet rollout deploy examples/fleet.csv --worker examples/fleet.py --wave-size 4 --yes
reactiform fleet rollout destroy examples/fleet.csv --worker examples/fleet.py --allow-delete --yes
"""

from pathlib import Path
from typing import Literal

from reactiform import App, Options, Stack, Workspace, to_json
from reactiform.backends import FileBackend
from reactiform.providers.local import Directory, File

HERE = Path(__file__).resolve().parent

# Workers on several machines need a backend that they share, such as S3Backend.
workspace = Workspace(FileBackend(HERE / ".reactiform"))


def tenant(name: str, *, plan: Literal["free", "team"], seats: int = 1) -> tuple[App, Workspace]:
    """The cells of a row arrive as the types that are written here."""
    home = Directory("home", path=HERE / "hosted" / name, parents=True)
    settings = File(
        "settings",
        Options(depends_on=home),
        path=HERE / "hosted" / name / "settings.json",
        content=to_json({"plan": plan, "seats": seats}),
    )
    return App(name, Stack("main", home, settings)), workspace


factories = {"tenant": tenant}
