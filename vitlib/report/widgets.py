"""The run browser with ipywidgets, for Jupyter and `vitlib browse`."""

import os
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import display

from vitlib.files import store_root
from vitlib.launch.options import checked
from vitlib.report import browser, figures
from vitlib.report.blocks import note, show, stylesheet
from vitlib.report.chapter import YOURS, in_reading_order, sources
from vitlib.runs.frame import load_with_failures


class Browser:
    def __init__(self, settings: dict[str, browser.Setting]) -> None:
        self.settings, self.filling = settings, False
        self.setting = self._menu("Setting", list(settings))
        self.arms = self._menu("Arms to overlay", [], widgets.SelectMultiple)
        self.curve = self._menu("Curve", [(text, key) for key, text in figures.CURVES.items()])
        self.style = self._menu("Drawn as", [(text, key) for key, text in browser.STYLES.items()])
        self.first, self.second, self.run = (
            self._menu(text, []) for text in ("This arm", "Against", "Open a run")
        )
        self.plot = go.FigureWidget(browser.empty_plot())
        self.notes, self.test, self.detail = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.setting.observe(self._choose_setting, "value")
        for control in (self.arms, self.curve, self.style, self.first, self.second, self.run):
            control.observe(self._draw, "value")
        self._choose_setting()

    def show(self) -> None:
        above = [self.setting, self.notes, self.arms, self.curve, self.style]
        below = [self.first, self.second, self.test, self.run, self.detail]
        # Inside a box, plotly would send the traces that the figure had when it was made: none.
        display(widgets.VBox(above), self.plot, widgets.VBox(below))

    @staticmethod
    def _menu(text: str, options: list[Any], kind: Any = widgets.Dropdown) -> Any:
        look = {"layout": {"width": "95%"}, "style": {"description_width": "8em"}}
        return kind(description=text, options=options, **look)

    def _choose_setting(self, _: object = None) -> None:
        setting = self.settings[self.setting.value]
        arms, self.filling = list(setting.arms), True
        self.arms.options = self.first.options = self.second.options = arms
        self.arms.value, self.first.value, self.second.value = arms[:6], arms[0], arms[-1]
        self.run.options = list(setting.details())
        self.run.index, self.filling = 0, False
        self._draw()

    def _draw(self, _: object = None) -> None:
        if self.filling:
            return
        setting = self.settings[self.setting.value]
        arms, traces = setting.arms, setting.traces(self.curve.value, self.style.value)
        self.plot.data = []
        self.plot.add_traces([trace for name in self.arms.value for trace in traces[name]])
        self.plot.layout.yaxis.title.text = figures.CURVES[self.curve.value]
        self.plot.layout.xaxis.dtick = 1 if setting.runs["epochs"].max() <= 12 else None
        self.notes.value = setting.notes
        self.test.value = note(browser.paired(arms[self.first.value], arms[self.second.value])).html
        self.detail.value = browser.detail(setting.details()[self.run.value])


def show_browser(parameters: Mapping[str, Any]) -> None:
    options = checked(parameters)
    # Voilà cannot set parameters, so `vitlib browse FOLDER` passes it in the environment.
    if folder := options.get("folder") or os.environ.get("VITLIB_BROWSE"):
        stores = {YOURS: in_reading_order(load_with_failures(store_root(str(folder))))}
    else:
        stores = sources()
    show([stylesheet()])
    if not (settings := browser.settings(stores)):
        show([note("There are no finished runs yet. Run a notebook, or `vitlib compare`.")])
    elif options["static"]:
        show([browser.static_browser(settings)])
    else:
        Browser(settings).show()
