"""Options that several subcommands share, and the parsing of `NAME=VALUE` lists."""

import ast
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.kernel.errors import WorkbenchError

Target = Annotated[
    str,
    typer.Argument(
        help="A bundled operator, such as softmax; FILE.py[:NAME] that defines a kernel; or a T1 FILE.json."
    ),
]
DeviceName = Annotated[str | None, typer.Option("--device", help="gpu, cpu, native, or part of a device's name.")]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", help="Such as rows=4096,cols=4096 or 4096x4096. May be repeated."),
]
StoreFolder = Annotated[Path, typer.Option("--store", help="The results folder.")]
Cold = Annotated[bool, typer.Option("--cold", help="Evict the caches before each sample.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="For the search and the order of samples.")]
Timeout = Annotated[float, typer.Option("--timeout", help="Seconds for one launch.")]
Scheduler = Annotated[str | None, typer.Option("--scheduler", help="Measure on the Dask cluster at this address.")]
Quick = Annotated[bool, typer.Option("--quick", help="Small shapes and few samples.")]

# Python would read a revision such as 1234e56 as a number.
_HEX_DIGEST = re.compile(r"[0-9a-f]{7,}")
_SIZES = re.compile(r"^\d+(\s*[xX\N{MULTIPLICATION SIGN}]\s*\d+)+")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")


def parse_values(text: str, positional: tuple[str, ...] = ()) -> dict[str, Any]:
    """Parses `a=1,b=x` into a dict. Values without a name take the names in `positional`, in order."""
    text = _SIZES.sub(lambda sizes: ",".join(re.findall(r"\d+", sizes[0])), text.strip())
    values = {}
    for position, item in enumerate(filter(None, map(str.strip, _COMMA_OUTSIDE_BRACKETS.split(text)))):
        name, equals, value = item.partition("=")
        if not equals and position >= len(positional):
            raise WorkbenchError(f"Can't read '{item}' in '{text}': write NAME=VALUE, with commas between.")
        values[name.strip() if equals else positional[position]] = parse_value(value.strip() if equals else item)
    return values


def parse_value(text: str) -> Any:
    """Parses a Python literal. Any other text is returned as it is."""
    if _HEX_DIGEST.fullmatch(text) and not text.isdigit():
        return text
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
