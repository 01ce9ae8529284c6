"""Tells which tuner wrote a file, by its content."""

from workbench.kernel.documents import parse_json, read_text
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.store.formats.clblast import read_clblast
from workbench.store.formats.kernel_tuner import parse_interrupted, read_cache
from workbench.store.formats.ktt import read_ktt
from workbench.store.formats.recording import Malformed, Result
from workbench.store.formats.t4 import read_t4


def read_results(path: FilePath) -> list[Result]:
    """Returns the results in a T4, Kernel Tuner, KTT or CLBlast file, plain or gzipped."""
    text = read_text(path)
    try:
        document = parse_json(text, path)
    except WorkbenchError:
        if (document := parse_interrupted(text)) is None:
            raise
    keys = document if isinstance(document, dict) else {}
    if "ConfigurationSpace" in keys:
        raise WorkbenchError(f"'{path}' is a T1 problem, which has no results: read it with Space.from_t1.")
    for key, kind, read in (
        ("tune_params_keys", "Kernel Tuner cache", read_cache),
        ("kernel_family", "CLBlast tuner file", read_clblast),
        ("Results", "KTT file", read_ktt),
        ("results", "T4 file", read_t4),
    ):
        if key in keys:
            try:
                return read(document)
            except Malformed as fault:
                raise WorkbenchError(f"'{path}' looks like a {kind}, but {fault}.") from None
    raise WorkbenchError(
        f"'{path}' is JSON, but neither a Kernel Tuner cache (it has no 'tune_params_keys') "
        "nor the results of T4, CLBlast or KTT (it has no 'results' or 'Results')."
    )
