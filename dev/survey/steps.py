"""The steps that run a package's code. Each has new user, mount, PID and network namespaces, with only loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from . import client, postgres, registries, stage, stand_in
from .servers import CATALOG_VARIABLE, Json, Server, Work

ADOPT_SECONDS = 600
CA_VARIABLES = ("AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
SYSTEM = (
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    *(f"/etc/{it}" for it in ["alternatives", "fonts", "hosts", "passwd", "resolv.conf"]),
)
# Debian's headless Chromium stands for the user's Chrome. As root it has no sandbox.
BROWSER, CHROME = "/usr/lib/chromium/chromium-headless-shell", "/opt/google/chrome/chrome"
BROWSER_VARIABLES = {"PUPPETEER_EXECUTABLE_PATH": CHROME, "PLAYWRIGHT_MCP_HEADLESS": "true"}
PATH = f"{sys.prefix}/bin:/usr/bin:/bin"


def run_offline(step: str, work: Work, *arguments: object) -> Json:
    namespaces = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    order = json.dumps([step, str(work.folder), asdict(work.server), work.catalog, arguments])
    command = [*namespaces, sys.executable, "-B", "-m", __name__]
    return dict(json.loads(subprocess.run(command, input=order, stdout=subprocess.PIPE, text=True, check=True).stdout))


def set_up_network(work: Work) -> None:
    ip = shutil.which("ip", path=f"{PATH}:/usr/sbin:/sbin") or "ip"
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    subprocess.run([ip, "address", "add", f"{stand_in.ADDRESS}/32", "dev", "lo"], check=True)
    work.stage.mkdir(parents=True, exist_ok=True)
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\n", "hosts": "127.0.0.1 localhost\n"}.items():
        (work.stage / name).write_text(text)
        subprocess.run(["mount", "--bind", work.stage / name, f"/etc/{name}"], check=True)


def installed_program(work: Work) -> Path:
    """What npx or uvx would start."""
    folder, name = work.install, work.server.package_name
    if work.server.is_python:
        return folder / "bin" / (work.server.program or name)
    programs = json.loads((folder / "node_modules" / name / "package.json").read_text())["bin"]
    short = work.server.program or name.rpartition("/")[2]
    is_named_so = isinstance(programs, str) or short in programs
    return folder / "node_modules/.bin" / (short if is_named_so else next(iter(programs)))


def observe(work: Work, command: list[str], env: dict[str, str]) -> Json:
    env = {
        "PATH": f"{work.home}/.local/bin:{work.programs}/bin:{PATH}",
        "HOME": str(work.home),
        "LANG": "C.UTF-8",
    } | env
    seen = client.converse(command, env, work.project, work.expand(work.server.calls))
    return seen | {"files": stage.users_files(work)}


def bare(work: Work) -> Json:
    """It can write to the scratch home and to a throwaway copy of its install, and sees little else."""
    stage.reset(work)
    install, home = str(work.install), str(work.home)
    jail = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--share-net", "--cap-drop", "ALL"]
    jail += ["--die-with-parent", "--new-session"]
    jail += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in (*SYSTEM, sys.prefix, str(work.authority), str(work.programs)):
        jail += ["--ro-bind-try", path, path]
    jail += ["--overlay-src", install, "--tmp-overlay", install, "--bind", home, home]
    (chrome := work.stage / "chrome").write_text(f'#!/bin/sh\nexec {BROWSER} --no-sandbox "$@"\n')
    chrome.chmod(0o755)
    jail += ["--ro-bind", str(chrome), CHROME]
    command = [*jail, str(installed_program(work)), *work.expand(work.server.own_arguments)]
    return observe(
        work,
        command,
        dict.fromkeys(CA_VARIABLES, str(work.authority)) | BROWSER_VARIABLES | work.expand(work.server.env),
    )


def adopt(work: Work, sealcask: str, at_terminal: bool) -> Json:
    """The one step with a way out, which leads to the registries alone. At a terminal, each answer is yes."""
    stage.reset(work)
    stage.forget(work)
    launcher, *args = work.expand(work.server.command_line)
    entry = {"command": launcher, "args": args, "env": work.expand(work.server.env)}
    config = work.home / ".cursor/mcp.json"
    config.parent.mkdir()
    config.write_text(json.dumps({"mcpServers": {work.server.name: entry}}))
    env = {"NPM_CONFIG_USERCONFIG": str(Path.home() / ".npmrc"), **os.environ}
    env.pop(CATALOG_VARIABLE, None)
    env |= {"HOME": str(work.home)} | work.sealcask_variables | registries.open_gate(work.folder, stand_in.ADDRESS)
    words = ["timeout", "--foreground", str(ADOPT_SECONDS), sealcask, "adopt", "--json", str(config)]
    words.append(f"--grant={work.server.name}=ca-file:{work.authority}" if at_terminal else "--yes")
    line = f"{shlex.join(words)} > {shlex.quote(str(report := work.stage / 'adopted.json'))}"
    command = ["script", "-qec", line, "/dev/null"] if at_terminal else ["sh", "-c", line]
    done = subprocess.run(
        command, cwd=work.project, env=env, input="y\n" * 30, capture_output=True, text=True, check=False
    )
    rows = json.loads(report.read_text() or "{}").get("entries", [{"status": "", "detail": f"exit {done.returncode}"}])
    entry = json.loads(config.read_text())["mcpServers"][work.server.name]
    detail = work.shorten(rows[0]["detail"])
    return {
        "status": rows[0]["status"],
        "detail": detail,
        "entry": entry,
        "stderr": (done.stdout + done.stderr)[-6000:],
        "at_terminal": at_terminal,
    }


def sealed(work: Work, entry: Json) -> Json:
    """The entry is as `adopt` wrote it, but for trust in the stand-in's certificates."""
    run, bundle, *rest = entry["args"]
    command = [entry["command"], run, bundle, "--ca-file", str(work.authority), *rest]
    return observe(work, command, work.sealcask_variables | entry["env"])


def main() -> None:
    step, folder, table, catalog, arguments = json.load(sys.stdin)
    if os.getpid() != 1:
        sys.exit("error: a step runs only in its own namespaces; use scripts/survey")
    work = Work(Path(folder), Server(**table), catalog)
    set_up_network(work)
    requests = stand_in.start(work.authority, work.server.replies)
    postgres.start()
    match step:
        case "bare":
            seen = bare(work)
        case "adopt":
            seen = adopt(work, *arguments)
        case _:
            seen = sealed(work, *arguments)
    json.dump(seen | {"requests": requests}, sys.stdout)


if __name__ == "__main__":
    main()
