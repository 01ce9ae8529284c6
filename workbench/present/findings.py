"""A notebook's computed conclusions."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

# In an output's metadata, where a report finds the sentences.
METADATA_KEY = "workbench_findings"


@dataclass(frozen=True)
class Findings:
    sentences: tuple[str, ...]

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        paragraphs = "".join(f"<p style='margin: 0.3em 0'>{html.escape(each)}</p>" for each in self.sentences)
        box = f"<div class='tex2jax_ignore' style='border-left: 4px solid #0072B2; padding: 0 1em'>{paragraphs}</div>"
        return {"text/html": box, "text/plain": "\n".join(self.sentences)}, {METADATA_KEY: list(self.sentences)}


def findings(sentences: str | Iterable[str]) -> Findings:
    """Shows sentences as a notebook's conclusion. They stay plain text."""
    return Findings((sentences,) if isinstance(sentences, str) else tuple(sentences))
