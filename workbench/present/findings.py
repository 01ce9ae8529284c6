"""Shows a notebook's computed conclusions."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from workbench.kernel.errors import WorkbenchError

# In an output's metadata, from where a report takes the sentences and the advice.
METADATA_KEY = "workbench_findings"
ADVICE_KEY = "workbench_advice"


@dataclass(frozen=True)
class Findings:
    """Conclusions, as `findings` returns them. They can be iterated over as sentences, and joined with `+`.

    Attributes:
        sentences: The answer.
        advice: What to do about it.
        table: The numbers that the sentences cite.
    """

    sentences: tuple[str, ...]
    advice: str = ""
    table: pd.DataFrame | None = field(default=None, compare=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.sentences)

    def __add__(self, other: Iterable[str]) -> "Findings":
        return Findings((*self, *other))

    @property
    def html(self) -> str:
        """The card that a notebook shows. All text in it stays text, dollar signs too."""
        parts = [f"<p style='margin: 0.4em 0'>{html.escape(each)}</p>" for each in self.sentences]
        if self.advice:
            parts.append(f"<p style='margin: 0.4em 0'><b>What to do:</b> {html.escape(self.advice)}</p>")
        if self.table is not None and len(self.table):
            parts.append(f"<div style='overflow-x: auto'>{self.table.to_html(index=False, border=0, na_rep='')}</div>")
        look = "border-left: 4px solid #0072B2; padding: 0 1em; line-height: 1.5"
        classes = "findings jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore"
        return f"<div class='{classes}' style='{look}'>{''.join(parts)}</div>"

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"text/html": self.html, "text/plain": "\n".join(filter(None, [*self.sentences, self.advice]))}
        return data, {METADATA_KEY: list(self.sentences), ADVICE_KEY: self.advice}


def findings(sentences: str | Iterable[str], *, advice: str = "", table: pd.DataFrame | None = None) -> Findings:
    """Shows sentences as a conclusion. A report puts a notebook's first one at the top of its page and in the index.

    Args:
        sentences: The answer, as plain text.
        advice: What to do about it.
        table: The numbers that the sentences cite, to show under them.
    """
    if not isinstance(table, pd.DataFrame | None):
        raise WorkbenchError(f"table= takes a frame, not a {type(table).__name__}.")
    if isinstance(sentences, Findings):
        return Findings(sentences.sentences, advice or sentences.advice, sentences.table if table is None else table)
    return Findings((sentences,) if isinstance(sentences, str) else tuple(map(str, sentences)), advice, table)
