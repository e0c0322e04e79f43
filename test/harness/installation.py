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

# Where the extension was built for that PostgreSQL.
BUILD = Path(os.environ.get("ICEMAINT_BUILD", CHECKOUT))


def pg_config(option: str) -> Path:
    return Path(subprocess.check_output([PG_CONFIG, option], text=True).strip())


def scratch_directory(purpose: str) -> Path:
    """A directory that goes when we exit, and that the server's user can enter."""
    path = Path(tempfile.mkdtemp(prefix=f"icemaint-{purpose}-")).resolve()
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def copy_of_postgres() -> Path:
    """A root without icemaint. PostgreSQL finds its directories relative to its programs."""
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
    return stage


def install(stage: Path | str) -> None:
    subprocess.run(
        ["make", "-s", "install", f"DESTDIR={stage}", f"PG_CONFIG={PG_CONFIG}"],
        cwd=BUILD,
        check=True,
        env={key: value for key, value in os.environ.items() if not key.startswith("MAKE")},
    )


@functools.cache
def bindir() -> Path:
    # conda's PostgreSQL cannot be moved, but it is the tests' own.
    if os.environ.get("ICEMAINT_IN_PLACE"):
        install("")
        return pg_config("--bindir")

    stage = copy_of_postgres()
    install(stage)
    programs = stage / pg_config("--bindir").relative_to("/")
    if launcher := os.environ.get("ICEMAINT_LAUNCHER"):
        (programs / "postgres").rename(programs / "postgres.real")
        shutil.copy(launcher, programs / "postgres")
    return programs
