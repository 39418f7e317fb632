"""A download through the network relay, and requests through the secret broker."""

import json
import socket
import subprocess
from collections.abc import Iterator
from functools import partial

from .bench import Bench
from .fence import serve
from .session import Call, Session, started
from .timing import Row, compare, in_turn, seconds_for

MEBIBYTES = 512
SOCAT_PORT = 7001
API_PORT = 7002
REQUESTS = 1000
TOKEN = "b3nchMarkT0ken" * 3
API = f"""
const read = require("fs").readFileSync;
require("https").createServer({{ key: read("api.key"), cert: read("api.pem") }}, ({{ headers }}, reply) => {{
  const user = headers.authorization == "Bearer {TOKEN}" ? "known" : "stranger";
  reply.end(JSON.stringify({{ user, text: "some words ".repeat(200) }}));
}}).listen({API_PORT}, "127.0.0.1", () => console.log("ready"));
"""
SERVER = """
const download = ({ port }) => new Promise((done) => {
  let bytes = 0;
  const onread = { buffer: Buffer.alloc(1 << 20), callback: (count) => void (bytes += count) };
  require("net").connect({ port, host: "127.0.0.1", onread }).on("close", () => done(`${bytes} bytes`));
});
const requests = async ({ port, count }) => {
  const headers = { authorization: `Bearer ${process.env.TOKEN}` };
  let last;
  while (count--) last = await (await fetch(`https://localhost:${port}/`, { headers })).json();
  return last.user;
};
const tools = { download, requests };
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: {} }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": async (call) => ({ content: [{ type: "text", text: await tools[call.name](call.arguments) }] }),
};
require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const reply = methods[method] ? { result: await methods[method](params) } : { error: { code: -32601, message: "" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"""


def prepare(bench: Bench) -> None:
    project = bench.folder / "downloader"
    if not (project / "bundle.cask").exists():
        project.mkdir(exist_ok=True)
        (project / "server.js").write_text(f"#!/usr/bin/env node{SERVER}")
        (project / "package.json").write_text(
            json.dumps({"name": "downloader", "version": "1.0.0", "bin": "server.js"})
        )
        bench.run(bench.binary, "init", "path:.", cwd=project)
        bench.seal(project)


def relay(bench: Bench) -> Iterator[Row]:
    def send_all(client: socket.socket) -> None:
        chunk = bytes(1 << 20)
        for _ in range(MEBIBYTES):
            client.sendall(chunk)

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    serve(listener, send_all)
    direct, by_socat = (Call("download", {"port": it}, f"{MEBIBYTES << 20} bytes") for it in [port, SOCAT_PORT])
    forward = ["socat", f"TCP-LISTEN:{SOCAT_PORT},bind=127.0.0.1,fork,reuseaddr", f"TCP:127.0.0.1:{port}"]
    with (
        subprocess.Popen(forward) as socat,
        started([str(bench.binary), "run", "downloader", "--net", f"localhost:{port}"], bench.env()) as jailed,
        started(bench.bare("downloader"), bench.env()) as bare,
    ):
        try:
            calls = [partial(jailed.call, direct), partial(bare.call, by_socat), partial(bare.call, direct)]
            ours, theirs, least = in_turn(bench.rounds, *(partial(seconds_for, call) for call in calls))
        finally:
            socat.terminate()
    work = f"Time for {MEBIBYTES} MiB through the relay"
    # That is nine tenths of its throughput.
    yield compare(work, "the same through `socat`", ours, theirs, 1.11)
    yield compare(work, "the same, direct", ours, least, None)


def broker(bench: Bench) -> Iterator[Row]:
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout api.key -out api.pem -subj /CN=a"
    )
    bench.run("openssl", *certificate.split(), "-addext", "subjectAltName=DNS:localhost")
    host, env = f"localhost:{API_PORT}", bench.env(TOKEN=TOKEN)
    run = [str(bench.binary), "run", "downloader", "--net", host, "--secret-env", "TOKEN"]
    run += ["--ca-file", str(bench.folder / "api.pem")]
    call = Call("requests", {"port": API_PORT, "count": REQUESTS}, "known")

    def time_for_one(session: Session) -> float:
        return seconds_for(partial(session.call, call)) / REQUESTS

    with (
        subprocess.Popen(["node", "-e", API], cwd=bench.folder, stdout=subprocess.PIPE) as api,
        started([*run, "--secret-host", f"TOKEN={host}"], env) as brokered,
        started(run, env) as relayed,
    ):
        try:
            assert api.stdout and api.stdout.readline()
            ours, theirs = in_turn(bench.rounds, partial(time_for_one, brokered), partial(time_for_one, relayed))
        finally:
            api.terminate()
    yield compare("A request through the secret broker", "the same through the plain relay", ours, theirs, 1.2)
