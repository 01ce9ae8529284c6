"""What the functions in `ops` share: a call is planned once, and repeating it only moves data."""

import os
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

import workbench as wb
from workbench.model.arguments import as_kernels_read_it
from workbench.model.source import FilePath
from workbench.operators.fully_connected.weights import Int4Weights
from workbench.workflows.execute import Repeatable
from workbench.workflows.tuned import open_store, require_config

_KEPT_PLANS = 256
_plans: dict[Hashable, Repeatable] = {}
os.register_at_fork(after_in_child=_plans.clear)


def call(
    make_kernel: Callable[..., wb.Kernel],
    *arguments: object,
    device: wb.Device,
    store: FilePath | None,
    config: Mapping[str, Any] | None,
) -> np.ndarray:
    """The one output of `make_kernel(*arguments, device)`, in its tuned configuration.

    `make_kernel` is a module's function. In place of each array it gets a blank, which it must pass to the kernel as
    it is. So it sees nothing that isn't in its plan's key, and a plan can't go stale.
    """
    require_config(config)
    given = [as_kernels_read_it(each) if isinstance(each, np.ndarray) else each for each in arguments]
    results = open_store(store)
    state = results.state()
    key = (make_kernel, device, results, state, *map(_traits, (config, *given)))

    plan = _plans.get(key)
    if plan is None:
        blanked = [np.zeros(each.shape, each.dtype) if isinstance(each, np.ndarray) else each for each in given]
        kernel = make_kernel(*blanked, device)
        # A build with its sizes compiled in is worth its wait only where it was asked for or tuned.
        variant = wb.tuned_variant(kernel, device=device, store=store, config=config, at_new_shapes={"STATIC": False})
        plan = Repeatable(variant, device, _arrays(blanked))
        if len(_plans) >= _KEPT_PLANS:
            _plans.clear()
        if state is not None:
            _plans[key] = plan
    (output,) = plan(*_arrays(given)).values()
    return output


def _arrays(arguments: list[object]) -> list[np.ndarray]:
    return [each for each in arguments if isinstance(each, np.ndarray)]


def _traits(argument: Any) -> Hashable:
    """All that a plan can know of an argument."""
    match argument:
        case np.ndarray():
            return argument.shape, argument.dtype
        case wb.Constant() | Int4Weights():  # They never change, and no plan may keep their memory once they are gone.
            return weakref.ref(argument, lambda _: _plans.clear())
        case float():  # -0.0 equals 0.0, and NaN nothing.
            return argument.hex()
        case Mapping():
            return repr(dict(argument))
    return argument
