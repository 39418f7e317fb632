"""Bundles with ten times the files, the bytes or the tools of another. The runtime counts towards the first two."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from .bench import Bench
from .session import Call, time_to_result
from .timing import Row, compare, in_turn, seconds_for

SERVER = """
const fs = require("fs");
const count = fs.existsSync(`${__dirname}/data/tools`) ? Number(fs.readFileSync(`${__dirname}/data/tools`, "utf8")) : 1;
const tool = (_, n) => ({ name: n ? `hi${n}` : "hi", inputSchema: { type: "object", properties: { to: {} } } });
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  "tools/list": { tools: Array.from({ length: count }, tool) },
  "tools/call": { content: [{ type: "text", text: "hello" }] },
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const outcome = results[method] ? { result: results[method] } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
});
"""
SMALL_FILES = 5_000


def sealed(bench: Bench, name: str, fill: Callable[[Path], None]) -> str:
    project = bench.folder / name
    if not (project / "bundle.cask").exists():
        (project / "data").mkdir(parents=True)
        package = {"name": name, "version": "1.0.0", "bin": "server.js", "files": ["server.js", "data"]}
        (project / "package.json").write_text(json.dumps(package))
        (project / "server.js").write_text(f"#!/usr/bin/env node{SERVER}")
        (project / "sealcask.toml").write_text(f'name = "{name}"\nsource = "path:."\n')
        fill(project / "data")
        bench.seal(project)
    return name


def add_files(count: int, folder: Path) -> None:
    for number in range(count):
        (folder / str(number // 500)).mkdir(exist_ok=True)
        (folder / str(number // 500) / f"{number}.txt").write_text(f"{number}\n" * 200)


def add_tools(count: int, folder: Path) -> None:
    (folder / "tools").write_text(str(count))


def add_copies(times: int, of: list[Path], folder: Path) -> None:
    """One large file that compresses as the runtime does. Its first line keeps it from being read as a program."""
    with (folder / "large.bin").open("wb") as large:
        large.write(b"data\n")
        for path in of * times:
            large.write(path.read_bytes())


def tenfold(bench: Bench) -> Iterator[Row]:
    smallest = sealed(bench, "bytes1", lambda _: None)
    files = [path for path in sorted(bench.root_of(smallest).rglob("*")) if path.is_file() and not path.is_symlink()]
    pairs = {
        "files": (
            sealed(bench, "files-10", partial(add_files, 10 * SMALL_FILES - len(files))),
            sealed(bench, "files-1", partial(add_files, SMALL_FILES - len(files))),
        ),
        "bytes": (sealed(bench, "bytes10", partial(add_copies, 9, files)), smallest),
        "tools": (
            sealed(bench, "tools10", partial(add_tools, 10_000)),
            sealed(bench, "tools1", partial(add_tools, 1_000)),
        ),
    }

    def command_time(name: str, *words: str) -> float:
        return seconds_for(partial(bench.run, bench.binary, *words, cwd=bench.folder / name))

    steps: dict[str, Callable[[str], float]] = {
        "`build`": lambda name: command_time(name, "build", "--offline", "-o", "again.cask"),
        "`verify`": lambda name: command_time(name, "verify", "bundle.cask"),
        "Launch": lambda name: time_to_result([str(bench.binary), "run", name], bench.env(), Call("hi", {}, "hello")),
    }
    for what, pair in pairs.items():
        for step, time_of in steps.items():
            large, small = in_turn(bench.slow_rounds, *(partial(time_of, name) for name in pair))
            yield compare(f"{step}, ten times the {what}", "the smaller bundle", large, small, 12)
