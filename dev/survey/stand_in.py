"""Stands in for every remote API, inside a network namespace that has only loopback."""

import hashlib
import json
import re
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .client import parse

# It is put on the namespace's loopback. Some servers, and sealcask's `public`, refuse an address that looks private.
ADDRESS = "11.0.0.1"
MARKER = "stand-in"
CREDENTIAL = "placeholder"
DEFAULT_REPLY = '{"id": 1, "name": "stand-in"}'


def make_certificate(path: Path, name: str, *more: str | Path) -> None:
    """Writes the certificate, and its key beside it."""
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        request = [
            "openssl",
            "req",
            "-x509",
            "-nodes",
            "-days",
            "365",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        files = ["-out", str(path), "-keyout", str(path.with_suffix(".key"))]
        subprocess.run([*request, *files, "-subj", f"/CN={name}", *more], check=True, capture_output=True)


def tls_for_any_name(authority: Path) -> ssl.SSLContext:
    lock = threading.Lock()

    def choose(connection: Any, name: str | None, _: object) -> None:
        name = name if name and re.fullmatch(r"[\w.-]+", name) else "localhost"
        path = authority.with_name(f"host-{name}.pem")
        signer = ("-CA", authority, "-CAkey", authority.with_suffix(".key"))
        uses = ("-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE")
        with lock:
            make_certificate(path, "host", *signer, *uses)
        chosen = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        chosen.load_cert_chain(path, path.with_suffix(".key"))
        connection.context = chosen

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose
    return context


def resolve_every_name(listener: socket.socket) -> None:
    record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(ADDRESS)
    while True:
        query, peer = listener.recvfrom(512)
        question = query[12 : query.find(b"\0", 12) + 5]
        count = int(question[-4:-2] == b"\0\1")
        listener.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([count, 0, 0, 0, 0]) + question + record * count, peer)


def start(authority: Path, replies: dict[str, str]) -> list[str]:
    """Serves until the process ends. The list grows by a line for each request."""
    requests: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def reply(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = f"{self.command} {self.headers['Host']}{self.path}"
            requests.append(request)
            text = next((text for pattern, text in replies.items() if re.search(pattern, request)), DEFAULT_REPLY)
            # So two results match only if they come from the same request, with or without the credential alike.
            has_credential = CREDENTIAL in f"{self.headers}{body!r}"
            target = re.sub(r"session=[\w-]+", "", request)
            mark = hashlib.sha256(f"{target} {has_credential}".encode()).hexdigest()[:8]
            request_id = json.dumps(parse(body).get("id"))
            content = text.replace(MARKER, f"{MARKER}-{mark}").replace('"{id}"', request_id).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if text.startswith("<") else "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = reply

        def log_message(self, format: str, *args: Any) -> None:
            pass

    make_certificate(authority, "survey", "-addext", "keyUsage=critical,keyCertSign")
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=resolve_every_name, args=[names], daemon=True).start()
    for port in (80, 443, 3000):
        server = ThreadingHTTPServer(("", port), Handler)
        if port == 443:
            tls = tls_for_any_name(authority)
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return requests
