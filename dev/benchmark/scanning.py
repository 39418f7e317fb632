"""A scan for advisories, against osv-scanner on the same bundle's bill of materials."""

import json
import subprocess
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from .bench import Bench
from .timing import Row, compare, in_turn, seconds_for

ADVISORIES = 200_000


def write_database(folder: Path, count: int) -> None:
    """Made-up advisories, of which one hits server-filesystem."""
    modified = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    for ecosystem, names in {"npm": ["zod", *(f"no-such-{n}" for n in range(count))], "PyPI": ["no-such"]}.items():
        (folder / ecosystem).mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / ecosystem / "all.zip", "w", zipfile.ZIP_DEFLATED) as database:
            for name in names:
                every = [{"type": "SEMVER", "events": [{"introduced": "0"}]}]
                affected = [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": every}]
                advisory = {"id": f"TEST-{name}", "modified": modified, "details": "x " * 300, "affected": affected}
                database.writestr(f"TEST-{name}.json", json.dumps(advisory))


def scan(bench: Bench) -> Iterator[Row]:
    tools = Path(__file__).parents[2] / "scripts/conda-tools"
    bench.run(tools, bench.folder / "osv", "osv-scanner=2.2.2")
    (bench.folder / "files.cdx.json").write_text(bench.run(bench.binary, "inspect", "files", "--sbom"))

    def finds(*command: object, **variables: str) -> None:
        words = [str(word) for word in command]
        done = subprocess.run(words, cwd=bench.folder, env=bench.env(**variables), capture_output=True, check=False)
        if b"TEST-zod" not in done.stdout:
            raise subprocess.CalledProcessError(done.returncode, words, stderr=done.stderr)

    def theirs() -> None:
        words = ["scan", "source", "--offline", "--no-resolve", "-f", "json", "-L", "files.cdx.json"]
        finds("unshare", "-rn", "osv/bin/osv-scanner", *words, OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY="scanned")

    def ours(is_new: bool) -> None:
        if is_new:
            (bench.folder / "scanned/osv-scanner/npm/all.zip").touch()
        finds(bench.binary, "scan", "files", "--only", "advisories", "--json", "--db", "scanned/osv-scanner")

    for count, is_new in [(ADVISORIES, True), (ADVISORIES, False), (100, True)]:
        if is_new:
            write_database(bench.folder / "scanned/osv-scanner", count)
        times = in_turn(bench.slow_rounds, partial(seconds_for, partial(ours, is_new)), partial(seconds_for, theirs))
        work = f"`scan`, {count:,} advisories, {'just fetched' if is_new else 'read before'}"
        yield compare(work, "osv-scanner on its SBOM", times[0], times[1], 1.2)
