"""One session of the official Python client. Reads its plan as JSON from stdin and prints what it saw."""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


async def session(plan: dict[str, Any]) -> dict[str, Any]:
    questions: list[str] = []

    async def consent(_context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        questions.append(params.message)
        return types.ElicitResult(action="accept", content=plan["answer"])

    async def roots(_context: object) -> types.ListRootsResult:
        return types.ListRootsResult(roots=[types.Root(uri=uri) for uri in plan["roots"]])

    where = plan["server"]
    if "url" in where:
        http = create_mcp_http_client(headers={"authorization": f"Bearer {where['token']}"})
        server = streamable_http_client(where["url"], http_client=http)
    else:
        server = StdioServerParameters(**where, env=dict(os.environ))
    mode = "2026-07-28" if plan["stateless"] else "legacy"
    async with Client(
        server,
        mode=mode,
        elicitation_callback=consent if plan["answer"] else None,
        list_roots_callback=roots if plan["roots"] else None,
    ) as client:
        tools = [tool.model_dump(mode="json", by_alias=True) for tool in (await client.list_tools()).tools]
        results = []
        for name, arguments in plan["calls"]:
            try:
                result = await client.call_tool(name, arguments)
                results.append(result.model_dump(mode="json", by_alias=True, exclude_none=True))
            except MCPError as error:
                results.append({"error": str(error)})
        return {"revision": client.protocol_version, "tools": tools, "results": results, "questions": questions}


print(json.dumps(asyncio.run(session(json.load(sys.stdin)))))
