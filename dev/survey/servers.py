"""The list of servers, and the folders of a survey."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
CATALOG_VARIABLE = "SEALCASK_CATALOG"
Json = dict[str, Any]


@dataclass(frozen=True)
class Work:
    """Every run of one server sees the same paths, so that its answers can be compared as they are."""

    folder: Path
    server: "Server"
    catalog: str = "on"

    @property
    def stage(self) -> Path:
        return self.folder / "stage" / self.server.name

    @property
    def home(self) -> Path:
        return self.stage / "home"

    @property
    def project(self) -> Path:
        return self.home / "project"

    @property
    def sealcask_home(self) -> Path:
        """Nothing that was made with the catalog is in reach of the pass without it."""
        return self.folder / ("sealcask" if self.catalog == "on" else "sealcask-catalog-off")

    @property
    def sealcask_variables(self) -> dict[str, str]:
        switch = {} if self.catalog == "on" else {CATALOG_VARIABLE: self.catalog}
        return {
            "SEALCASK_HOME": str(self.sealcask_home),
            "SEALCASK_ADVISORIES": str(self.folder / "advisories"),
        } | switch

    @property
    def authority(self) -> Path:
        return self.stage / "certificates/authority.pem"

    @property
    def install(self) -> Path:
        return self.folder / "installs" / "".join([self.server.package, *self.server.cut_off]).replace("/", "+")

    @property
    def programs(self) -> Path:
        return self.folder / "programs" / self.server.name

    @property
    def result(self) -> Path:
        return self.folder / "results" / f"{self.server.name}.json"

    def shorten(self, text: str) -> str:
        for path, short in ((self.home, "~"), (self.sealcask_home, "$SEALCASK_HOME"), (self.folder, "…")):
            text = text.replace(str(path), short)
        return text

    def expand(self, value: Any) -> Any:
        text = json.dumps(value).replace("{project}", str(self.project)).replace("{home}", str(self.home))
        return json.loads(text.replace("{authority}", str(self.authority)))


@dataclass(frozen=True)
class Server:
    """One table of servers.toml, whose first lines explain the keys."""

    name: str
    package: str
    entry: str
    env: dict[str, str] = field(default_factory=dict)
    program: str = ""
    files: dict[str, str] = field(default_factory=dict)
    calls: list[tuple[str, Json]] = field(default_factory=list)
    expect: str = "stand-in"
    replies: dict[str, str] = field(default_factory=dict)
    volatile: list[str] = field(default_factory=list)
    volatile_files: list[str] = field(default_factory=list, repr=False)
    programs: list[str] = field(default_factory=list, repr=False)
    remark: str = ""

    @property
    def is_python(self) -> bool:
        return "==" in self.package

    @property
    def package_name(self) -> str:
        return self.package.rpartition("==" if self.is_python else "@")[0]

    @property
    def command_line(self) -> list[str]:
        return self.entry.replace("{package}", self.package).split()

    @property
    def cut_off(self) -> list[str]:
        return [word for word in self.entry.split() if word.startswith("--exclude-newer=")]

    @property
    def own_arguments(self) -> list[str]:
        """What follows the launcher's words."""
        words = self.entry.split()
        return words[words.index(self.program or "{package}") + 1 :]

    @property
    def is_in_catalog(self) -> bool:
        name = self.package_name
        source = f"pypi:{name.replace('.', '-')}" if self.is_python else f"npm:{name}"
        entries = (REPOSITORY / "manifests/catalog").glob("*.toml")
        return any(tomllib.loads(entry.read_text())["source"] == source for entry in entries)


def read_list() -> list[Server]:
    tables = tomllib.loads(Path(__file__).with_name("servers.toml").read_text())
    return [Server(name, **table) for name, table in tables.items()]
