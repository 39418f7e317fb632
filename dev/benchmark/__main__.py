"""The command line: prepare with the network, then measure behind the fence."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import (
    builds,
    fence,
    footprint,
    idling,
    launching,
    own_code,
    refusing,
    relaying,
    scaling,
    scanning,
    sealing,
    serving,
    walking,
)
from .bench import Bench
from .timing import Row

Group = Callable[[Bench], Iterator[Row]]

# These run servers outside the jail, so they run behind the fence.
FENCED: dict[str, Group] = {
    "launch": launching.node_launches,
    "python": launching.python_launches,
    "call": launching.guarded_calls,
    "walk": walking.walk,
    "gateway": launching.gateway,
    "serve": serving.serve,
    "relay": relaying.relay,
    "broker": relaying.broker,
    "memory": footprint.memory,
    "idle": idling.idle,
    "add": sealing.add,
    "update": own_code.update,
    "browser": own_code.browser,
}
OPEN: dict[str, Group] = {
    "disk": footprint.disk,
    "build": sealing.build,
    "scale": scaling.tenfold,
    "scan": scanning.scan,
    "limits": refusing.refusals,
}
NAMES = [*FENCED, *OPEN]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(NAMES)}; default: all")
    parser.add_argument("--sealcask", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--rounds", type=int, default=15, help="for launches; slow work gets a fifth as many")
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse what an earlier run sealed there")
    parser.add_argument("--against", type=Path, help="only compare it with this other build of sealcask")
    parser.add_argument("--fenced", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(NAMES):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    return arguments


def measure(bench: Bench, groups: dict[str, Group], wanted: list[str]) -> None:
    for name in (name for name in groups if name in wanted):
        for row in groups[name](bench):
            print(row.as_markdown(), flush=True)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{len(os.sched_getaffinity(0))} cores, {model}, Linux {platform.release().split('-')[0]}"


def main() -> None:
    arguments = parse_arguments()
    wanted = arguments.groups or NAMES
    if arguments.fenced:
        bench = Bench(arguments.sealcask, arguments.keep, arguments.rounds)
        fence.open_gate(bench.folder)
        measure(bench, FENCED, wanted)
        return
    with tempfile.TemporaryDirectory(prefix="sealcask-benchmark-") as scratch:
        bench = Bench(arguments.sealcask.resolve(), (arguments.keep or Path(scratch)).resolve(), arguments.rounds)
        scanning.write_database(bench.folder / "advisories", 0)
        bench.prepare(with_gateway="gateway" in wanted and not arguments.against)
        relaying.prepare(bench)
        own_code.prepare(bench, wanted)
        print(f"{describe_machine()}\n\n{Row.HEADER}", flush=True)
        if arguments.against:
            measure(bench, {"builds": partial(builds.against, arguments.against.resolve())}, ["builds"])
            return
        again = [sys.executable, "-m", "benchmark", "--fenced", f"--sealcask={bench.binary}"]
        fence.run_behind(bench, [*again, f"--keep={bench.folder}", f"--rounds={bench.rounds}", *wanted])
        measure(bench, OPEN, wanted)


try:
    main()
except subprocess.CalledProcessError as failure:
    sys.exit(f"error: {failure}\n{failure.stderr or ''}")
