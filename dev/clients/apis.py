"""As much of each model API as a tool call needs: the tools on offer, the results so far, and a streamed reply."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    id: str
    tool: Json
    arguments: Json


class Api(Protocol):
    path: str

    def tools(self, request: Json) -> list[Json]:
        """Each has a `name`."""

    def results(self, request: Json) -> list[Any]:
        """What the client says that the calls so far returned, oldest first."""

    def events(self, call: Call | None) -> Iterator[Json]:
        """A reply that makes the call, or else ends the turn."""


class Messages:
    path = "/v1/messages"

    def tools(self, request: Json) -> list[Json]:
        return list(request.get("tools", []))

    def results(self, request: Json) -> list[Any]:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        return [block["content"] for content in contents for block in content if block["type"] == "tool_result"]

    def events(self, call: Call | None) -> Iterator[Json]:
        usage = {"input_tokens": 1, "output_tokens": 1}
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "done"}
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.tool["name"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        message = {"id": f"msg_{call.id if call else 'end'}", "type": "message", "role": "assistant", "content": []}
        yield {"type": "message_start", "message": message | {"model": "stand-in", "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class Responses:
    path = "/v1/responses"

    def tools(self, request: Json) -> list[Json]:
        spaces = [tool for tool in request.get("tools", []) if tool["type"] == "namespace"]
        return [tool | {"namespace": space["name"]} for space in spaces for tool in space["tools"]]

    def results(self, request: Json) -> list[Any]:
        return [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]

    def events(self, call: Call | None) -> Iterator[Json]:
        item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        if call:
            item = {"type": "function_call", "call_id": call.id, "arguments": json.dumps(call.arguments)}
            item |= {"name": call.tool["name"], "namespace": call.tool["namespace"]}
        yield {"type": "response.created", "response": {"id": "response"}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": "response"}}


class GenerateContent:
    path = ":streamGenerateContent"

    def tools(self, request: Json) -> list[Json]:
        return [tool for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]

    def results(self, request: Json) -> list[Any]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    def events(self, call: Call | None) -> Iterator[Json]:
        part = {"functionCall": {"name": call.tool["name"], "args": call.arguments}} if call else {"text": "done"}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
