"""What the rules on names cost a server in a large granted folder."""

from collections.abc import Iterator
from functools import partial

from .bench import Bench
from .session import Call, started
from .timing import Row, compare, in_turn, seconds_for

FILES = 20_000
FILES_PER_FOLDER = 50
FILES_READ = 2_000


def walk(bench: Bench) -> Iterator[Row]:
    tree = bench.folder / "tree"
    folders = [tree / str(number // 20) / str(number) for number in range(FILES // FILES_PER_FOLDER)]
    files = [folder / f"{number}.txt" for folder in folders for number in range(FILES_PER_FOLDER)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("hello")
    calls = {
        f"A search of {FILES:,} granted files by name": (
            Call("search_files", {"path": str(tree), "pattern": "**/399/49.txt"}, str(files[-1])),
            1.2,
        ),
        f"Reading {FILES_READ:,} small granted files": (
            Call("read_multiple_files", {"paths": [str(file) for file in files[:FILES_READ]]}, "hello"),
            None,
        ),
    }
    sealed = [str(bench.binary), "run", "files", "--write", str(tree), "--", str(tree)]
    with started(sealed, bench.env()) as jailed, started([*bench.bare("files"), str(tree)], bench.env()) as bare:
        for work, (call, target) in calls.items():
            timings = (partial(seconds_for, partial(session.call, call)) for session in [jailed, bare])
            ours, theirs = in_turn(bench.rounds, *timings)
            yield compare(work, "the same server, bare", ours, theirs, target)
