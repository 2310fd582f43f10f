"""The page as a manager meets it: in a real browser, on a desk and on a phone."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from reverie.reporting.comparison import Comparison
from reverie.reporting.page import page
from reverie.reporting.results import Results
from tests.stages.workspace import ROOT

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
NAME = "<img src=x onerror=alert(1)>" + "a_very_long_name" * 5

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="it needs Chromium on the path")


def results(answer):
    """The repository's own, as if they came from logs alone, with a rule and a limit."""
    metrics = json.loads((ROOT / "metrics/evaluate.json").read_bytes())
    reasons = json.loads((ROOT / "metrics/evaluate/reasons.json").read_bytes())
    del metrics["return"]
    metrics["better_than_logs"] = answer
    metrics["outcomes"] = {NAME: {"value": 4, "ci_low": 3, "ci_high": 5, "logged": 9}}
    metrics["limits"] = {NAME: {"value": 4, "ci_high": 5, "limit": 6, "met": True}}
    reasons["ranking"].append(reasons["ranking"][0] | {"kind": "rule", "name": NAME})
    reasons["frontier"] = [{"gain": x, "spent": {NAME: x}, "chosen": x == 4} for x in (2, 4, 8)]
    changed = {"metrics/evaluate.json": metrics, "metrics/evaluate/reasons.json": reasons}

    def read(path):
        if path in changed:
            return json.dumps(changed[path]).encode()
        return (ROOT / path).read_bytes() if (ROOT / path).is_file() else None

    return Results("workspace", read)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.mark.parametrize(("width", "answer"), [(1280, "yes"), (360, "cannot tell")])
def test_the_answer_comes_first_and_nothing_overflows_or_is_fetched(
    width, answer, browser, tmp_path
):
    nothing = Results("HEAD", lambda path: None)
    (tmp_path / "report.html").write_text(page(Comparison([nothing, results(answer)], 0.05)))
    tab, fetched = browser.new_page(viewport={"width": width, "height": 700}, offline=True), []
    tab.on("request", lambda request: fetched.append(request.url.partition(":")[0]))
    tab.goto((tmp_path / "report.html").as_uri())

    assert tab.inner_text("h1").startswith("Switch" if answer == "yes" else ("Try", "Keep"))
    assert tab.locator("figure svg").first.is_visible()
    header = tab.locator("header").bounding_box()
    assert header["y"] + header["height"] < 700
    shown = [each.inner_text() for each in tab.locator("h2").all() if each.is_visible()]
    assert shown == ["Why", "Costs", "Risks", "Next step"]
    assert f"Rule: {NAME}" in tab.inner_text("body")
    assert tab.locator(".frontier img").is_visible()
    for summary in tab.locator("summary").all():
        summary.click()
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert set(fetched) <= {"file", "data"}
