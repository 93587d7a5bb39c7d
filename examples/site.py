"""Publish site/ into public/, under names that change with the content, plus a manifest of those names.

reactiform deploy examples/site.py --yes
reactiform destroy examples/site.py --yes
"""

from pathlib import Path

from reactiform import App, Group, Options, Stack, file_hash, to_json
from reactiform.providers.local import Directory, File

HERE = Path(__file__).resolve().parent
SITE, PUBLIC = HERE / "site", HERE / "public"

public = Directory("public", path=PUBLIC)


def publish(source: Path) -> File:
    name = source.relative_to(SITE)
    flat = Path("-".join(name.parts))
    digest = file_hash(source)  # A Future: each run reads the file anew.
    return File(
        name.as_posix(),
        # An edit gives a new path. The old copy stays until the manifest has let go of it.
        Options(depends_on=public, create_before_delete=True),
        path=digest.pipe(lambda sha: PUBLIC / f"{flat.stem}.{sha[:12]}{flat.suffix}"),
        source=source,
        source_hash=digest,
    )


copies = {path.relative_to(SITE).as_posix(): publish(path) for path in sorted(SITE.rglob("*")) if path.is_file()}

# Using a resource's field makes a dependency, so the manifest is written after the copies.
names = {name: copy.absolute_path.pipe(lambda path: Path(path).name) for name, copy in copies.items()}
manifest = File("manifest", Options(depends_on=public), path=PUBLIC / "manifest.json", content=to_json(names))

assets = Group("assets", copies.values())
app = App("site", Stack("main", public, assets, manifest, outputs={"manifest": manifest.absolute_path}))
