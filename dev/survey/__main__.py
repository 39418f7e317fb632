"""Compares each server of dev/survey/servers.toml, bare and as `sealcask adopt --yes` converts it.

A server is tried again only when its table or the binary has changed, or when it is named.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from . import registries, report
from .servers import REPOSITORY, Json, Server, Work, read_list
from .steps import run_offline
from .verdict import Outcome, judge


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/survey", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="try only these, even if they have a result")
    parser.add_argument("--sealcask", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--work", type=Path, default=REPOSITORY / "target/survey", help="where results are kept")
    parser.add_argument("--report", action="store_true", help="try nothing, and write the tables of docs/servers.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {server.name for server in read_list()}:
        parser.error(f"not in the list: {', '.join(sorted(unknown))}")
    if not arguments.report and not shutil.which("bwrap"):
        parser.error("the bare servers are confined with `bwrap`; install bubblewrap 0.11 or later")
    return arguments


def subject(server: Server) -> str:
    """All that a record depends on, which is not how it is judged or explained."""
    return repr(replace(server, expect="", volatile=[], remark=""))


def kept_record(work: Work, server: Server) -> Json | None:
    path = work.result(server)
    record: Json = json.loads(path.read_text()) if path.exists() else {}
    return record if record.get("subject") == subject(server) else None


def survey(work: Work, server: Server, sealcask: Path, build: str) -> None:
    started = time.monotonic()
    registries.install(work, server)
    record: Json = {"subject": subject(server), "build": build, "in_catalog": server.is_in_catalog}
    record["bare"] = run_offline("bare", work, server)
    record["adopt"] = adopted = run_offline("adopt", work, server, str(sealcask))
    record["sealed"] = run_offline("sealed", work, server, adopted["entry"]) if adopted["status"] == "sealed" else None
    draft = work.result(server).with_suffix(".draft")
    draft.write_text(json.dumps(record, indent=1))
    draft.replace(work.result(server))
    outcome, why = judge(server, record)
    print(f"{server.name}: {outcome}, in {time.monotonic() - started:.0f} s: {why}", flush=True)


def survey_all(work: Work, sealcask: Path, names: list[str]) -> None:
    (work.folder / "results").mkdir(parents=True, exist_ok=True)
    registries.serve_gate(work)
    with sealcask.open("rb") as binary:
        build = hashlib.file_digest(binary, "sha256").hexdigest()
    for server in read_list():
        if server.name in names if names else (kept_record(work, server) or {}).get("build") != build:
            try:
                survey(work, server, sealcask, build)
            except subprocess.CalledProcessError as error:
                print(f"{server.name}: not surveyed: {error}", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    work = Work(arguments.work.resolve())
    if not arguments.report:
        survey_all(work, arguments.sealcask.resolve(), arguments.names)
    servers = read_list()
    records = [(server, record) for server in servers if (record := kept_record(work, server))]
    if arguments.report:
        report.write_page(records)
    print(f"{report.totals(records)}\n{len(servers) - len(records)} of the list have no result")
    return int(any(judge(server, record)[0] == Outcome.SILENTLY_BROKEN for server, record in records))


if __name__ == "__main__":
    sys.exit(main())
