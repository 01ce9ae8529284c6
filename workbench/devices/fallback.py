"""Finds a configuration that launches, when a driver refuses an untuned one for its work-group size."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from workbench.kernel.kernel import Variant

_MOST_CONSIDERED = 5000


class Untuned(Variant):
    """A configuration that nobody chose or measured for this device and shape, so another may take its place."""


def work_group_items(variant: Variant) -> int:
    """Returns the size of the variant's largest work-group, or 0 if the driver chooses them all."""
    kernel, config = variant.kernel, variant.config
    launches = (each for each in kernel.launches if kernel.evaluate(each.when, config, f"when= of {each.entry}"))
    sizes = (kernel.evaluate(each.local_size, config, f"The local size of {each.entry}") for each in launches)
    return max((int(math.prod(np.ravel(size))) for size in sizes if size is not None), default=0)


def neighbours(variant: Variant) -> Iterator[Variant]:
    """Yields the space's configurations: first those that change the fewest parameters, by the fewest steps."""
    space = variant.kernel.space
    steps = np.abs(space.codes.astype(np.int32) - space.codes[space.index(variant.config)])
    order = np.lexsort((steps.sum(axis=1), np.count_nonzero(steps, axis=1)))
    return (Variant(variant.kernel, space[index], variant.device) for index in islice(order, 1, _MOST_CONSIDERED))
