"""Renders runs, sweeps and comparisons as HTML for a notebook."""

import html
from collections.abc import Iterable, Sequence

import pandas as pd

_MOST_ROWS = 12
_HEADINGS = {
    "time_ms": "time (ms)",
    "gb_per_s": "GB/s",
    "gflop_per_s": "GFLOP/s",
    "energy_j": "energy (J)",
    **{f"{name}_ms": f"{name} (ms)" for name in ("a", "b", "total", "before", "after")},
    "global_size": "global size",
    "local_size": "local size",
}


def card(
    sentences: Iterable[str], table: pd.DataFrame | None = None, *, most_rows: int | None = _MOST_ROWS, more: str = ""
) -> str:
    """Returns escaped sentences, a table and `more` HTML. Its CSS classes stop MathJax from reading dollar signs."""
    parts = [f"<p style='margin: 0.3em 0'>{html.escape(each)}</p>" for each in sentences]
    if table is not None and len(table):
        shown = table.dropna(axis="columns", how="all").rename(columns=_HEADINGS)
        parts.append(shown.to_html(index=False, na_rep="", float_format=number_text, max_rows=most_rows, border=0))
    look = "border-left: 4px solid #0072B2; padding: 0 1em"
    return f"<div class='tex2jax_ignore mathjax_ignore' style='{look}'>{''.join(parts)}{more}</div>"


def trials_table(rows: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    return rows[
        [name for name in (*labels, "objective", "time_ms", "gb_per_s", "gflop_per_s", "energy_j") if name in rows]
    ]


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
