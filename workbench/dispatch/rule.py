"""A self-contained dispatch rule: a tree, its configurations, and the condition (guard) under which each is legal."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from workbench.dispatch.formulas import Formula, Shape, as_python, evaluate
from workbench.dispatch.launches import Launches
from workbench.dispatch.tree import Branch, Tree, leaves
from workbench.kernel.space import Config


@dataclass(frozen=True)
class Rule:
    """All that an export holds. `shape_types` maps each key of a shape to int, float, bool or str."""

    name: str
    shape_types: dict[str, type]
    tree: Tree
    configs: tuple[Config, ...]
    guards: tuple[Formula, ...]
    device: str = ""
    launches: tuple[Launches, ...] = ()
    """Each configuration's. They are left out for a kernel that has no sizes, as in C."""

    def trimmed(self) -> "Rule":
        """Returns the rule without the configurations that no shape can reach."""
        tree, guards = self.tree, self.guards
        fallbacks: list[int] = []
        if any(guards[leaf] is not True for leaf in leaves(tree.root)):
            for choice in tree.fallbacks:
                if guards[choice] is not False and all(
                    guards[earlier] not in (True, guards[choice]) for earlier in fallbacks
                ):
                    fallbacks.append(choice)
        used = list(dict.fromkeys([*leaves(tree.root), *fallbacks]))

        def renumbered(node: Branch | int) -> Branch | int:
            if isinstance(node, Branch):
                return Branch(node.test, renumbered(node.then), renumbered(node.otherwise))
            return used.index(node)

        return Rule(
            self.name,
            self.shape_types,
            Tree(renumbered(tree.root), tuple(map(used.index, fallbacks))),
            tuple(self.configs[each] for each in used),
            tuple(guards[each] for each in used),
            self.device,
        )

    def pick(self, shape: Shape) -> Config | None:
        """Returns what an export would: the first choice whose guard holds, or None."""
        legal = (choice for choice in self.tree.choices(shape) if evaluate(self.guards[choice], shape))
        return next((self.configs[choice] for choice in legal), None)

    @property
    def may_find_none(self) -> bool:
        return all(self.guards[each] is not True for each in self.tree.fallbacks) and any(
            self.guards[leaf] is not True for leaf in leaves(self.tree.root)
        )


def device_names(rules: list[Rule]) -> dict[str, int]:
    """Returns the rule for each device's full name, and for the driver's name for it, which lacks the runtime."""
    names = {rule.device: number for number, rule in enumerate(rules)}
    for number, rule in enumerate(rules):
        names.setdefault(re.sub(r" \((?:[^()]|\([^()]*\))*\)$", "", rule.device), number)
    return names


def outline(
    node: Branch | int, leaf_lines: Callable[[int], list[str]], name_of: Callable[[str], str] = str
) -> Iterator[str]:
    """Yields a tree as lines of Python's `if`, `elif` and `else`."""
    keyword = "if"
    while isinstance(node, Branch):
        yield f"{keyword} {as_python(node.test, name_of)}:"
        yield from indented(outline(node.then, leaf_lines, name_of))
        node, keyword = node.otherwise, "elif"
    if keyword == "if":
        yield from leaf_lines(node)
    else:
        yield "else:"
        yield from indented(leaf_lines(node))


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]
