"""What every search does: it hands out each configuration at most once, the starting points first."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from workbench.kernel.space import Config, Space


class Search(ABC):
    """Proposes configurations (`ask`) and learns their costs (`tell`). Several may be asked before any is told."""

    def __init__(self, space: Space, start: Sequence[Config] = ()) -> None:
        self._space = space
        self._asked = np.zeros(len(space), bool)
        self._left = len(space)
        # A neighbouring shape's winner may be illegal at this shape.
        self._start = deque(dict.fromkeys(space.index(config) for config in start if config in space))

    def ask(self, count: int) -> list[Config]:
        """Returns up to `count` untried configurations: fewer, or none, once the space is used up."""
        configs = []
        for _ in range(min(count, self._left)):
            index = self._start.popleft() if self._start else self._choose()
            self._asked[index] = True
            self._left -= 1
            configs.append(self._space[index])
        return configs

    @abstractmethod
    def tell(self, config: Config, cost: float | None) -> None:
        """Records a result. Lower is better, and None is a failure."""

    @abstractmethod
    def _choose(self) -> int:
        """The index of a configuration that hasn't been asked. There is at least one."""


class OrderedSearch(Search):
    """Follows an order that is fixed beforehand."""

    def __init__(self, space: Space, order: Iterator[int], start: Sequence[Config] = ()) -> None:
        super().__init__(space, start)
        self._order = order

    def tell(self, config: Config, cost: float | None) -> None:
        """Results don't change the order."""

    def _choose(self) -> int:
        return next(index for index in self._order if not self._asked[index])
