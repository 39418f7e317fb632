"""Compares each server of dev/survey/servers.toml, bare and as `sealcask adopt --yes` converts it.

A server is tried again only when its table or the binary has changed, or when it is named.
Its bare run is kept for as long as its table is the same and the sealed runs agree with it.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from . import registries, report
from .servers import REPOSITORY, Json, Server, Work, read_list
from .steps import BROWSER, run_offline
from .verdict import Outcome, outcomes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/survey", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="try only these, even if they have a result")
    parser.add_argument("--sealcask", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--work", type=Path, default=REPOSITORY / "target/survey", help="where results are kept")
    parser.add_argument("--report", action="store_true", help="try nothing, and write the tables of docs/servers.md")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many servers to try at once")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if unknown := set(arguments.names) - {server.name for server in read_list()}:
        parser.error(f"not in the list: {', '.join(sorted(unknown))}")
    if not arguments.report and not shutil.which("bwrap"):
        parser.error("the bare servers are confined with `bwrap`; install bubblewrap 0.11 or later")
    if not arguments.report and not Path(BROWSER).exists():
        parser.error("the bare servers need a browser; install Debian's chromium-headless-shell")
    return arguments


def subject(server: Server) -> str:
    """All that a record depends on, which is not how it is judged or explained."""
    return repr(replace(server, expect="", volatile=[], remark=""))


def kept_record(work: Work) -> Json:
    """Empty if there is none for the server's present table."""
    record: Json = json.loads(work.result.read_text()) if work.result.exists() else {}
    return record if record.get("subject") == subject(work.server) else {}


def adopt_and_run(work: Work, sealcask: Path) -> Json:
    adopted = run_offline("adopt", work, str(sealcask), False)
    if adopted["status"] != "sealed" and re.search("--grant|did not list", adopted["detail"]):
        adopted = run_offline("adopt", work, str(sealcask), True)
    is_sealed = adopted["status"] == "sealed"
    return {"adopted": adopted, "sealed": run_offline("sealed", work, adopted["entry"]) if is_sealed else None}


def survey(work: Work, sealcask: Path, build: str) -> str:
    """Writes the server's record, and returns its verdicts in a line or two."""
    started, server = time.monotonic(), work.server
    registries.install(work)
    kept_bare = kept_record(work).get("bare")
    record: Json = {"subject": subject(server), "build": build, "in_catalog": server.is_in_catalog}
    record["bare"] = kept_bare or run_offline("bare", work)
    settings = ["on", "off"] if record["in_catalog"] else ["on"]
    record |= {catalog: adopt_and_run(replace(work, catalog=catalog), sealcask) for catalog in settings}
    if kept_bare and {outcome for outcome, _ in outcomes(server, record).values()} - {
        Outcome.WORKS,
        Outcome.WORKS_AFTER_A_YES,
        Outcome.LEFT,
    }:
        # An answer may hold the day's date, so no server is blamed on the word of an old run.
        record["bare"] = run_offline("bare", work)
    draft = work.result.with_suffix(".draft")
    draft.write_text(json.dumps(record, indent=1))
    draft.replace(work.result)
    verdicts = outcomes(server, record)
    lines = [f"{server.name}, in {time.monotonic() - started:.0f} s: {': '.join(verdicts['on'])}"]
    if record["in_catalog"]:
        lines.append(f"{server.name}, catalog off: {': '.join(verdicts['off'])}")
    return "\n".join(lines)


def survey_all(folder: Path, sealcask: Path, names: list[str], jobs: int) -> None:
    (folder / "results").mkdir(parents=True, exist_ok=True)
    registries.serve_gate(folder)
    with sealcask.open("rb") as binary:
        build = hashlib.file_digest(binary, "sha256").hexdigest()

    def is_due(work: Work) -> bool:
        return work.server.name in names if names else kept_record(work).get("build") != build

    def attempt(work: Work) -> None:
        try:
            print(f"{survey(work, sealcask, build)}\n", end="", flush=True)
        except subprocess.CalledProcessError as error:
            print(f"{work.server.name}: not surveyed: {error}", file=sys.stderr)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(attempt, filter(is_due, (Work(folder, server) for server in read_list()))))


def main() -> int:
    arguments = parse_arguments()
    folder = arguments.work.resolve()
    if not arguments.report:
        survey_all(folder, arguments.sealcask.resolve(), arguments.names, arguments.jobs)
    servers = read_list()
    records = [(server, record) for server in servers if "on" in (record := kept_record(Work(folder, server)))]
    if arguments.report:
        report.write_page(records)
    print(f"{report.totals(records)}\n{len(servers) - len(records)} of the list have no result")
    found = {outcome for server, record in records for outcome, _ in outcomes(server, record).values()}
    return int(Outcome.SILENTLY_BROKEN in found)


if __name__ == "__main__":
    sys.exit(main())
