"""`smartai serve` and `smartai demo --serve`, each as a process of its own."""

import os
import re
import shutil
import ssl
import subprocess
import time

import pytest

from tests.durability import Damage, survive_kills, synthetic_feed
from tests.feeds import message
from tests.running_service import HEROIN
from tests.service_process import Live, send

MAKE_A_CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test "
    "-addext subjectAltName=IP:127.0.0.1"
)
NOTE_WITH_A_SCRIPT = (
    "Injects heroin daily <script>document.title='run'</script> and overdosed on fentanyl, given naloxone."
)


def assert_a_second_service_is_refused(folder, store):
    folder.mkdir()
    with pytest.raises(RuntimeError, match="Another service"), Live(folder, "serve", "--store", store):
        pass


def test_a_second_service_on_sqlite_is_refused(tmp_path):
    with Live(tmp_path, "serve", "--store", "smartai.db"):
        assert_a_second_service_is_refused(tmp_path / "second", tmp_path / "smartai.db")


def test_a_second_service_on_postgres_is_refused_even_after_its_restart(postgres, tmp_path):
    with Live(tmp_path, "serve", "--store", postgres.url):
        postgres.control("restart")
        time.sleep(3)
        assert_a_second_service_is_refused(tmp_path / "second", postgres.url)


def test_kills_and_a_database_restart_lose_nothing_and_log_no_note(postgres, tmp_path):
    feed = synthetic_feed(tmp_path / "cohort", 200, "--brief")
    damage = survive_kills(feed, kills=3, store=postgres.url, restart_database=lambda: postgres.control("restart"))
    assert damage == Damage(notes_lost=0, alerts_doubled=0, results_that_differ=0)
    log = (feed.folder / "log").read_text()
    assert not any(text[:40] in log for text in feed.notes.text if len(text) > 20)


def test_both_ports_speak_tls(tmp_path):
    subprocess.run(MAKE_A_CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "smartai.toml").write_text('[service]\ncertificate = "cert.pem"\nprivate_key = "key.pem"\n')
    with Live(tmp_path, "serve", tls=ssl.create_default_context(cafile=tmp_path / "cert.pem")) as live:
        with live.connect() as connection:
            assert send(connection, message("T02", text=HEROIN).encode()) == "AA"
        assert live.get("/encounters/V1")["opioid_flag"] == 1
        live.tls = None
        with live.connect() as plain, pytest.raises((ConnectionError, IndexError)):
            send(plain, message("A01").encode())


def sign_in_to_the_demo(page, log):
    password = re.search(r"password (\S+)", log.read_text())[1]
    page.get_by_label("Name").fill("demo")
    page.get_by_label("Password").fill(password)
    page.get_by_role("button").click()


def test_the_demos_worklist_in_a_browser(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    pictures = os.environ.get("TEST_PICTURES", tmp_path)
    with Live(tmp_path, "demo", "--serve") as live, sync_playwright() as playwright:
        time.sleep(5)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 900})
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        address = f"http://127.0.0.1:{live.port}/"
        page.goto(address)
        sign_in_to_the_demo(page, tmp_path / "log")
        expect(page.locator("article").nth(1)).to_be_visible(timeout=60_000)
        page.screenshot(path=f"{pictures}/worklist.png")

        # A script in a note is shown as text, and does not run.
        with live.connect() as connection:
            send(connection, message("T02", text=NOTE_WITH_A_SCRIPT).encode())
        live.get("/encounters/V1")
        page.reload()
        patient = page.locator("article", has_text="Encounter V1 ")
        expect(patient).to_contain_text("<script>")
        assert page.title() == "Worklist"
        assert page.locator("mark").count() > 2

        patient.get_by_role("button", name="Confirm").first.click()
        expect(page.locator(".tiles")).to_contain_text("1 of 1")

        page.get_by_role("link", name="Monitoring").click()
        expect(page.locator("main")).to_contain_text("In validation")
        assert "no reference" not in page.content()
        page.screenshot(path=f"{pictures}/monitoring.png")
        assert all(url.startswith(address) for url in requested)
