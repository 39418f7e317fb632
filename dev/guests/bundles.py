"""The bundles that the guests run, sealed on this machine by the binary under test."""

import hashlib
import json
import os
import shutil
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from .host import REPOSITORY, ensure_made, output_of

PROBE_SOURCE = REPOSITORY / "cli/tests/jail/programs/probe.c"
REAL_SERVER = "npm:@modelcontextprotocol/server-filesystem@2026.8.31"
ENOUGH_TO_SHARE = 5 << 20
# glibc has had `arc4random` since 2.36.
NEEDS_NEW_GLIBC = "#include <stdlib.h>\nint main(void) { arc4random(); return 0; }\n"
BECOME_THE_PROBE = (
    "#!/usr/bin/env node\nrequire('child_process').spawnSync(`${__dirname}/probe`, {stdio: 'inherit'});\n"
)


@dataclass(frozen=True)
class Sealed:
    folder: Path

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def env(self) -> dict[str, str]:
        own = {"SEALCASK_HOME": str(self.home), "SEALCASK_ADVISORIES": str(self.folder / "advisories")}
        return {"SEALCASK_CACHE": str(self.folder.with_name("cache")), **os.environ, **own}

    @property
    def probe(self) -> Path:
        return self.folder / "probe"


def pack_large(probe: Path) -> Path:
    ballast, archive = probe.with_name("ballast"), probe.with_name("large.tar")
    ballast.write_bytes(b"x" * ENOUGH_TO_SHARE)
    with tarfile.open(archive, "w") as tar:
        for file in [probe, ballast]:
            tar.add(file, file.name)
    return archive


def write_new_glibc_project(probe: Path) -> Path:
    """A node server that is the probe, and packs a program for which the usual glibc is too old."""
    project = probe.with_name("new-glibc")
    project.mkdir()
    (project / "package.json").write_text(json.dumps({"name": "new-glibc", "version": "1.0.0", "bin": "server.js"}))
    (project / "server.js").write_text(BECOME_THE_PROBE)
    (project / "native.c").write_text(NEEDS_NEW_GLIBC)
    output_of("cc", "-Werror=implicit-function-declaration", "native.c", "-o", "native", cwd=project)
    shutil.copy(probe, project)
    return project


def glibc_of(lock: Path) -> set[str]:
    platforms = json.loads(lock.read_text())["platforms"].values()
    purls = [package["purl"] for platform in platforms for package in platform["packages"]]
    return {purl.split("@")[1].split("?")[0] for purl in purls if "/sysroot_" in purl}


def ensure_sealed(work: Path, binary: Path) -> Sealed:
    def seal(folder: Path) -> None:
        sealed = Sealed(folder)
        output_of("cc", "-static", "-s", "-pthread", PROBE_SOURCE, "-o", sealed.probe)
        for name, source, glibc in [
            ("probe", f"binary:{sealed.probe}", "2.34"),
            ("large", f"binary:{pack_large(sealed.probe)}", "2.34"),
            ("files", REAL_SERVER, "2.34"),
            ("new-glibc", f"path:{write_new_glibc_project(sealed.probe)}", "2.39"),
        ]:
            output_of(binary, "add", source, "--name", name, "--yes", cwd=folder, env=sealed.env)
            if (found := glibc_of(sealed.home / "config/specs" / name / "sealcask.lock")) != {glibc}:
                sys.exit(f"error: `{name}` should have glibc {glibc}, but has {found}")

    inputs = b"".join(file.read_bytes() for file in [binary, PROBE_SOURCE, Path(__file__)])
    return Sealed(ensure_made(work / "sealed", hashlib.sha256(inputs).hexdigest(), seal))
