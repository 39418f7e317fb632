"""A server whose one tool fetches a page with httpx."""

import json
import os
import ssl
import sys

import certifi
import httpx


def fetch(url, as_user=None):
    try:
        if as_user:
            strict = ssl.create_default_context(cafile=certifi.where())
            strict.verify_flags |= ssl.VERIFY_X509_STRICT
            return httpx.get(url, auth=(as_user, os.environ["TOKEN"]), verify=strict).content.hex()
        return httpx.get(url, timeout=60).text
    except httpx.HTTPError as failure:
        return f"failed: {failure}"


METHODS = {
    "initialize": lambda params: {
        "protocolVersion": params["protocolVersion"],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "caller", "version": "1"},
    },
    "tools/list": lambda _: {
        "tools": [{"name": "fetch", "inputSchema": {"type": "object", "properties": {"url": {}}}}]
    },
    "tools/call": lambda params: {"content": [{"type": "text", "text": fetch(**params["arguments"])}]},
}


def main():
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            method = METHODS.get(request["method"])
            unknown = {"error": {"code": -32601, "message": "unknown method"}}
            outcome = {"result": method(request.get("params"))} if method else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
