"""A panel that measures what the user enters, and adds the results to a figure as they come."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.devices.discovery import devices_for
from workbench.devices.pool import DevicePool
from workbench.devices.progress import without_progress_bars
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.operators.catalog import as_live, call_step
from workbench.present.controls import EVERYTHING, Text, row
from workbench.present.fields import Field
from workbench.present.figures.levels import text_of
from workbench.present.figures.style import JUST_MEASURED, Plot
from workbench.present.findings import Findings
from workbench.present.picker import Picker
from workbench.store.frames import concat

# Two panels that measured at once would disturb each other's timings.
_ONE_AT_A_TIME = threading.Lock()
_SECONDS_BETWEEN_TRIAL_REDRAWS = 0.5


def experiment(
    measure: Callable[..., pd.DataFrame | Iterable[pd.DataFrame]],
    draw: Callable[[pd.DataFrame], Plot],
    frame: pd.DataFrame | None = None,
    *,
    inputs: Mapping[str, Any],
    lists: Mapping[str, str] | None = None,
    answer: Callable[[pd.DataFrame], Findings] | None = None,
    device: Device | None = None,
    language: str | None = None,
) -> "Experiment":
    """Shows a figure under a form and a Measure button. New results join the figure as they come, and Stop keeps them.

    Args:
        measure: Gets the form's values as keywords, and returns a frame or yields frames. It also gets those of these
            that it names: `device`; `pool`, for `client=`; and `on_trial`, which `tune` and `sweep` take, so that the
            figure fills in and Stop works during a search.
        draw: A function from rows to a matplotlib Figure.
        frame: Earlier rows to show beside the new ones, such as a table from `Study.measure`.
        inputs: The form, as each keyword's first value. A number, text or bool gets a box, a list gets a drop-down
            list, and a dict from options to bools gets tick boxes, of which `measure` gets a list of those ticked.
        lists: Drop-down lists that choose the figure's rows, as for `pick`: each label with its column.
        answer: A function from the latest results to `findings`, which are shown above the figure.
        device: The device that the form starts at.
        language: Offer only the devices that run this language, such as "opencl".
    """
    offered = [each for each in devices_for(language) if not each.emulated]
    panel = Experiment(measure, draw, concat([]) if frame is None else frame, inputs, lists or {}, answer)
    panel.device.options = [(each.name, each) for each in offered]
    panel.device.value = device if device in offered else next(iter(offered), None)
    panel.measure_button.disabled = not offered
    panel.redraw()
    return panel


class Experiment(Picker):
    """The widget that `experiment` returns.

    Attributes:
        frame: All its rows: the earlier ones, and those that it has measured.
        fields: The form's fields, by keyword.
    """

    def __init__(
        self,
        measure: Callable[..., Any],
        draw: Callable[[pd.DataFrame], Plot],
        frame: pd.DataFrame,
        inputs: Mapping[str, Any],
        lists: Mapping[str, str],
        answer: Callable[[pd.DataFrame], Findings] | None,
    ) -> None:
        super().__init__(draw, frame, lists)
        self._measure, self._answer = measure, answer
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self.fields = {name: Field(name, first) for name, first in inputs.items()}
        self.device = widgets.Dropdown(
            description="Measure on", style={"description_width": "initial"}, layout={"width": "auto"}
        )
        self.measure_button = widgets.Button(description="Measure", icon="play", button_style="primary")
        self.stop_button = widgets.Button(description="Stop", icon="stop", disabled=True)
        self.measure_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        self.status, self.answer = Text(), widgets.HTML()
        form = [row(*(each.widget for each in self.fields.values()))]
        form += [row(self.device, self.measure_button, self.stop_button, self.status), self.answer]
        boxed = {"border": "1px solid #BBBBBB", "padding": "8px", "margin": "0 0 8px"}
        self.children = [widgets.VBox(form, layout=boxed), *self.children]

    def start(self) -> None:
        """Measures the form's values in the background, as the Measure button does."""
        if self._thread and self._thread.is_alive():
            return
        self._stopping.clear()
        self.measure_button.disabled, self.stop_button.disabled, self.answer.value = True, False, ""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Stops after the measurement that is under way, and keeps the results so far."""
        self._stopping.set()
        self.status.say("Stopping after this measurement…")

    def wait(self) -> None:
        """Returns when measuring has ended."""
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        self._earlier = self.frame.assign(**{JUST_MEASURED: False}) if JUST_MEASURED in self.frame else self.frame
        self._finished: list[pd.DataFrame] = []
        self._screened: list[pd.DataFrame] = []
        self._shown_at, ending = 0.0, "Done."
        try:
            values = {name: field.value() for name, field in self.fields.items()}
            self.status.say("Waiting for another panel…")
            with _ONE_AT_A_TIME, DevicePool() as pool, without_progress_bars():
                self.status.say("Measuring…")
                offered = {"device": self.device.value, "pool": pool, "on_trial": self._on_trial}
                for rows in call_step(self._measure, values, offered) if not self._stopping.is_set() else ():
                    self._finished, self._screened = [*self._finished, rows], []
                    self._show_results()
                    if self._stopping.is_set():
                        break
            ending = "Stopped." if self._stopping.is_set() else ending
        except Exception as error:  # the user's own code may raise anything, and a thread has nowhere to show it
            ending = str(error) if isinstance(error, WorkbenchError) else f"{type(error).__name__}: {error}."
        count = sum(map(len, [*self._finished, *self._screened]))
        self.status.say(f"{ending} {count or 'No'} new result{'s are' if count != 1 else ' is'} kept.")
        self.measure_button.disabled, self.stop_button.disabled = False, True

    def _on_trial(self, trial: pd.DataFrame) -> bool:
        self._screened.append(trial)
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_TRIAL_REDRAWS:
            self._show_results()
        return self._stopping.is_set()

    def _show_results(self) -> None:
        """Runs between measurements, in their thread, so that drawing never disturbs a timing."""
        new = as_live(concat([*self._finished, *self._screened])).assign(**{JUST_MEASURED: True})
        with self._lock:
            self.frame = _with_new_rows(self._earlier, new)
            self._updating = True
            try:
                for column, choice in self.lists.items():
                    self._settle()
                    latest = text_of(new[column].iloc[-1]) if column in new else None
                    if (wanted := EVERYTHING if column == "origin" else latest) in choice.options:
                        choice.value = wanted
            finally:
                self._updating = False
            if self._answer and not self._screened:
                self.answer.value = self._answer(new).html
            self.redraw()
        self.status.say(f"Measuring… {len(new)} so far")
        self._shown_at = time.monotonic()

    def _narrowed(self, rows: pd.DataFrame, texts: pd.Series, chosen: str) -> pd.DataFrame:
        """A search at a shape of the user's own keeps the recorded panel beside it, at that panel's first shape."""
        kept = texts == chosen
        if JUST_MEASURED in rows and "status" in rows and not rows["origin"][kept].str.startswith("recorded").any():
            recorded = rows["origin"].str.startswith("recorded")
            kept |= recorded & (texts == next(iter(texts[recorded]), None))
        return rows[kept]

    def _saved_text(self) -> str:
        return str(self.answer.value)

    def _page_form(self) -> dict[str, Any]:
        form = super()._page_form()
        return form | {"note": f"{form['note']} In the notebook, a form here measures your own values.".strip()}


def _with_new_rows(earlier: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Joins the rows, live ones first. New trials replace earlier ones of their problem, so that it has one winner."""
    if not len(earlier):
        return new
    earlier = earlier if "origin" in earlier else as_live(earlier)
    if "status" in new and "status" in earlier:
        keys = [name for name in ("origin", "arguments", *new.attrs["shape_keys"]) if name in earlier and name in new]
        problems = [pd.MultiIndex.from_frame(each[keys].map(text_of)) for each in (earlier, new)]
        earlier = earlier[~problems[0].isin(problems[1])]
    is_live = earlier["origin"].str.startswith("live")
    return concat([earlier[is_live], new, earlier[~is_live]])
