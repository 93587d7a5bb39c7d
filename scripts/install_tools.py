"""Install the programs that the tests drive from conda-forge into the folder given, unless they are there."""

import asyncio
import sys
from pathlib import Path

from filelock import FileLock

PACKAGES = {
    "opentofu": "1.11.5",
    "terraform-provider-aws": "6.46.0",
    "terraform-provider-local": "2.9.0",
    "terraform-provider-null": "3.3.0",
    "terraform-provider-random": "3.9.0",
    "terraform-provider-tls": "4.3.0",
}


async def install(prefix: Path, specs: list[str]) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main(prefix: Path) -> None:
    specs = [f"{name}=={version}" for name, version in PACKAGES.items()]
    wanted = "\n".join(specs)
    stamp = prefix / "installed"
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix / "installing"):
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {', '.join(PACKAGES)} into {prefix}", file=sys.stderr)
            asyncio.run(install(prefix, specs))
            stamp.write_text(wanted)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
