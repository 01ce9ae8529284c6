"""Converts ONNX models to f16, keeping in f32 what needs it. See docs/precision.md."""

from importlib.util import find_spec
from typing import NoReturn

from workbench.kernel.errors import WorkbenchError

__all__ = [
    "POLICIES",
    "ToleranceError",
    "convert_file",
    "evaluate",
    "ltx_video_inputs",
    "ltx_video_model",
    "report",
    "spectral_error",
    "to_fp16",
]

if find_spec("onnx"):
    from workbench.precision.convert import convert_file, to_fp16
    from workbench.precision.ltx_video import ltx_video_inputs, ltx_video_model
    from workbench.precision.measure import evaluate
    from workbench.precision.metrics import spectral_error
    from workbench.precision.policies import POLICIES
    from workbench.precision.report import report
    from workbench.precision.search import ToleranceError
else:
    # Importing must still work, because `help(workbench)` and tab completion import every submodule.
    def __getattr__(name: str) -> NoReturn:
        if name not in __all__:
            raise AttributeError(name)
        raise WorkbenchError(
            'Converting models needs the onnx extra. In a clone of the project, run: pip install ".[onnx]"'
        )
