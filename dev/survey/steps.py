"""The steps that run a package's code. Each has new user, mount, PID and network namespaces, with only loopback."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from benchmark.fence import open_gate

from . import client, stage, stand_in
from .servers import Json, Server, Work

ADOPT_SECONDS = 600
CA_VARIABLES = ("AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/hosts", "/etc/passwd", "/etc/resolv.conf")
PATH = f"{sys.prefix}/bin:/usr/bin:/bin"


def run_offline(step: str, work: Work, server: Server, *arguments: object) -> Json:
    namespaces = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    order = json.dumps([step, str(work.folder), asdict(server), arguments])
    command = [*namespaces, sys.executable, "-B", "-m", __name__]
    return dict(json.loads(subprocess.run(command, input=order, stdout=subprocess.PIPE, text=True, check=True).stdout))


def set_up_network(work: Work) -> None:
    ip = shutil.which("ip", path=f"{PATH}:/usr/sbin:/sbin") or "ip"
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    subprocess.run([ip, "address", "add", f"{stand_in.ADDRESS}/32", "dev", "lo"], check=True)
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\n", "hosts": "127.0.0.1 localhost\n"}.items():
        (work.folder / name).write_text(text)
        subprocess.run(["mount", "--bind", work.folder / name, f"/etc/{name}"], check=True)


def installed_program(work: Work, server: Server) -> Path:
    """What npx or uvx would start."""
    folder, name = work.install(server), server.package_name
    if server.is_python:
        return folder / "bin" / (server.program or name)
    programs = json.loads((folder / "node_modules" / name / "package.json").read_text())["bin"]
    short = server.program or name.rpartition("/")[2]
    is_named_so = isinstance(programs, str) or short in programs
    return folder / "node_modules/.bin" / (short if is_named_so else next(iter(programs)))


def observe(work: Work, server: Server, command: list[str], env: dict[str, str]) -> Json:
    env = {"PATH": f"{work.home}/.local/bin:{PATH}", "HOME": str(work.home), "LANG": "C.UTF-8"} | env
    seen = client.converse(command, env, work.project, work.expand(server.calls))
    return seen | {"files": stage.users_files(work)}


def bare(work: Work, server: Server) -> Json:
    """It can write to the scratch home and to a throwaway copy of its install, and sees little else."""
    stage.reset(work, server)
    install, home = str(work.install(server)), str(work.home)
    jail = ["bwrap", "--unshare-all", "--share-net", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    jail += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in (*SYSTEM, sys.prefix, str(work.authority)):
        jail += ["--ro-bind-try", path, path]
    jail += ["--overlay-src", install, "--tmp-overlay", install, "--bind", home, home]
    command = [*jail, str(installed_program(work, server)), *work.expand(server.own_arguments)]
    return observe(work, server, command, dict.fromkeys(CA_VARIABLES, str(work.authority)) | work.expand(server.env))


def adopt(work: Work, server: Server, sealcask: str) -> Json:
    """The one step with a way out, which leads to the registries alone."""
    stage.reset(work, server)
    shutil.rmtree(work.sealcask_home / "state" / server.name, ignore_errors=True)
    command, *args = work.expand(server.command_line)
    entry = {"command": command, "args": args, "env": work.expand(server.env)}
    config = work.home / ".cursor/mcp.json"
    config.parent.mkdir()
    config.write_text(json.dumps({"mcpServers": {server.name: entry}}))
    open_gate(work.folder)
    env = {"NPM_CONFIG_USERCONFIG": str(Path.home() / ".npmrc"), **os.environ}
    env |= {"HOME": str(work.home), "SEALCASK_HOME": str(work.sealcask_home)}
    words = ["timeout", str(ADOPT_SECONDS), sealcask, "adopt", "--yes", "--json", str(config)]
    done = subprocess.run(words, cwd=work.project, env=env, capture_output=True, text=True, check=False)
    rows = json.loads(done.stdout or "{}").get("entries", [{"status": "", "detail": f"exit {done.returncode}"}])
    entry = json.loads(config.read_text())["mcpServers"][server.name]
    return {"status": rows[0]["status"], "detail": rows[0]["detail"], "entry": entry, "stderr": done.stderr[-6000:]}


def sealed(work: Work, server: Server, entry: Json) -> Json:
    """The entry is as `adopt` wrote it, but for trust in the stand-in's certificates."""
    run, bundle, *rest = entry["args"]
    command = [entry["command"], run, bundle, "--ca-file", str(work.authority), *rest]
    return observe(work, server, command, {"SEALCASK_HOME": str(work.sealcask_home)} | entry["env"])


def main() -> None:
    step, folder, table, arguments = json.load(sys.stdin)
    if os.getpid() != 1:
        sys.exit("error: a step runs only in its own namespaces; use scripts/survey")
    work, server = Work(Path(folder)), Server(**table)
    set_up_network(work)
    requests = stand_in.start(work.authority, server.replies)
    match step:
        case "bare":
            seen = bare(work, server)
        case "adopt":
            seen = adopt(work, server, *arguments)
        case _:
            seen = sealed(work, server, *arguments)
    json.dump(seen | {"requests": requests}, sys.stdout)


if __name__ == "__main__":
    main()
