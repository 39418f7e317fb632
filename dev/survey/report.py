"""The tables of docs/servers.md."""

from collections import Counter

from .servers import REPOSITORY, Json, Server
from .verdict import Outcome, judge

PAGE = REPOSITORY / "docs/servers.md"
START, END = "<!-- results -->", "<!-- end of results -->"


def row(*cells: object) -> str:
    return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"


def totals(records: list[tuple[Server, Json]]) -> str:
    counts = Counter((judge(server, record)[0], record["in_catalog"]) for server, record in records)
    lines = [row("Outcome", "Not in the catalog", "In the catalog", "All"), "|---|--:|--:|--:|"]
    for label, outcomes in [*((outcome, [outcome]) for outcome in Outcome), ("surveyed", list(Outcome))]:
        unknown, known = (sum(counts[outcome, group] for outcome in outcomes) for group in (False, True))
        lines.append(row(label, unknown, known, unknown + known))
    return "\n".join(lines)


def details(records: list[tuple[Server, Json]]) -> str:
    failing = [row("Package", "Catalog", "Outcome", "Why"), "|---|---|---|---|"]
    working = [row("Package", "Catalog", "Tools", "Questions", "Calls that matched"), "|---|---|--:|--:|---|"]
    for server, record in records:
        outcome, why = judge(server, record)
        first = (f"`{server.package}`", "yes" if record["in_catalog"] else "no")
        if outcome == Outcome.WORKS:
            working.append(row(*first, len(record["sealed"]["tools"]), len(record["sealed"]["questions"]), why))
        else:
            failing.append(row(*first, outcome, server.remark or why))
    return "\n".join(["### Servers that do not work", "", *failing, "", "### Servers that work", "", *working])


def write_page(records: list[tuple[Server, Json]]) -> None:
    before, rest = PAGE.read_text().split(START)
    PAGE.write_text(f"{before}{START}\n{totals(records)}\n\n{details(records)}\n{END}{rest.split(END)[1]}")
