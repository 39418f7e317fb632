"""Serves the working folder on loopback to one login, over TLS if given a certificate and its key."""

import base64
import http.server
import ssl
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        if self.headers["Authorization"] != "Basic " + base64.b64encode(sys.argv[1].encode()).decode():
            self.send_error(401)
            return False
        return True

    def log_message(self, *_: object) -> None:
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*sys.argv[2:])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
