"""Launches, calls and the memory that they hold."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .bench import FILESYSTEM, GATEWAY_NAMES, TIME, Bench
from .session import Call, Session, started, status_mebibytes, time_to_result
from .timing import Row, compare, in_turn, seconds_for

CONVERT = Call("convert_time", {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}, "21:00")
ECHO = Call("echo", {"message": "hi"}, "Echo: hi")
MIB = 1 << 20


def read_note(bench: Bench) -> Call:
    return Call("read_text_file", {"path": str(bench.notes / "a.txt")}, "hello")


def sealed_files(bench: Bench) -> list[str]:
    return [str(bench.binary), "run", "files", "--read", str(bench.notes), "--", str(bench.notes)]


def node_launches(bench: Bench) -> Iterator[Row]:
    settings = bench.folder / "srt.json"
    network: dict[str, list[str]] = {"allowedDomains": [], "deniedDomains": []}
    settings.write_text(
        json.dumps({"network": network, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}})
    )
    bare = [*bench.bare("files"), str(bench.notes)]
    srt = [str(bench.folder / "srt/node_modules/.bin/srt"), "--settings", str(settings), "--", *bare]
    commands = [sealed_files(bench), ["npx", "-y", FILESYSTEM, str(bench.notes)], srt, bare]
    launches = (partial(time_to_result, command, bench.env(), read_note(bench)) for command in commands)
    ours, under_npx, under_srt, alone = in_turn(bench.rounds, *launches)
    yield compare("Launch, server-filesystem", "warm `npx -y`", ours, under_npx, 0.5)
    yield compare("Launch, server-filesystem", "the same server under `srt`", ours, under_srt, 0.6)
    yield compare("Launch, server-filesystem", "the same node and files, bare", ours, alone, 1.3)


def python_launches(bench: Bench) -> Iterator[Row]:
    commands = [[str(bench.binary), "run", "time"], ["uvx", TIME]]
    ours, theirs = in_turn(
        bench.rounds, *(partial(time_to_result, command, bench.env(), CONVERT) for command in commands)
    )
    yield compare("Launch, mcp-server-time", "warm `uvx`, with bytecode", ours, theirs, 0.75)


def guarded_calls(bench: Bench) -> Iterator[Row]:
    def typical_call(session: Session) -> float:
        return statistics.median(seconds_for(partial(session.call, ECHO)) for _ in range(200))

    with (
        started([str(bench.binary), "run", "everything"], bench.env()) as guarded,
        started(["sh", "-c", 'cat | "$@" | cat', "sh", *bench.bare("everything")], bench.env()) as relayed,
        started(bench.bare("everything"), bench.env()) as direct,
    ):
        ours, least, theirs = in_turn(bench.rounds, *(partial(typical_call, it) for it in [guarded, relayed, direct]))
    yield compare("An `echo` call through the guard", "the same call, direct", ours, theirs, 1.3)
    yield compare("An `echo` call through `cat` each way", "the same call, direct", least, theirs, None)


def gateway(bench: Bench) -> Iterator[Row]:
    def time_to_list(command: list[str], tools: int) -> float:
        start = time.perf_counter()
        with started(command, bench.env()) as session:
            if (listed := len(session.request("tools/list")["tools"])) != tools:
                raise ValueError(f"{command} listed {listed} tools, not {tools}")
            return time.perf_counter() - start

    notes = json.dumps([str(bench.notes)])
    config = bench.folder / "gateway.toml"
    config.write_text("".join(f"[servers.{name}]\nread = {notes}\nargs = {notes}\n" for name in GATEWAY_NAMES))
    ours, theirs = in_turn(
        bench.rounds,
        partial(time_to_list, [str(bench.binary), "gateway", str(config)], 14 * len(GATEWAY_NAMES)),
        partial(time_to_list, [*bench.bare("files"), str(bench.notes)], 14),
    )
    yield compare("Gateway with 20 servers, to the tool list", "one bare server's start", ours, theirs, 0.25)


def memory(bench: Bench) -> Iterator[Row]:
    with started(sealed_files(bench), bench.env()) as session:
        session.call(read_note(bench))
        resident = status_mebibytes(session.pid, "VmRSS")
        yield Row("The supervisor's memory when idle", "", "resident", resident, 20, " MiB")
        yield Row("The private root, server-filesystem", "", "tmpfs in use", root_in_use(session.pid), 130, " MiB")
    with started([str(bench.binary), "run", "time"], bench.env()) as session:
        yield Row("The private root, mcp-server-time", "", "tmpfs in use", root_in_use(session.pid), 120, " MiB")


def root_in_use(pid: int) -> float:
    """Of the server, which is the supervisor's last descendant."""
    while children := " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split():
        pid = int(children[-1])
    usage = os.statvfs(f"/proc/{pid}/root")
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize / MIB
