"""Has each real client call a server that `adopt` converted, with no route out. Exits 1 unless all pass."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .known import CLIENTS
from .trial import Trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/clients", description=__doc__)
    parser.add_argument("clients", nargs="*", help=f"any of {', '.join(CLIENTS)}; default: all")
    parser.add_argument("--sealcask", type=Path, required=True, help="the binary to try")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the clients and their logs there")
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.clients) - set(CLIENTS):
        parser.error(f"no such client: {', '.join(sorted(unknown))}")
    return arguments


def passes(trial: Trial) -> bool:
    try:
        trial.prepare()
        trial.run_offline()
        faults = list(trial.faults())
    except subprocess.CalledProcessError as failure:
        print(f"FAIL {trial.client.package}\n  {failure}\n{failure.stdout}{failure.stderr}", flush=True)
        return False
    lines = [f"{'FAIL' if faults else 'pass'} {trial.client.package}", *faults]
    for label, result in zip(["inside", "outside"], trial.read("model.json")["results"], strict=False):
        lines.append(f"{label}: {json.dumps(result, ensure_ascii=False).replace(str(trial.home), '~')}")
    if faults:
        lines += ["the client's last lines:", *(trial.folder / "client.log").read_text().splitlines()[-20:]]
    print("\n  ".join(lines), flush=True)
    return not faults


def main() -> None:
    arguments = parse_arguments()
    if arguments.offline:
        Trial(arguments.clients[0], arguments.sealcask, arguments.keep).converse()
        return
    with tempfile.TemporaryDirectory(prefix="sealcask-clients-") as scratch:
        binary, work = arguments.sealcask.resolve(), (arguments.keep or Path(scratch)).resolve()
        verdicts = [passes(Trial(name, binary, work)) for name in arguments.clients or CLIENTS]
    sys.exit(0 if all(verdicts) else 1)


main()
