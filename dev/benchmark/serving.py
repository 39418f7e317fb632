"""`sealcask serve`, against a bare start and against the same server's own HTTP transport."""

import json
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any

from .bench import Bench
from .session import Call, status_mebibytes, time_to_result
from .timing import Row, compare, in_turn, seconds_for, spell

SESSIONS = 100
CALLS = 20
ECHO = Call("echo", {"message": "hello"}, "hello")
# It says whether it has now started or stopped, and so shows whose server a call has reached.
TOGGLE = "toggle-simulated-logging"


class HttpSession:
    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=600)
        self._headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        self._last_id = 0
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._post(method="notifications/initialized")

    def request(self, method: str, **params: object) -> Any:
        self._last_id += 1
        lines = self._post(id=self._last_id, method=method, params=params).splitlines()
        messages = (json.loads(line.removeprefix(b"data: ")) for line in lines if line.endswith(b"}"))
        return next(it["result"] for it in messages if it.get("id") == self._last_id and "method" not in it)

    def text_of(self, tool: str, arguments: Mapping[str, object]) -> str:
        return str(self.request("tools/call", name=tool, arguments=arguments)["content"][0]["text"])

    def echo(self, message: str = "hello") -> None:
        if (text := self.text_of("echo", {"message": message})) != f"Echo: {message}":
            raise ValueError(f"echo gave {text}")

    def reconnect(self) -> None:
        """A server drops a connection that has been unused for long. The next request makes another."""
        self._connection.close()

    def close(self) -> None:
        self.reconnect()
        self._connection.request("DELETE", "/mcp", headers=self._headers)
        self._connection.getresponse().read()
        self._connection.close()

    def _post(self, **message: object) -> bytes:
        self._connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", **message}).encode(), self._headers)
        response = self._connection.getresponse()
        if session := response.getheader("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        return response.read()


@contextmanager
def listening(command: list[str], env: Mapping[str, str], port: int) -> Iterator[int]:
    """Gives the process's id."""
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


def new_session(port: int) -> float:
    start = time.perf_counter()
    with closing(HttpSession(port)) as session:
        session.request("tools/list")
        session.echo()
        seconds = time.perf_counter() - start
    # The spare's successor starts now. The rival must not share the cores with it, and the next session needs it.
    time.sleep(3)
    return seconds


def typical_call(session: HttpSession) -> float:
    return statistics.median(seconds_for(session.echo) for _ in range(200))


def faults_in(session: HttpSession, number: int) -> int:
    faults = 0
    for call in range(CALLS):
        try:
            session.echo(f"{number}/{call}")
            faults += not session.text_of(TOGGLE, {}).startswith("Stopped" if call % 2 else "Started")
        except (OSError, ValueError, KeyError, StopIteration):
            faults += 1
    return faults


def serve(bench: Bench) -> Iterator[Row]:
    ours, theirs, bare = 8001, 8002, bench.bare("everything")
    command = [str(bench.binary), "serve", "everything", "--address", f"127.0.0.1:{ours}"]
    with listening(command, bench.env(), ours) as pid:
        time.sleep(3)
        warm, cold = in_turn(bench.rounds, partial(new_session, ours), partial(time_to_result, bare, bench.env(), ECHO))
        yield compare("A new HTTP session from the warm pool, to its first result", "one bare start", warm, cold, 0.2)
        with (
            listening([*bare, "streamableHttp"], bench.env(PORT=str(theirs)), theirs),
            closing(HttpSession(ours)) as sealed,
            closing(HttpSession(theirs)) as own,
        ):
            time.sleep(3)
            served, direct = in_turn(bench.rounds, partial(typical_call, sealed), partial(typical_call, own))
        yield compare("An `echo` call over HTTP", "the server's own HTTP transport", served, direct, 1.2)
        with ThreadPoolExecutor(SESSIONS) as threads:
            start = time.perf_counter()
            sessions = list(threads.map(HttpSession, [ours] * SESSIONS))
            opened = time.perf_counter() - start
            for session in sessions:
                session.reconnect()
            faults = sum(threads.map(faults_in, sessions, range(SESSIONS)))
            measured = f"all open in {spell(opened)}; `serve` itself holds {status_mebibytes(pid, 'VmRSS'):.0f} MiB"
            list(threads.map(HttpSession.close, sessions))
        work = f"{SESSIONS} HTTP sessions of server-everything at once, {2 * CALLS} calls in each"
        yield Row(work, "calls lost or crossed", measured, faults, 0, " calls")
