"""Making bundles."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial

from .bench import FILESYSTEM, Bench
from .launching import read_note
from .session import time_to_result
from .timing import Row, compare, in_turn, seconds_for


def add(bench: Bench) -> Iterator[Row]:
    def with_sealcask() -> float:
        with tempfile.TemporaryDirectory(dir=bench.folder) as empty:
            env = bench.env(SEALCASK_HOME=f"{empty}/home", SEALCASK_CACHE=f"{empty}/cache")
            return seconds_for(partial(bench.run, bench.binary, "add", f"npm:{FILESYSTEM}", env=env))

    def with_npx() -> float:
        with tempfile.TemporaryDirectory(dir=bench.folder) as empty:
            command = ["npx", "-y", FILESYSTEM, str(bench.notes)]
            return time_to_result(command, bench.env(npm_config_cache=empty), read_note(bench))

    ours, theirs = in_turn(bench.slow_rounds, with_sealcask, with_npx)
    yield compare("`add`, nothing cached", "`npx -y`, nothing cached", ours, theirs, 2)


def build(bench: Bench) -> Iterator[Row]:
    rival = bench.folder / "npm-ci"
    if not rival.exists():
        shutil.copytree(bench.root_of("files"), rival, symlinks=True, ignore=shutil.ignore_patterns("app"))
        # With no addresses in its lockfile, `npm ci` would have to ask the registry.
        flags = ["--ignore-scripts", "--omit-lockfile-registry-resolved=false"]
        bench.run("npm", "install", *flags, "--prefix", rival / "cask/app", FILESYSTEM)

    def with_sealcask() -> None:
        bench.run(bench.binary, "build", "--offline", "-o", "again.cask", cwd=bench.folder / "files")

    def with_npm() -> None:
        bench.run("npm", "ci", "--offline", "--ignore-scripts", "--no-audit", cwd=rival / "cask/app")
        bench.run("tar", "-czf", "npm-ci.tar.gz", rival.name)

    ours, theirs = in_turn(bench.slow_rounds, partial(seconds_for, with_sealcask), partial(seconds_for, with_npm))
    yield compare("`build`, downloads cached", "`npm ci`, `tar` and `gzip`", ours, theirs, 0.35)
