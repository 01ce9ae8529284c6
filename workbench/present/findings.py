"""A notebook's computed conclusions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from workbench.store.displays import card

# In an output's metadata, where a report finds the sentences.
METADATA_KEY = "workbench_findings"


@dataclass(frozen=True)
class Findings:
    sentences: tuple[str, ...]

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"text/html": card(self.sentences), "text/plain": "\n".join(self.sentences)}
        return data, {METADATA_KEY: list(self.sentences)}


def findings(sentences: str | Iterable[str]) -> Findings:
    """Shows sentences as a notebook's conclusion. They stay plain text. The first in a notebook is its headline."""
    return Findings((sentences,) if isinstance(sentences, str) else tuple(sentences))
