"""A scripted model on loopback. It reads each file in turn through the server's tool, then ends the turn."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .apis import Api, Call, Json

TOOL = "read_text_file"
ADDRESS = ("127.0.0.1", 8080)  # Always free, since the network namespace is new.
URL = f"http://{ADDRESS[0]}:{ADDRESS[1]}"


class Model:
    def __init__(self, api: Api, files: list[Path]) -> None:
        self.api = api
        self.files = files
        self.requests: list[Json] = []
        self.results: list[Any] = []

    def next_call(self, request: Json) -> Call | None:
        tool = next((tool for tool in self.api.tools(request) if tool["name"].endswith(TOOL)), None)
        if not tool:  # Clients also ask for titles and the like.
            return None
        self.results = self.api.results(request)
        made = len(self.results)
        return Call(f"call_{made}", tool, {"path": str(self.files[made])}) if made < len(self.files) else None

    def start(self) -> None:
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.requests.append({"path": self.path, "body": request})
                if not urlsplit(self.path).path.endswith(model.api.path):
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in model.api.events(model.next_call(request)):
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        threading.Thread(target=ThreadingHTTPServer(ADDRESS, Handler).serve_forever, daemon=True).start()
