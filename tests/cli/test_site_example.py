import json
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_site_is_published_kept_edited_and_removed(project):
    project.file = Path(shutil.copy(EXAMPLES / "site.py", project.folder))
    site = Path(shutil.copytree(EXAMPLES / "site", project.folder / "site"))
    public = project.folder / "public"

    def published():
        """Checks the copies against their sources, and gives each file's identity on disk."""
        manifest = json.loads((public / "manifest.json").read_text())
        sources = {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*") if path.is_file()}
        assert {name: (public / copy).read_bytes() for name, copy in manifest.items()} == sources
        assert {path.name for path in public.iterdir()} == {"manifest.json", *manifest.values()}
        files = {name: public / copy for name, copy in (manifest | {"manifest": "manifest.json"}).items()}
        return {name: (path.name, path.stat().st_ino, path.stat().st_mtime_ns) for name, path in files.items()}

    assert f'main.manifest = "{public / "manifest.json"}"' in project.call("deploy", "--yes").stdout
    first = published()

    assert project.run("deploy", "--yes", cwd=project.folder.parent).stdout.startswith('App "site": no changes.')
    assert published() == first

    (site / "index.html").write_text("<h1>Edited</h1>")
    project.call("deploy", "--yes")
    assert {name for name, file in published().items() if file != first[name]} == {"index.html", "manifest"}

    project.call("destroy", "--yes")
    assert not public.exists()
    assert (site / "index.html").read_text() == "<h1>Edited</h1>"
