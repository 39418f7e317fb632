"""The work folder: the sealed servers, and the same servers as each rival needs them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FILESYSTEM = "@modelcontextprotocol/server-filesystem@2026.8.31"
EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
TIME = "mcp-server-time==2026.10.19"
SRT = "@anthropic-ai/sandbox-runtime@0.0.78"
GATEWAY_NAMES = [f"files{number}" for number in range(20)]


@dataclass(frozen=True)
class Bench:
    binary: Path
    folder: Path
    rounds: int

    @property
    def slow_rounds(self) -> int:
        return max(self.rounds // 5, 1)

    @property
    def notes(self) -> Path:
        return self.folder / "notes"

    def env(self, **more: str) -> dict[str, str]:
        own = {
            "SEALCASK_HOME": str(self.folder / "home"),
            "SEALCASK_CACHE": str(self.folder / "cache"),
            "SEALCASK_ADVISORIES": str(self.folder / "advisories"),
            "SEALCASK_PASSWORD": "benchmark",
            "npm_config_cache": str(self.folder / "npm-cache"),
            "UV_CACHE_DIR": str(self.folder / "uv-cache"),
            "UV_PYTHON": sys.executable,
        }
        return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | own | more

    def run(self, *command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
        words = [str(word) for word in command]
        return subprocess.run(
            words, cwd=cwd or self.folder, env=env or self.env(), input="", capture_output=True, text=True, check=True
        ).stdout

    def prepare(self, with_gateway: bool) -> None:
        if missing := [program for program in ["bwrap", "socat", "rg"] if not shutil.which(program)]:
            sys.exit(f"error: srt needs {', '.join(missing)}; install bubblewrap, socat and ripgrep")
        self.notes.mkdir(parents=True, exist_ok=True)
        (self.notes / "a.txt").write_text("hello")
        if not (self.folder / "key.pub").exists():
            self.run(self.binary, "keygen", "key")
            self.run(self.binary, "trust", "add", "key.pub")
            self.run("npm", "install", "--ignore-scripts", "--prefix", "srt", SRT)
        sources = {"files": f"npm:{FILESYSTEM}", "everything": f"npm:{EVERYTHING}", "time": f"pypi:{TIME}"}
        for name, source in (sources | dict.fromkeys(GATEWAY_NAMES if with_gateway else [], sources["files"])).items():
            if not (self.folder / name / "bundle.cask").exists():
                (self.folder / name).mkdir(exist_ok=True)
                self.run(self.binary, "init", source, "--name", name, cwd=self.folder / name)
                self.seal(self.folder / name)

    def seal(self, project: Path) -> None:
        print(f"sealing {project.name}", file=sys.stderr)
        self.run(self.binary, "lock", cwd=project)
        self.run(self.binary, "build", "-o", "bundle.cask", cwd=project)
        self.run(self.binary, "sign", "bundle.cask", "--key", self.folder / "key.key", cwd=project)
        self.run(self.binary, "install", "bundle.cask", cwd=project)

    def root_of(self, name: str) -> Path:
        """The bundle's files, unpacked with no check and no jail."""
        root = self.folder / name / "root"
        if not root.exists():
            root.mkdir()
            with tarfile.open(self.folder / name / "bundle.cask") as cask:
                for member in cask:
                    blob = cask.extractfile(member)
                    if blob and (layer := blob.read()).startswith(b"\x1f\x8b"):
                        subprocess.run(["tar", "-xzC", root], input=layer, check=True)
            for link in [path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
                target = f"{root}{link.readlink()}"
                link.unlink()
                link.symlink_to(target)
            for settings in root.glob("cask/app/pyvenv.cfg"):
                settings.write_text(settings.read_text().replace("/cask/", f"{root}/cask/"))
        return root

    def manifest_of(self, name: str) -> Any:
        return json.loads((self.root_of(name) / "cask/manifest.json").read_bytes())

    def bare(self, name: str) -> list[str]:
        """The command that runs the bundle's own runtime, libraries and files."""
        root = self.root_of(name)
        loader, libc = (
            next(path for path in root.rglob(pattern) if not path.is_symlink())
            for pattern in ["ld-linux-*", "libc.so.6"]
        )
        entry_point = [word.replace("/cask/", f"{root}/cask/") for word in self.manifest_of(name)["entry_point"]]
        return [str(loader), "--library-path", str(libc.parent), *entry_point]

    def registry_hosts(self) -> set[str]:
        """The hosts that this machine's npm, uv and conda settings lead to."""
        (self.folder / "requirements.in").write_text(TIME)
        addresses = self.run("npm", "config", "get", "registry")
        for form in [["--emit-index-url"], ["--format", "pylock.toml"]]:
            addresses += self.run("uv", "pip", "compile", "--no-deps", "requirements.in", *form)
        addresses += "".join(path.read_text() for path in (Path(sys.prefix) / "conda-meta").glob("python-3*.json"))
        return set(re.findall(r"https://(?:[^/@\s]*@)?([\w.-]+)", addresses))
