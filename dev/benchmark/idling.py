"""What the supervisor costs while nothing happens."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from .bench import Bench
from .launching import CONVERT
from .session import Call, started
from .timing import Row

MEMBERS = 50
HOME_FILES = 100_000
SETTLE_SECONDS = 10
SECONDS = 30


def ticks_of(pid: int) -> int:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return int(user) + int(system)


def idle_row(work: str, pid: int) -> Row:
    time.sleep(SETTLE_SECONDS)
    before = ticks_of(pid)
    time.sleep(SECONDS)
    ticks = ticks_of(pid) - before
    percent = 100 * ticks / os.sysconf("SC_CLK_TCK") / SECONDS
    return Row(work, "one core", f"{ticks} ticks in {SECONDS} s", percent, 1, "%")


def idle(bench: Bench) -> Iterator[Row]:
    names = [f"time{number}" for number in range(MEMBERS)]
    config = bench.folder / "idle.toml"
    members = "".join(f"[servers.{name}]\nbundle = 'time'\ninstance = '{name}'\n" for name in names)
    config.write_text(f"routes = ['*::*::*']\n{members}")
    with started([str(bench.binary), "gateway", str(config)], bench.env()) as session:
        for name in names:
            session.call(Call(f"{name}__{CONVERT.tool}", CONVERT.arguments, CONVERT.expected))
        yield idle_row(f"An idle gateway with {MEMBERS} running servers", session.pid)

    command = [str(bench.binary), "run", "time", "--instance", "crowded"]
    bench.run(*command)
    home = bench.folder / "home/state/time/crowded/home"
    for number in range(HOME_FILES):
        (home / str(number // 500)).mkdir(exist_ok=True)
        (home / str(number // 500) / str(number)).touch()
    with started(command, bench.env()) as session:
        session.call(CONVERT)
        yield idle_row(f"An idle server with {HOME_FILES:,} files in its home", session.pid)
