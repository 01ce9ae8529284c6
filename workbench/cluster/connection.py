"""Connects to a cluster, and checks that its workers run the same code as the caller."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from workbench.devices.environment import environment
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.kernel.language import source_suffixes

CONNECT_TIMEOUT_S = 5
_SHARED_LAYERS = ("kernel", "measuring", "backends", "worker", "devices", "cluster", "comparing")


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """Yields `client` itself, or for an address, a new client that is closed after the block."""
    try:
        from distributed import Client, Security
    except ImportError:
        raise WorkbenchError('A cluster needs the `cluster` extra: pip install ".[cluster]" in a clone.') from None
    if isinstance(client, Client):
        yield client
        return
    if not isinstance(client, str):
        raise WorkbenchError(f"client must be a Dask client or a scheduler's address, not a {type(client).__name__}.")
    if client.startswith("tls://") and not Security().get_tls_config_for_role("client")["ca_file"]:
        raise WorkbenchError(f"'{client}' needs Dask's TLS settings, and this machine has none. See docs/cluster.md.")
    try:
        own = Client(client, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        advice = "Is it running there, and are any TLS settings in place here?"
        raise WorkbenchError(f"Can't reach a Dask scheduler at '{client}': {error}. {advice}") from None
    with own:
        yield own


def living_workers(client: Any) -> list[str]:
    try:
        if client.status == "running":
            return sorted(client.nthreads())
    except OSError:
        pass
    raise WorkbenchError("The Dask scheduler can't be reached. What was measured is stored: the same call resumes.")


@cache
def code_version() -> tuple[str, str]:
    """Returns the release and a digest of the code, since two checkouts of one release can differ."""
    package = Path(__file__).parents[1]
    files = (file for layer in _SHARED_LAYERS for file in (package / layer).rglob("*"))
    sources = sorted(file for file in files if file.suffix in (".py", *source_suffixes()))
    return environment().get("kernel-workbench", ""), key_of([file.read_text("utf-8") for file in sources])[:8]


def require_same_code(client: Any, workers: Sequence[str]) -> None:
    release, digest = code_version()
    for worker, answer in client.run(code_version, workers=list(workers), on_error="return").items():
        if isinstance(answer, OSError):
            continue  # it has gone, and won't be used
        if isinstance(answer, Exception):
            theirs = f"has no usable kernel-workbench ({answer!r})"
        elif answer[1] != digest or (release and answer[0] and answer[0] != release):
            theirs = f"has another version of kernel-workbench ({' '.join(answer).strip()})"
        else:
            continue
        ours = f"{release} {digest}".strip()
        raise WorkbenchError(f"The worker {worker} {theirs}. Install this one ({ours}) there, and restart it.")
