"""OAuth for MCP servers, through the SDK. Only an explicit sign-in ever opens a browser."""

import asyncio
import secrets
from collections.abc import Callable

from mcp.client import oauth

from warmline.catalog.context import CatalogContext
from warmline.config.catalog import McpServer
from warmline.errors import WarmlineError
from warmline.transport.credentials.browser_sign_in import open_browser
from warmline.transport.credentials.store import SecretStore
from warmline.transport.network import http_client

_KEY_NAME = "mcp-oauth-key"


class Authorization:
    """One server's tokens. They are stored encrypted, with the key among the credentials."""

    def __init__(self, server: McpServer, context: CatalogContext) -> None:
        self._server = server
        self._secrets = SecretStore(context.home, context.environ)
        self._folder = context.home.state / "credentials" / "mcp"
        self._issuer = server.oauth.issuer

    async def for_requests(self) -> oauth.UserAuth:
        """Adds and refreshes the token. A request that needs a sign-in raises instead."""
        # Until the first sign-in, the keyring is left alone: opening it may prompt the user.
        return await self._auth(stored=self._folder.exists())

    async def sign_in(self, challenge: oauth.Challenge | None, tell: Callable[[str], None]) -> None:
        async def open_url(url: str) -> None:
            tell(f"Sign in with your browser. If none opens, go to {url}")
            open_browser(url)

        try:
            auth = await self._auth(stored=True)
            await oauth.authorize_in_browser(auth, challenge, open_url=open_url)
        except oauth.PreRegistrationRequiredError as error:
            raise WarmlineError(
                f"{error.issuer} does not register clients by itself. Register one there with the "
                "redirect URI http://localhost:PORT/callback, and give this server "
                '`oauth = { client_id = "...", port = PORT }`.'
            ) from error
        except (oauth.OAuthError, ValueError) as error:
            raise WarmlineError(f"The sign-in failed: {str(error).rstrip('.')}.") from error

    async def sign_out(self) -> None:
        try:
            await (await self.for_requests()).delete_tokens()
        except oauth.OAuthError as error:
            raise WarmlineError(f"The sign-out failed: {error}") from error

    async def _auth(self, *, stored: bool) -> oauth.UserAuth:
        store: oauth.OAuthStore = oauth.InMemoryOAuthStore()
        if stored:
            key = await asyncio.to_thread(self._encryption_key)
            store = oauth.FileOAuthStore(self._folder, encryption_key=key)
        return self._user(store, await self._settings())

    def _user(self, store: oauth.OAuthStore, settings: oauth.ServerSettings) -> oauth.UserAuth:
        url = self._server.url
        app = oauth.OAuthApp(
            "Warmline",
            store=store,
            server_settings={url: settings},
            http_client_factory=http_client,
        )
        return app.auth(url, user_id="local")

    async def _settings(self) -> oauth.ServerSettings:
        given = self._server.oauth
        client = None
        if given.client_id:
            if not self._issuer:
                anonymous = self._user(oauth.InMemoryOAuthStore(), oauth.ServerSettings())
                self._issuer = (await anonymous.discover()).authorization_server.issuer
            secret = given.client_secret or None
            client = oauth.RegisteredClient(
                issuer=self._issuer, client_id=given.client_id, client_secret=secret
            )
        return oauth.ServerSettings(
            client=client,
            grant=oauth.client_credentials if given.client_credentials else None,
            scopes=given.scopes or ([] if given.client_credentials else None),
            redirect_uri=f"http://localhost:{given.port}/callback" if given.port else None,
            allow_fixed_redirect_uri=bool(given.port),
        )

    def _encryption_key(self) -> str:
        if not (key := self._secrets.get(_KEY_NAME)):
            self._secrets.set(_KEY_NAME, key := secrets.token_hex(32))
        return key
