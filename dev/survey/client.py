"""An MCP client that offers its project as a root, and answers sealcask's questions with `once`."""

import json
import queue
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from .servers import Json

REPLY_SECONDS = 60
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"roots": {"listChanged": True}, "elicitation": {}},
    "clientInfo": {"name": "survey", "version": "1"},
}


class SessionError(Exception):
    """The server ended, stayed silent, or would not list its tools."""


class Client:
    def __init__(self, process: subprocess.Popen[bytes], project: Path) -> None:
        self.process, self.project = process, project
        self.lines: queue.Queue[bytes] = queue.Queue()
        self.last_id = 0
        self.questions: list[str] = []
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout or ():
            self.lines.put(line)
        self.lines.put(b"")

    def send(self, message: Json) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self.process.stdin.flush()

    def answer(self, method: str, params: Json) -> Json:
        if method == "roots/list":
            return {"roots": [{"uri": self.project.as_uri(), "name": self.project.name}]}
        if method != "elicitation/create":
            return {}
        if not params.get("message", "").startswith("sealcask: allow"):
            return {"action": "decline"}
        self.questions.append(params["message"])
        return {"action": "accept", "content": {"allow": "once"}}

    def request(self, method: str, params: Json) -> Json:
        """The result, or else `{"error": …}`."""
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        deadline = time.monotonic() + REPLY_SECONDS
        try:
            while line := self.lines.get(timeout=max(0, deadline - time.monotonic())):
                message = parse(line)
                if "method" in message and "id" in message:
                    result = self.answer(message["method"], message.get("params") or {})
                    self.send({"id": message["id"], "result": result})
                elif message.get("id") == self.last_id:
                    return dict(message.get("result", {"error": message.get("error")}))
        except queue.Empty:
            raise SessionError(f"no answer to {method} in {REPLY_SECONDS} s") from None
        raise SessionError(f"it exited before it answered {method}")

    def list_tools(self) -> Json:
        self.request("initialize", HELLO)
        self.send({"method": "notifications/initialized"})
        tools: Json = {}
        params: Json = {}
        while "tools" in (page := self.request("tools/list", params)):
            tools |= {tool["name"]: [tool.get("inputSchema"), tool.get("outputSchema")] for tool in page["tools"]}
            if page.get("nextCursor") is None:
                return tools
            params = {"cursor": page["nextCursor"]}
        raise SessionError(f"tools/list answered {json.dumps(page)}")

    def settle(self) -> None:
        """A server asks for the roots and takes them in at its own pace. A model's first call comes later than that."""
        self.request("tools/list", {})
        time.sleep(0.5)

    def stop(self) -> None:
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            assert self.process.stdin
            self.process.stdin.close()
            self.process.wait(2)
        self.process.kill()
        self.process.wait()


def parse(line: bytes) -> Json:
    """Servers log to stdout, and clients pass over it."""
    with suppress(ValueError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}


def converse(command: list[str], env: dict[str, str], project: Path, calls: list[tuple[str, Json]]) -> Json:
    """Starts a server in `project`, and returns all that it did."""
    seen: Json = {"tools": None, "results": [], "failure": ""}
    with tempfile.TemporaryFile() as stderr:
        pipe = subprocess.PIPE
        client = Client(
            subprocess.Popen(command, cwd=project, env=env, stdin=pipe, stdout=pipe, stderr=stderr), project
        )
        try:
            seen["tools"] = client.list_tools()
            client.settle()
            for tool, arguments in calls:
                seen["results"].append(client.request("tools/call", {"name": tool, "arguments": arguments}))
        except SessionError as error:
            seen["failure"] = str(error)
        finally:
            client.stop()
        stderr.seek(0)
        return seen | {"questions": client.questions, "stderr": stderr.read().decode(errors="replace")[-4000:]}
