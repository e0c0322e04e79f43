"""A private copy of PostgreSQL with this checkout's build in it; the system's is left alone."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import CHECKOUT

PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")


def pg_config(option: str) -> Path:
    return Path(subprocess.check_output([PG_CONFIG, option], text=True).strip())


def scratch_directory(purpose: str) -> Path:
    """A directory that goes when we exit, and that the server's user can enter."""
    path = Path(tempfile.mkdtemp(prefix=f"icemaint-{purpose}-")).resolve()
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


@functools.cache
def bindir() -> Path:
    """PostgreSQL finds its other directories relative to its programs, so a copy is enough."""
    stage = scratch_directory("install")

    def staged(option: str) -> Path:
        return stage / pg_config(option).relative_to("/")

    def ours(_: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith("icemaint") or name == "bitcode"]

    shutil.copytree(pg_config("--bindir"), staged("--bindir"))
    for option in ("--sharedir", "--pkglibdir"):
        shutil.copytree(
            pg_config(option),
            staged(option),
            copy_function=os.symlink,
            ignore=ours,
            dirs_exist_ok=True,
        )
    subprocess.run(
        ["make", "-s", "install", f"DESTDIR={stage}", f"PG_CONFIG={PG_CONFIG}"],
        cwd=CHECKOUT,
        check=True,
        env={key: value for key, value in os.environ.items() if not key.startswith("MAKE")},
    )
    return staged("--bindir")
