"""An OAuth server on loopback. Its tokens are unsigned, which Kafka's default validator takes."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus


def unsigned_token(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        server.requests += 1
        if server.fixed_answer:
            self._answer(*server.fixed_answer)
        elif (secret, form["grant_type"]) != (server.secret, ["client_credentials"]):
            self._answer(401, {"error": "invalid_client", "error_description": f"not {secret}"})
        else:
            expiry, scope = time.time() + server.lifetime, form.get("scope", ["nothing"])[0]
            token = unsigned_token(sub=client, exp=expiry, scope=scope)
            self._answer(200, {"access_token": token, "expires_in": server.lifetime})

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def token_server(secret):
    """Give a server with a `url` and a count of `requests`. Set `lifetime` or `fixed_answer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        # The path keeps apart the tokens of servers that happen to get the same port.
        server.url = f"http://127.0.0.1:{server.server_port}/{time.time_ns()}"
        server.secret, server.lifetime, server.fixed_answer, server.requests = secret, 600, None, 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
