"""A browser's first page, and taking up an edit to a server of one's own."""

import json
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .bench import FILESYSTEM, Bench
from .session import Call, time_to_result
from .timing import Row, compare, in_turn, seconds_for

PLAYWRIGHT = "@playwright/mcp@0.0.86"
SERVER = """
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js'
const server = new McpServer({ name: 'own', version: '1' })
server.registerTool('word', {}, () => ({ content: [{ type: 'text', text: 'WORD' }] }))
await server.connect(new StdioServerTransport())
"""


def prepare(bench: Bench, wanted: list[str]) -> None:
    if "browser" in wanted and not (bench.folder / "playwright/bundle.cask").exists():
        (bench.folder / "playwright").mkdir(exist_ok=True)
        bench.run(bench.binary, "init", f"npm:{PLAYWRIGHT}", "--name", "playwright", cwd=bench.folder / "playwright")
        bench.seal(bench.folder / "playwright")
    project = bench.folder / "own"
    if "update" in wanted and not project.exists():
        project.mkdir()
        (project / "package.json").write_text(json.dumps({"name": "own", "version": "1.0.0", "type": "module"}))
        (project / "server.js").write_text(SERVER)
        bench.run("npm", "install", "--ignore-scripts", "@modelcontextprotocol/sdk@1", FILESYSTEM, cwd=project)
        entry = {"command": "node", "args": [str(project / "server.js")]}
        (bench.folder / "own.json").write_text(json.dumps({"mcpServers": {"own": entry}}))
        bench.run(bench.binary, "adopt", "--yes", "own.json")


def update(bench: Bench) -> Iterator[Row]:
    script = bench.folder / "own/server.js"
    packages = json.loads(bench.run(bench.binary, "inspect", "own", "--json"))["packages"]
    count = sum(package["purl"].startswith("pkg:npm/") for package in packages) - 1

    def edit_and_update() -> float:
        script.write_text(script.read_text() + "// edited\n")
        return seconds_for(partial(bench.run, bench.binary, "update", "own", "--yes"))

    bare = partial(time_to_result, [*bench.bare("files")[:4], str(script)], bench.env(), Call("word", {}, "WORD"))
    ours, theirs = in_turn(bench.slow_rounds, edit_and_update, bare)
    yield compare(f"`update` after one edit, {count} dependencies", "one bare start", ours, theirs, 5)


def browser(bench: Bench) -> Iterator[Row]:
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, format: str, *args: Any) -> None:
            pass

    (bench.notes / "a.html").write_text("<title>first page</title>")
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(bench.notes)))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    call = Call("browser_navigate", {"url": f"http://localhost:{site.server_port}/a.html"}, "first page")
    root, words = bench.root_of("playwright"), ["--isolated"]
    # The bundle's own browser, with its own libraries and fonts, on this machine's glibc.
    folder, fonts = root / "cask/runtime/browser", bench.folder / "fonts.conf"
    fonts.write_text((root / "etc/fonts/fonts.conf").read_text().replace("/cask/", f"{root}/cask/"))
    env = {name: value for name, value in bench.manifest_of("playwright")["env"].items() if "PLAYWRIGHT" in name}
    env |= {"PLAYWRIGHT_MCP_EXECUTABLE_PATH": str(folder / "chromium-headless-shell"), "FONTCONFIG_FILE": str(fonts)}
    bare_env = bench.env(
        PLAYWRIGHT_MCP_OUTPUT_DIR=str(bench.folder / "pages"), LD_LIBRARY_PATH=str(folder / "lib"), **env
    )
    sealed = [str(bench.binary), "run", "playwright", "--net", f"localhost:{site.server_port}", "--", *words]
    ours, theirs = in_turn(
        bench.rounds,
        partial(time_to_result, sealed, bench.env(), call),
        partial(time_to_result, [*bench.bare("playwright"), *words], bare_env, call),
    )
    yield compare("First page, Playwright", "the same server and browser, bare", ours, theirs, 1.3)
