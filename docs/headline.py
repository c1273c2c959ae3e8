"""Draw the README's figure from the built book: python docs/headline.py. Needs Chromium on PATH."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from vitlib.report.blocks import stylesheet
from vitlib.report.outcomes import Outcome, verdict_figure
from vitlib.report.paper import handed

DUELS = (
    "frozen-small",
    "frozen-large",
    "top",
    "tuned-small",
    "gray-frozen",
    "alike-objects",
    "eight-backgrounds",
    "few-backgrounds",
)


def main() -> None:
    parts = handed(Path(__file__).parents[1] / "_build/handed").values()
    claims = {each["key"]: Outcome(**each) for part in parts for each in part["claims"]}
    figure = verdict_figure([claims[key] for key in DUELS], "Right of zero, attention leads.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 820, "height": 900}, device_scale_factor=1.5)
        body = '<!doctype html><body style="font-family: sans-serif; padding: 12px">'
        page.set_content(body + stylesheet().html + figure.html)
        page.locator("body").screenshot(path=Path(__file__).with_suffix(".png"))


if __name__ == "__main__":
    main()
