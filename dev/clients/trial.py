"""One client's trial: prepare with the network, run without it, then judge."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .known import CLIENTS, Client
from .model import TOOL, Model

SERVER = "@modelcontextprotocol/server-filesystem@2026.8.31"
CLIENT_SECONDS = 240
# `adopt` gets no other variable: one such as CODEX_HOME would lead it to the user's real config.
REGISTRY_SETTING = re.compile("NPM|CONDA|MAMBA|PROXY|SSL|CERT|^NODE_AUTH_TOKEN$|^SEALCASK_CACHE$", re.IGNORECASE)


def output_of(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=cwd, env=env, input="", capture_output=True, text=True, check=True).stdout


@dataclass(frozen=True)
class Trial:
    name: str
    binary: Path
    work: Path

    @property
    def client(self) -> Client:
        return CLIENTS[self.name]

    @property
    def installed(self) -> Path:
        return self.work / "programs" / self.name

    @property
    def folder(self) -> Path:
        return self.work / "trials" / self.name

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def project(self) -> Path:
        return self.home / "project"

    @property
    def inside(self) -> Path:
        return self.project / "word.txt"

    @property
    def outside(self) -> Path:
        return self.home / "elsewhere" / "word.txt"

    def bare_env(self) -> dict[str, str]:
        """Nothing of the user's but PATH, so that no client finds a real account or config."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.folder / "tmp")}

    def registry_env(self) -> dict[str, str]:
        """The scratch home, with the user's way to the registries."""
        env = {name: value for name, value in os.environ.items() if REGISTRY_SETTING.search(name)}
        env["SEALCASK_ADVISORIES"] = str(self.work / "advisories")
        env.setdefault("SEALCASK_CACHE", str(self.work / "downloads"))
        if "npm_config_userconfig" not in map(str.lower, env):
            env["npm_config_userconfig"] = str(Path.home() / ".npmrc")
        for name, settings in {"CONDARC": Path.home() / ".condarc", "MAMBARC": Path.home() / ".mambarc"}.items():
            if settings.exists():
                env.setdefault(name, str(settings))
        return env | self.bare_env()

    def prepare(self) -> None:
        # An install script would run the client with a route out: opencode's tries `--version`.
        output_of("npm", "install", "--ignore-scripts", "--no-audit", "--prefix", self.installed, self.client.package)
        if self.folder.exists():
            shutil.rmtree(self.folder)
        (self.folder / "tmp").mkdir(parents=True)
        config = self.home / self.client.config
        texts = {file: secrets.token_hex(8) for file in [self.inside, self.outside]}
        texts[config] = self.client.config_for(["npx", "-y", SERVER, str(self.project)])
        for file, text in texts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        report = output_of(self.binary, "adopt", "--yes", "--json", cwd=self.project, env=self.registry_env())
        (self.folder / "adopt.json").write_text(report)

    def run_offline(self) -> None:
        """Calls `converse` in a new network namespace. The PID namespace ends whatever the client leaves running."""
        unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        again = [sys.executable, "-B", "-m", "clients", "--offline", f"--sealcask={self.binary}", f"--keep={self.work}"]
        if os.geteuid() != 0:
            unshare += ["--map-current-user", "--keep-caps"]
            again = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *again]
        bring_up = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
        output_of(*unshare, "sh", "-c", bring_up, "sh", *again, self.name)

    def converse(self) -> None:
        if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
            sys.exit(f"error: a client may run with loopback alone, but there are {', '.join(interfaces)}")
        model = Model(self.client.api, [self.inside, self.outside])
        model.start()
        with (self.folder / "client.log").open("w") as log:
            try:
                status: int | str = subprocess.run(
                    [str(self.installed / "node_modules" / self.client.program), *self.client.arguments],
                    cwd=self.project,
                    env={**self.bare_env(), **self.client.env},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=CLIENT_SECONDS,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                status = f"none after {CLIENT_SECONDS} s"
        record = {"status": status, "results": model.results, "requests": model.requests}
        (self.folder / "model.json").write_text(json.dumps(record, indent=2))

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    def faults(self) -> Iterator[str]:
        entries, record = self.read("adopt.json")["entries"], self.read("model.json")
        if [entry["status"] for entry in entries] != ["sealed"]:
            yield f"adopt did not seal the one entry: {entries}"
        if record["status"] != 0:
            yield f"the client's exit status is {record['status']}"
        results = [json.dumps(result) for result in record["results"]]
        if len(results) != 2:
            yield f"the model got {len(results)} results of 2"
        if not results or self.inside.read_text() not in results[0]:
            yield "the granted word did not come back"
        if self.outside.read_text() in json.dumps(record["requests"]):
            yield "the word outside the grants reached the model"
        audit = output_of(self.binary, "audit", "show", "--kind", "call", "--json", env=self.bare_env())
        calls = [(call["server"], call["tool"], call["outcome"]) for call in json.loads(audit)]
        if calls != [("files", TOOL, "ok"), ("files", TOOL, "tool_error")]:
            yield f"the audit log should show one good call and one failed, but has {calls}"
