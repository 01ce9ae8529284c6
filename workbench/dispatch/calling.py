"""Runs a kernel as a function of arrays. A call is planned once, and repeating it only moves data."""

import os
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from cachetools import LRUCache

from workbench.devices.execute import Repeatable
from workbench.dispatch.tuned import require_config, tuned_variant
from workbench.kernel.arguments import as_kernels_read_it
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel
from workbench.kernel.source import FilePath
from workbench.store.store import DEFAULT_STORE, open_store

_plans: LRUCache[Hashable, Repeatable] = LRUCache(256)
os.register_at_fork(after_in_child=_plans.clear)


def call_tuned(
    make_kernel: Callable[..., Kernel],
    *arguments: object,
    device: Device,
    store: FilePath | None = DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
    at_new_shapes: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Runs `make_kernel(*arguments, device)` in its tuned configuration, and returns its one output.

    It is `execute(tuned_variant(...))`, but remembers the plan for later calls with the same shapes and types.

    Args:
        make_kernel: A function at a module's top level. In place of each array it gets zeros of the same shape and
            type, which it must pass to the kernel unchanged. So a remembered plan can't depend on the data.
        arguments: Arrays, and hashable values that never change, such as numbers or a `Constant`.
        device: From `find_device`.
        store: The results folder.
        config: A configuration to use in place of the stored one.
        at_new_shapes: As for `tuned_variant`.
    """
    require_config(config)
    given = [as_kernels_read_it(each) if isinstance(each, np.ndarray) else each for each in arguments]
    results = open_store(store)
    state = results.state()
    key = (make_kernel, device, results, state, *map(_traits, (config, at_new_shapes, *given)))

    plan = _plans.get(key)
    if plan is None:
        blanked = [np.zeros(each.shape, each.dtype) if isinstance(each, np.ndarray) else each for each in given]
        kernel = make_kernel(*blanked, device)
        variant = tuned_variant(kernel, device=device, store=store, config=config, at_new_shapes=at_new_shapes)
        plan = Repeatable(variant, device, _arrays(blanked))
        if state is not None:
            _plans[key] = plan
    (output,) = plan(*_arrays(given)).values()
    return output


def _arrays(arguments: list[object]) -> list[np.ndarray]:
    return [each for each in arguments if isinstance(each, np.ndarray)]


def _traits(argument: Any) -> Hashable:
    """Returns the part of an argument that a remembered plan depends on, as a cache key."""
    match argument:
        case np.ndarray():
            return argument.shape, argument.dtype

        case float():  # -0.0 equals 0.0, and NaN nothing.
            return argument.hex()
        case Mapping():
            return repr(dict(argument))
    if type(argument).__hash__ is object.__hash__ and hasattr(argument, "__weakref__"):
        # Such as weights, whose memory no plan may keep once they are gone.
        return weakref.ref(argument, lambda _: _plans.clear())
    return argument
