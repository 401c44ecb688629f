import os
import re
import shutil
import ssl
import subprocess
import time

import pytest

from benchmarks.live import Live, send
from benchmarks.service import survive_kills, synthetic_feed
from tests import test_service
from tests.feeds import message


@pytest.mark.parametrize(
    "name",
    [
        "test_a_duplicate_and_a_restart_give_one_alert",
        "test_json_and_fhir",
        "test_unusable_messages_are_refused_and_kept",
    ],
)
def test_on_postgres(postgres, name):
    getattr(test_service, name)(postgres.url)


def test_migrations_merges_and_retention_on_postgres(postgres, monkeypatch):
    test_service.test_migrations_run_in_order_or_not_at_all(postgres.url, monkeypatch)
    postgres.empty()
    with test_service.running(postgres.url) as live:
        test_service.test_retention_removes_text_and_keeps_the_score(live, postgres.url)
    postgres.empty()
    with test_service.running(postgres.url) as live:
        test_service.test_a_dismissal_is_final_even_after_a_merge(live)
        assert "smartai_alert_rate" in live.web.get("/metrics").text


def test_a_second_service_is_refused(postgres, monkeypatch, tmp_path):
    test_service.test_a_second_service_on_a_store_is_refused(postgres.url, monkeypatch)
    for store in ("smartai.db", postgres.url):
        with Live(tmp_path, "serve", "--store", store):
            postgres.control("restart")
            time.sleep(3)
            (other := tmp_path / f"second-{len(store)}").mkdir()
            second = Live(other, "serve", "--store", store if "://" in store else tmp_path / store)
            with pytest.raises(RuntimeError, match="Another service"), second:
                pass


def test_kills_and_a_database_restart_lose_nothing(postgres, tmp_path):
    tables, messages = synthetic_feed(folder := tmp_path / "cohort", 200, "--brief")
    assert survive_kills(folder, tables, messages, 3, postgres.url, lambda: postgres.control("restart")) == (0, 0, 0)
    assert not any(text[:40] in (folder / "log").read_text() for text in tables[0].text if len(text) > 20)


def test_both_ports_speak_tls(tmp_path):
    line = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext "
        "subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "smartai.toml").write_text('[service]\ncertificate = "cert.pem"\nprivate_key = "key.pem"\n')
    with Live(tmp_path, "serve", tls=ssl.create_default_context(cafile=tmp_path / "cert.pem")) as live:
        with live.connect() as connection:
            assert send(connection, message("T02", text="Injects heroin daily.").encode()) == "AA"
        assert live.get("/encounters/V1")["opioid_flag"] == 1
        live.tls = None
        with live.connect() as plain, pytest.raises((ConnectionError, IndexError)):
            send(plain, message("A01").encode())


def test_the_demos_worklist_in_a_browser(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    with Live(tmp_path, "demo", "--serve") as live, sync_playwright() as playwright:
        time.sleep(5)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1240, "height": 900}
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := f"http://127.0.0.1:{live.port}/")
        page.get_by_label("Name").fill("demo")
        page.get_by_label("Password").fill(re.search(r"password (\S+)", (tmp_path / "log").read_text())[1])
        page.get_by_role("button").click()
        expect(page.locator("article").nth(1)).to_be_visible(timeout=60_000)
        pictures = os.environ.get("TEST_PICTURES", tmp_path)
        page.screenshot(path=f"{pictures}/worklist.png")
        with live.connect() as connection:
            hostile = (
                "Injects heroin daily <script>document.title='run'</script> and overdosed on fentanyl, given naloxone."
            )
            send(connection, message("T02", text=hostile).encode())
        live.get("/encounters/V1")
        page.reload()
        expect(page.locator("article", has_text="Encounter V1 ")).to_contain_text("<script>")
        assert page.title() == "Worklist"
        assert page.locator("mark").count() > 2
        page.locator("article", has_text="Encounter V1 ").get_by_role("button", name="Confirm").first.click()
        expect(page.locator(".tiles")).to_contain_text("1 of 1")
        page.get_by_role("link", name="Monitoring").click()
        expect(page.locator("main")).to_contain_text("In validation")
        assert "no reference" not in page.content()
        page.screenshot(path=f"{pictures}/monitoring.png")
        assert all(url.startswith(address) for url in requests)
