"""An MCP server over HTTP with sessions, and the OAuth server that can guard it."""

import asyncio
import base64
import hashlib
import json
import secrets

from aiohttp import web
from yarl import URL

from warmline.transport.serving import LoopbackServer


class RemoteServer:
    def __init__(self):
        self.tools = []
        self.result = {"content": [{"type": "text", "text": "ok"}]}
        self.calls = []
        self.sessions = set()
        self.lost_session = lambda: web.Response(status=404)
        self.mishaps = {}
        """Coroutine functions that answer a method's next request, by the method."""
        self.page = {}
        self.streams = False
        self.guarded = False
        self.tokens = set()
        self.refresh_tokens = set()
        self.grants = []
        self._challenges = {}
        self._queues = {}
        application = web.Application()
        application.router.add_post("/mcp", self._mcp)
        application.router.add_get("/sse", self._sse)
        application.router.add_get("/about", self._resource)
        application.router.add_get("/.well-known/oauth-protected-resource/mcp", self._resource)
        application.router.add_get("/.well-known/oauth-authorization-server", self._metadata)
        application.router.add_post("/register", self._register)
        application.router.add_get("/authorize", self._authorize)
        application.router.add_post("/token", self._token)
        self.site = LoopbackServer(application)

    @property
    def url(self):
        return f"{self.site.url}/mcp"

    async def _sse(self, request):
        """The older transport, where answers come on one long stream."""
        self.sessions.add(session := secrets.token_hex(8))
        queue = self._queues[session] = asyncio.Queue()
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(f"event: endpoint\ndata: /mcp?session={session}\n\n".encode())
        while True:
            await stream.write(await queue.get())

    async def _mcp(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.guarded and token not in self.tokens:
            demand = f'Bearer resource_metadata="{self.site.url}/about"'
            return web.Response(status=401, headers={"www-authenticate": demand})
        message = await request.json()
        session = request.headers.get("mcp-session-id") or request.query.get("session")
        if session and session not in self.sessions:
            return self.lost_session()
        if "id" not in message:
            return web.Response(status=202)
        if mishap := self.mishaps.pop(message["method"], None):
            return await mishap()
        headers, answer = {}, {"error": {"code": -32601, "message": "Method not found"}}
        match message["method"]:
            case "initialize":
                headers["mcp-session-id"] = secrets.token_hex(8)
                self.sessions.add(headers["mcp-session-id"])
                about = {
                    "protocolVersion": "2025-06-18",
                    "serverInfo": {"name": "r", "version": "1"},
                }
                # It claims resources, and then fails to list them.
                answer = {"result": about | {"capabilities": {"tools": {}, "resources": {}}}}
            case "tools/list":
                answer = {"result": {"tools": self.tools, **self.page}}
            case "tools/call":
                self.calls.append(message["params"]["name"])
                answer = {"error" if "code" in self.result else "result": self.result}
        answer |= {"jsonrpc": "2.0", "id": message["id"]}
        event = f"event: message\ndata: {json.dumps(answer)}\n\n".encode()
        if session in self._queues:
            self._queues[session].put_nowait(event)
            return web.Response(status=202)
        if self.streams:
            return web.Response(body=event, content_type="text/event-stream", headers=headers)
        return web.json_response(answer, headers=headers)

    async def _resource(self, request):
        return web.json_response({"resource": self.url, "authorization_servers": [self.site.url]})

    async def _metadata(self, request):
        url = self.site.url
        return web.json_response(
            {
                "issuer": url,
                "authorization_endpoint": f"{url}/authorize",
                "token_endpoint": f"{url}/token",
                "registration_endpoint": f"{url}/register",
                "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
        )

    async def _register(self, request):
        return web.json_response(await request.json() | {"client_id": "registered"}, status=201)

    async def _authorize(self, request):
        code = secrets.token_hex(8)
        self._challenges[code] = request.query["code_challenge"]
        back = URL(request.query["redirect_uri"]).with_query(
            code=code, state=request.query["state"]
        )
        raise web.HTTPFound(back)

    async def _token(self, request):
        form = await request.post()
        self.grants.append((form["grant_type"], form.get("client_id")))
        proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_valid = {
            "authorization_code": self._challenges.pop(form.get("code"), None)
            == base64.urlsafe_b64encode(proof).decode().rstrip("="),
            "refresh_token": form.get("refresh_token") in self.refresh_tokens,
            "client_credentials": form.get("client_secret") == "sesame",
        }
        if not is_valid[form["grant_type"]]:
            return web.json_response({"error": "invalid_grant"}, status=400)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.tokens.add(access)
        self.refresh_tokens.add(refresh)
        tokens = {"access_token": access, "refresh_token": refresh}
        return web.json_response(tokens | {"token_type": "Bearer", "expires_in": 3600})
