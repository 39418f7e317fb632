"""All that reaches a registry. No package's code runs here."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

from benchmark.fence import GATE, join, serve

from .servers import REPOSITORY, Work

KNOWN = "registries.json"


def output_of(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def install(work: Work) -> None:
    """With no install scripts, and no builds from source."""
    folder, server = work.install, work.server
    if server.programs:
        output_of(REPOSITORY / "scripts/conda-tools", work.programs, *server.programs)
    if (folder / ".installed").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    if server.is_python:
        output_of("uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder)
        wanted = [*server.cut_off, server.package]
        output_of("uv", "pip", "install", "--quiet", "--only-binary", ":all:", "--python", folder, *wanted)
    else:
        output_of("npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", folder, server.package)
    (folder / ".installed").touch()


def debian_mirrors() -> list[str]:
    """apt's archive and its security archive, over HTTPS, which is all that the gate lets through."""
    listed = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian").split()
    return [address.replace("http:", "https:") for address in sorted(set(listed), key=lambda it: "security" in it)]


def hosts() -> set[str]:
    """Those that this machine's npm, uv, conda and apt settings lead to."""
    addresses = output_of("npm", "config", "get", "registry") + " ".join(debian_mirrors())
    for form in (["--emit-index-url"], ["--format", "pylock.toml"]):
        addresses += output_of("uv", "pip", "compile", "--no-deps", "-", *form, stdin="mcp")
    addresses += "".join(path.read_text() for path in (Path(sys.prefix) / "conda-meta").glob("python-3*.json"))
    return set(re.findall(r"https://(?:[^/@\s]*@)?([\w.-]+)", addresses))


def serve_gate(folder: Path) -> None:
    """The outer end of the proxy through which `adopt` downloads."""
    allowed = hosts()
    (folder / KNOWN).write_text(json.dumps({"hosts": sorted(allowed), "debian": debian_mirrors()}))

    def tunnel(client: socket.socket) -> None:
        request = b""
        while not request.endswith(b"\r\n\r\n") and (more := client.recv(4096)):
            request += more
        target = re.match(r"CONNECT (\S+):443 ", request.decode(errors="replace"))
        if not target or target[1] not in allowed:
            client.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((target[1], 443)) as registry:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            join(client, registry)

    (folder / GATE).unlink(missing_ok=True)
    serve(socket.create_server(str(folder / GATE), family=socket.AF_UNIX), tunnel)


def open_gate(folder: Path, stand_in: str) -> dict[str, str]:
    """The inner end, which leads any other host to the stand-in. Gives the variables that lead to it."""
    known = json.loads((folder / KNOWN).read_text())

    def forward(client: socket.socket) -> None:
        target = re.match(r"CONNECT (\S+):(\d+) ", client.recv(4096, socket.MSG_PEEK).decode(errors="replace"))
        if target and target[1] not in known["hosts"]:
            client.recv(4096)
            far = socket.create_connection((stand_in, int(target[2])))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far = socket.socket(socket.AF_UNIX)
            far.connect(str(folder / GATE))
        with far:
            join(client, far)

    listener = socket.create_server(("127.0.0.1", 0))
    serve(listener, forward)
    proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return {"HTTPS_PROXY": proxy, "SEALCASK_DEBIAN_MIRROR": " ".join(known["debian"])}
