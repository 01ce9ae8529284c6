"""Where the kernels, notebooks and recorded results that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

BUNDLED_KERNELS = _ROOT / "kernels_cl"
"""The folder of the bundled operators' kernels."""
PUBLIC_HEADERS = BUNDLED_KERNELS / "include"
NOTEBOOKS = _ROOT / "notebooks"
REFERENCE_RESULTS = _ROOT / "results" / "reference"
