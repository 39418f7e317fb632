"""The tables of docs/servers.md."""

from collections import Counter

from .servers import REPOSITORY, Json, Server
from .verdict import Outcome, outcomes

PAGE = REPOSITORY / "docs/servers.md"
START, END = "<!-- results -->", "<!-- end of results -->"


def row(*cells: object) -> str:
    return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"


def totals(records: list[tuple[Server, Json]]) -> str:
    verdicts = [outcomes(server, record) for server, record in records]
    on, off = (Counter(verdict[catalog][0] for verdict in verdicts) for catalog in ("on", "off"))
    lines = [row("Outcome", "Catalog on", "Catalog off"), "|---|--:|--:|"]
    lines += [row(outcome, on[outcome], off[outcome]) for outcome in Outcome]
    known = sum(record["in_catalog"] for _, record in records)
    return "\n".join([*lines, row("surveyed", on.total(), off.total()), "", f"The catalog knows {known} of them."])


def details(records: list[tuple[Server, Json]]) -> str:
    """A server has two rows if the catalog changes its verdict."""
    failing = [row("Package", "Catalog", "Outcome", "Why"), "|---|---|---|---|"]
    working = [row("Package", "Catalog", "Tools", "Questions", "Calls that matched"), "|---|---|--:|--:|---|"]
    for server, record in records:
        verdicts = outcomes(server, record)
        labels = {"on": "on", "off": "off"}
        if verdicts["on"] == verdicts["off"]:
            labels = {"on": "on or off" if record["in_catalog"] else "no entry"}
        for catalog, label in labels.items():
            outcome, why = verdicts[catalog]
            first, sealed = (f"`{server.package}`", label), record[catalog]["sealed"]
            if outcome in (Outcome.WORKS, Outcome.WORKS_AFTER_A_YES):
                calls = why if outcome == Outcome.WORKS else f"{why}, after a yes to `adopt`"
                working.append(row(*first, len(sealed["tools"]), len(sealed["questions"]), calls))
            else:
                failing.append(row(*first, outcome, f"{why.rstrip('.')}. {server.remark}" if server.remark else why))
    return "\n".join(["### Servers that do not work", "", *failing, "", "### Servers that work", "", *working])


def write_page(records: list[tuple[Server, Json]]) -> None:
    before, rest = PAGE.read_text().split(START)
    PAGE.write_text(f"{before}{START}\n{totals(records)}\n\n{details(records)}\n{END}{rest.split(END)[1]}")
