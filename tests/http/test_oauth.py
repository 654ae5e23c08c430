"""Access tokens, from an issuer on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from longline.server.oauth import REFETCH_AFTER_S

AUDIENCE = "https://ssh.example/mcp"


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Documents)
        self.url = f"http://127.0.0.1:{self.server_port}/realm"
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.fetches = 0

    def token(self, key=None, kid="one", algorithm="ES256", **changes):
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "u17", "exp": time.time() + 600, "scope": "openid ssh"}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        signer = None if algorithm == "none" else jwt.Key.load(key or self.key, algorithm)
        return jwt.encode(claims, signer, algorithm, {"kid": kid})


class Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.fetches += self.path == "/keys"
        public = jwt.algorithms.ECAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True)
        document = {
            "/realm/.well-known/openid-configuration": {"issuer": issuer.url, "jwks_uri": f"{issuer.url[:-6]}/keys"},
            "/keys": {"keys": [public | {"kid": "one"}]},
        }.get(self.path)
        self.send_response(200 if document else 404)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


async def test_access_tokens(serve, embedded, issuer):
    oauth = {"issuer": issuer.url, "audience": AUDIENCE, "scopes": ["ssh"], "hosts": ["web"], "mode": "strict"}
    served = serve({"web": embedded.entry(), "db": embedded.entry()}, env={}, http={"oauth": oauth})
    began = time.monotonic()
    async with served.agent(issuer.token()) as agent:
        assert (await agent.run("echo in")).stdout == "in"
        assert (await agent.error("ssh_exec", command="touch f"))["code"] == "COMMAND_REFUSED"

    for token in (
        issuer.token(exp=time.time() - 60),
        issuer.token(exp=None),
        issuer.token(nbf=time.time() + 600),
        issuer.token(aud="https://other.example"),
        issuer.token(aud=None),
        issuer.token(iss="https://other.example"),
        issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        issuer.token(algorithm="none"),
        issuer.token(key="k" * 32, algorithm="HS256"),
        *(issuer.token(kid=f"made-up-{n}") for n in range(10)),
        "not.a.token",
    ):
        assert served.post(token).status_code == 401
    assert issuer.fetches <= 2 + (time.monotonic() - began) / REFETCH_AFTER_S
    assert served.post(issuer.token(scope="openid")).status_code == 403

    path = "/.well-known/oauth-protected-resource/mcp"
    assert f'resource_metadata="https://ssh.example{path}"' in served.post(None).headers["www-authenticate"]
    metadata = httpx2.get(served.origin + path, trust_env=False).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (AUDIENCE, [issuer.url])
