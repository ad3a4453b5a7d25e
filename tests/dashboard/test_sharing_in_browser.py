"""A shared dashboard behind a proxy with TLS, in real Chromium."""

import os
import subprocess
from contextlib import contextmanager

from browsing import TIMEOUT_MS, button, choose
from helpers import answers, free_port, started, until
from playwright.sync_api import expect
from tls_proxy import tls_proxy

from shredder_core.dashboard.sharing import IDENTITY_COOKIE, TOKEN_COOKIE


@contextmanager
def shared_dashboard(port, public_url):
    # Streamlit asks a web service about an origin that it does not know. Should it try, that goes no further than here.
    nowhere = f"http://127.0.0.1:{free_port()}"
    environment = os.environ | {"http_proxy": nowhere, "https_proxy": nowhere, "SHREDDER_ACCESS_CODE": "x7kq-m2hd"}
    flags = ["--share", "--address", "127.0.0.1", "--port", port, "--public-url", public_url]
    with started("app", *flags, stderr=subprocess.PIPE, env=environment) as server:
        assert server.stderr.readline() == f"Visitors open: {public_url}\n"
        until(lambda: answers(f"http://127.0.0.1:{port}/_stcore/health"))
        yield


def test_a_guest_comes_in_through_a_tls_proxy_and_is_told_of_a_restart(browser, home, tmp_path):
    port = free_port()
    with tls_proxy(port, tmp_path) as url, browser.new_page(ignore_https_errors=True) as page:
        page.set_default_timeout(TIMEOUT_MS)
        sockets = []
        page.on("websocket", lambda socket: sockets.append(socket.url))
        link = f"{url}/try_it?scenario=lenet-mnist-digits"
        network = page.get_by_role("combobox", name="Network")

        def enter(code):
            page.get_by_label("Access code").fill(code)
            button(page, "Enter").click()
            expect(network).to_be_visible()
            expect(page).to_have_url(link)

        with shared_dashboard(port, url):
            page.goto(link)
            enter("X7KQM2HD")
            assert sockets[0] == f"{url.replace('https', 'wss')}/_stcore/stream"
            cookies = {cookie["name"]: cookie for cookie in page.context.cookies()}
            for name in (IDENTITY_COOKIE, TOKEN_COOKIE):
                assert cookies[name]["secure"]
                assert cookies[name]["httpOnly"]

            choose(page, "Network", "246 MB", typed="SVHN")
            expect(page.get_by_text("Only the host can download it")).to_be_visible()
            expect(button(page, "Download 246 MB")).to_be_disabled()

        with shared_dashboard(port, url):
            expect(page.get_by_text("The dashboard has been restarted")).to_be_visible()
            enter("x7kq m2hd")
