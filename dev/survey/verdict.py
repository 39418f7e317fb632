"""What the three steps' records add up to."""

import json
import re
from enum import StrEnum

from .servers import Json, Server

NAMES_WHAT_IS_MISSING = re.compile(
    r"sealcask: .*(--(net|read|write|project) \S|the server tried to (start|open|write) |asks you to open )"
)


class Outcome(StrEnum):
    WORKS = "works"
    WORKS_AFTER_A_YES = "works after a yes"
    LEFT = "left"
    FAILS_LOUDLY = "fails loudly"
    SILENTLY_BROKEN = "silently broken"
    NOT_COMPARABLE = "not comparable"


def is_error(result: Json) -> bool:
    return bool(result.get("isError")) or "error" in result


def text_of(server: Server, value: object) -> str:
    text = json.dumps(value, sort_keys=True, ensure_ascii=False)
    for pattern in server.volatile:
        text = re.sub(pattern, "*", text)
    return text


def why_no_baseline(server: Server, bare: Json) -> str:
    if bare["failure"]:
        return f"bare, {bare['failure']}"
    if not bare["results"]:
        return "the list has no call for it"
    if any(tool not in bare["tools"] for tool, _ in server.calls):
        return "the bare server does not list the tool"
    if any(map(is_error, bare["results"])) or server.expect not in json.dumps(bare["results"][-1]):
        return "the bare server's call fails"
    return ""


def differing(server: Server, bare: Json, sealed: Json, part: str) -> str:
    one, other = ({name: text_of(server, it) for name, it in seen[part].items()} for seen in (bare, sealed))
    names = sorted(name for name in one | other if one.get(name) != other.get(name))
    return f"{part} differ: {', '.join(names[:5])}" if names else ""


def steady_files(server: Server, seen: Json) -> Json:
    """A volatile file must be there, whatever it holds."""
    volatile = tuple(server.volatile_files)
    return {"files": {name: "" if name.startswith(volatile) else digest for name, digest in seen["files"].items()}}


def difference(server: Server, bare: Json, sealed: Json) -> str:
    if sealed["failure"]:
        return str(sealed["failure"])
    for (tool, _), one, other in zip(server.calls, bare["results"], sealed["results"], strict=True):
        if text_of(server, one) != text_of(server, other):
            return f"`{tool}` " + ("fails" if is_error(other) else "answers otherwise")
    return differing(server, steady_files(server, bare), steady_files(server, sealed), "files")


def passes(record: Json) -> dict[str, Json]:
    """By the catalog's setting. For a server that the catalog does not know, the one pass stands for both."""
    return {"on": record["on"], "off": record["off" if record["in_catalog"] else "on"]}


def outcomes(server: Server, record: Json) -> dict[str, tuple[Outcome, str]]:
    return {catalog: judge(server, record["bare"], **steps) for catalog, steps in passes(record).items()}


def judge(server: Server, bare: Json, adopted: Json, sealed: Json | None) -> tuple[Outcome, str]:
    if sealed is None:
        return Outcome.LEFT, adopted["detail"]
    if bare["tools"] and sealed["tools"] is not None and (why := differing(server, bare, sealed, "tools")):
        return Outcome.SILENTLY_BROKEN, why
    if why := why_no_baseline(server, bare):
        return Outcome.NOT_COMPARABLE, why
    if why := difference(server, bare, sealed):
        is_loud = NAMES_WHAT_IS_MISSING.search(json.dumps(sealed["results"]))
        return Outcome.FAILS_LOUDLY if is_loud else Outcome.SILENTLY_BROKEN, why
    works = Outcome.WORKS_AFTER_A_YES if adopted.get("at_terminal") else Outcome.WORKS
    return works, ", ".join(f"`{tool}`" for tool, _ in server.calls)
