"""Rivals run servers unconfined. So they run in a network namespace whose one way out leads to the registries."""

import os
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .bench import Bench

GATE = "gate.socket"


def run_behind(bench: Bench, command: list[str]) -> None:
    allowed = bench.registry_hosts()

    def tunnel(client: socket.socket) -> None:
        request = b""
        while not request.endswith(b"\r\n\r\n") and (more := client.recv(4096)):
            request += more
        host, _, port = request.split()[1].decode().rpartition(":")
        if host not in allowed:
            client.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((host, int(port))) as registry:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            join(client, registry)

    (bench.folder / GATE).unlink(missing_ok=True)
    serve(socket.create_server(str(bench.folder / GATE), family=socket.AF_UNIX), tunnel)
    as_self = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    bring_up = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
    subprocess.run(["unshare", "--net", *as_self, "sh", "-c", bring_up, "sh", *command], check=True)


def open_gate(folder: Path) -> None:
    """Inside the namespace, offers the way out as an HTTPS proxy on loopback."""

    def forward(client: socket.socket) -> None:
        with socket.socket(socket.AF_UNIX) as gate:
            gate.connect(str(folder / GATE))
            join(client, gate)

    listener = socket.create_server(("127.0.0.1", 0))
    os.environ["HTTPS_PROXY"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    serve(listener, forward)


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    def handle_and_close(client: socket.socket) -> None:
        with client, suppress(OSError):
            handle(client)

    def accept_all() -> None:
        while True:
            threading.Thread(target=handle_and_close, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept_all, daemon=True).start()


def join(one: socket.socket, other: socket.socket) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            if sink.family != socket.AF_UNIX:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 20):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    back = threading.Thread(target=copy, args=[other, one], daemon=True)
    back.start()
    copy(one, other)
    back.join()
