"""How soon, and in how much memory, input past each limit is refused. Each is as costly as we know how to make it."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .bench import Bench
from .forging import APP, MIB, PUBLIC_KEY, Forgery, compact, header
from .session import started, status_mebibytes
from .timing import Row

SECONDS, MEBIBYTES = 2, 256


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def add_entries(forgery: Forgery, entries: Iterable[object]) -> None:
    listed = b"".join(b"," + compact(entry) for entry in entries)
    forgery.edit_manifest(lambda manifest: manifest.removesuffix(b"]}") + listed + b"]}")


def add_files(forgery: Forgery, count: int, name_bytes: int, size: int) -> None:
    facts = {"type": "file", "mode": 0o644, "size": size, "sha256": f"sha256:{0:064}", "blake3": f"blake3:{0:064}"}
    add_entries(forgery, ({"path": f"/z{number:0{name_bytes}}"} | facts for number in range(count)))


def add_long_names(forgery: Forgery) -> None:
    add_entries(forgery, ({"path": f"/y{number:0220}", "type": "folder", "mode": 0o755} for number in range(499_000)))
    add_files(forgery, 1, 1, 9 << 30)


def add_extension(forgery: Forgery, value: bytes) -> None:
    forgery.edit_manifest(lambda manifest: b'{"extensions":{"a":' + value + b"}," + manifest[1:])


def add_signatures(forgery: Forgery) -> None:
    forgery.signatures = 65


def nested(filler_bytes: int) -> bytes:
    return b'["' + b"x" * filler_bytes + b'",' + b"[" * 128 + b"]" * 129


# What is wrong, words of the refusal, and how to make it so.
BUNDLES: list[tuple[str, str, Callable[[Forgery], None]]] = [
    ("500,001 files", "500000 files", partial(add_files, count=500_001, name_bytes=50, size=0)),
    ("9 GiB in 499,000 files", "8GiB", partial(add_files, count=499_000, name_bytes=50, size=19_400)),
    ("9 GiB after 120 MiB of names", "8GiB", add_long_names),
    ("a 129 MiB manifest", "128MiB", lambda forgery: add_extension(forgery, compact("x" * 129 * MIB))),
    ("60 million JSON values", "JSON values", lambda forgery: add_extension(forgery, b"[" + b"0," * 60 * MIB + b"0]")),
    ("deep JSON in a 127 MiB manifest", "128 deep", lambda forgery: add_extension(forgery, nested(127 * MIB))),
    ("65 signatures", "64 signatures", add_signatures),
    ("a 9 GiB bomb in a file", "8GiB", lambda forgery: forgery.append_zeros(APP, header("cask/app", 9 << 30), 9 << 10)),
    ("a 9 GiB bomb after a layer", "end", lambda forgery: forgery.append_zeros(APP, forgery.layer(APP), 9 << 10)),
]
MESSAGES: list[tuple[str, str, Callable[[], bytes]]] = [
    ("a 65 MiB message", "64MiB", lambda: compact("x" * 65 * MIB)),
    ("deep JSON in a 63 MiB message", "128 deep", lambda: nested(63 * MIB)),
]


def verify(bench: Bench, cask: Path, words: str) -> Cost:
    command = [sys.executable, "-B", "-m", "benchmark.peak", bench.binary, "verify", cask, "--key", PUBLIC_KEY]
    outcome = subprocess.run(list(map(str, command)), env=bench.env(), capture_output=True, text=True, check=True)
    code, seconds, mebibytes = json.loads(outcome.stdout)
    if code != 114 or words not in outcome.stderr:
        raise ValueError(f"expected 114 and `{words}`, and got {code}: {outcome.stderr}")
    return Cost(seconds, mebibytes)


def send(bench: Bench, value: bytes, words: str) -> Cost:
    with started([str(bench.binary), "run", "everything"], bench.env()) as session:
        start = time.perf_counter()
        reason = session.refusal_of(b'{"jsonrpc":"2.0","id":0,"method":"ping","params":{"a":' + value + b"}}")
        if words not in reason:
            raise ValueError(f"expected `{words}`, and got: {reason}")
        return Cost(time.perf_counter() - start, status_mebibytes(session.pid, "VmHWM"))


def worst(bench: Bench, what: str, refuse: Callable[[], Cost]) -> Iterator[Row]:
    costs = [refuse() for _ in range(bench.slow_rounds)]
    yield Row(f"Refusing {what}", "", "slowest", max(cost.seconds for cost in costs), SECONDS, " s")
    yield Row(f"Refusing {what}", "", "peak resident", max(cost.mebibytes for cost in costs), MEBIBYTES, " MiB")


def refusals(bench: Bench) -> Iterator[Row]:
    cask = bench.folder / "forged.cask"
    for what, words, spoil in BUNDLES:
        forgery = Forgery()
        spoil(forgery)
        forgery.write(cask)
        yield from worst(bench, what, partial(verify, bench, cask, words))
    for what, words, value in MESSAGES:
        yield from worst(bench, what, partial(send, bench, value(), words))
