"""Company certificates and proxies, with real TLS and a real SOCKS exchange on loopback."""

import asyncio
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from tests.support.agents import CLAUDE
from warmline.errors import InputError
from warmline.transport.network import load_certificates
from warmline.wire.failures import ProviderError


@pytest.fixture(autouse=True)
def fresh_certificates(monkeypatch, timed_bench):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.delenv(name, raising=False)
    timed_bench.settings("limits.retries = 0")
    load_certificates.cache_clear()
    yield
    load_certificates.cache_clear()


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    return authority


@asynccontextmanager
async def tunnel(gateway, greet=None, context=None):
    """Yields a port whose connections, after `greet`, are joined to the gateway."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        if greet and not await greet(reader, writer):
            writer.close()
            return
        port = int(gateway.url.rpartition(":")[2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(join, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1]


async def turn_over_tls(gateway, authority, *, mutual=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    if mutual:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    async with tunnel(gateway, context=context) as port:
        return await gateway.turn(CLAUDE, base_url=f"https://127.0.0.1:{port}")


async def test_an_unknown_authority_is_refused_at_once_with_the_fix(gateway, authority):
    with pytest.raises(InputError, match=r"not trusted.*`ca_file`"):
        await turn_over_tls(gateway, authority)


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
async def test_a_variable_names_the_authority(gateway, authority, tmp_path, monkeypatch, name):
    monkeypatch.setenv("CURL_CA_BUNDLE", "/stale/and/ignored.pem")
    monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    assert (await turn_over_tls(gateway, authority)).text == "done"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own store")
@pytest.mark.parametrize("where", ["both", "bundle", "neither"])
async def test_the_systems_bundle_is_parsed_only_if_its_folder_lacks_an_authority(
    gateway, authority, tmp_path, monkeypatch, where
):
    folder, bundle = tmp_path / "certs", tmp_path / "bundle.crt"
    folder.mkdir()
    usual, ours = trustme.CA().cert_pem.bytes(), authority.cert_pem.bytes()
    for number, pem in enumerate([usual, ours] if where == "both" else [usual]):
        (folder / f"{number}.pem").write_bytes(pem)
    subprocess.run(["openssl", "rehash", folder], check=True)
    bundle.write_bytes(usual if where == "neither" else usual + b"# Company\n" + ours)
    paths = ssl.get_default_verify_paths()
    paths = paths._replace(openssl_cafile=str(bundle), openssl_capath=str(folder))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    parsed = load_certificates().result().cert_store_stats()["x509"]
    assert parsed == (2 if where == "bundle" else 0)
    if where == "neither":
        with pytest.raises(InputError, match="not trusted"):
            await turn_over_tls(gateway, authority)
    else:
        assert (await turn_over_tls(gateway, authority)).text == "done"


async def test_mutual_tls(gateway, authority, tmp_path):
    settings = f'limits.retries = 0\n[tls]\nca_file = "{tmp_path}/ca.pem"\n'
    gateway.bench.settings(settings)
    with pytest.raises((InputError, ProviderError)):
        await turn_over_tls(gateway, authority, mutual=True)
    gateway.bench.settings(f'{settings}certificate = "{tmp_path}/me.pem"')
    assert (await turn_over_tls(gateway, authority, mutual=True)).text == "done"
    assert len(gateway.received) == 1


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("", r"SSL_CERT_FILE \(/missing.pem\) cannot be read"),
        ('tls.ca_file = "~/missing.pem"', r"`tls.ca_file` \(/.*missing.pem\) cannot be read"),
        ('tls.certificate = "config.toml"', "client certificate .* must be in PEM"),
    ],
)
async def test_an_unusable_certificate_file_is_named(gateway, monkeypatch, settings, complaint):
    gateway.bench.settings(settings)
    if not settings:
        monkeypatch.setenv("SSL_CERT_FILE", "/missing.pem")
    with pytest.raises(InputError, match=complaint):
        await gateway.turn(CLAUDE)


async def test_a_socks_proxy_carries_all_but_loopback(gateway, monkeypatch):
    asked = []

    async def socks(reader, writer):
        await reader.read(64)
        writer.write(b"\x05\x00")
        asked.append((await reader.read(300))[5:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return True

    async with tunnel(gateway, socks) as port:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
        await gateway.turn(CLAUDE)
        await gateway.turn(CLAUDE, base_url="http://gateway.invalid")
    assert (asked, len(gateway.received)) == ([b"gateway.invalid"], 2)


@pytest.mark.parametrize("answer", [b"\x05\xff", b"HTTP/1.1 400 Bad Request\r\n\r\n", b""])
async def test_a_proxy_that_refuses_is_named(gateway, monkeypatch, answer):
    async def refuse(reader, writer):
        await reader.read(64)
        writer.write(answer)

    async with tunnel(gateway, refuse) as port:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
        with pytest.raises(ProviderError, match="the proxy"):
            await gateway.turn(CLAUDE, base_url="http://gateway.invalid")


async def test_an_unusable_proxy_stops_only_what_needs_it(gateway, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", gateway.url.replace("http://", "socks4://me:hunter2@"))
    await gateway.turn(CLAUDE)
    with pytest.raises(InputError, match=r"ALL_PROXY.*socks5") as failure:
        await gateway.turn(CLAUDE, base_url="http://gateway.invalid")
    assert "hunter2" not in str(failure.value)
