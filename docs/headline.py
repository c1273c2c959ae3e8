"""Draw the README's figure from results/: python docs/headline.py. Needs Chromium on PATH."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs
from vitlib.report.headline import headline

from vitlib.report.chapter import published


def main() -> None:
    plot = headline(published())[0].html
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 760, "height": 900}, device_scale_factor=1.5)
        page.set_content(f"<script>{get_plotlyjs()}</script>{plot}")
        page.locator(".trace path").first.wait_for(state="attached")
        page.locator(".vl-figure").screenshot(path=Path(__file__).with_suffix(".png"))


if __name__ == "__main__":
    main()
