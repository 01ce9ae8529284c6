"""Finds the parameters that change nothing about a kernel's code, sizes or data.

Only the device's own preprocessor knows which code is live. So a parameter in doubt is defined as a token that no
program can hold: if the source still builds, its value is never used.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from workbench.devices.pool import TrialQueue
from workbench.devices.screener import Screener
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.plan import Job
from workbench.kernel.space import Config
from workbench.measuring.trial import Failure
from workbench.tuning.tasks import TaskMaker

_POISON = "@"
_MOST_BUILDS = 16  # For one parameter. One that would need more is not reported.
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_QUOTING_MACRO = re.compile(r"#\s*define\s+\w+\(.*[^#\n]# *\w")


def parameters_without_effect(
    kernel: Kernel, configs: Sequence[Config], tasks: TaskMaker, queue: TrialQueue
) -> tuple[str, ...]:
    """Returns the parameters whose value makes no difference to any of `configs`, which have all been built."""
    text = _COMMENT_OR_STRING.sub(" ", kernel.source.text.replace("\\\n", ""))
    used, directing = _words(text)
    words, pastes = set(re.findall(r"\w+", text)), "##" in text
    if _QUOTING_MACRO.search(text):  # In a string, the poison would build.
        used = words
    found = []
    for name, values in kernel.space.values.items():
        if len(values) < 2 or name in used or _changes_plan(kernel, name, configs, tasks):
            continue
        # One build stands for all that take the same branches of the preprocessor.
        probes: dict[object, Job] = {}
        for job in map(tasks.job, configs):
            others = [each for each in job.build.defines if each[0] != name]
            if len(others) < len(job.build.defines):
                pieces = words.union(*(re.findall(r"\w+", value) for _, value in others))
                branches = _deciding(others, directing, pastes) if _may_form(name, pieces, pastes) else ()
                probes.setdefault(branches, replace(job, build=replace(job.build, defines=(*others, (name, _POISON)))))
        jobs = list(probes.values())
        if not jobs or (len(jobs) <= _MOST_BUILDS and queue.on_one_device(partial(_all_build, jobs), jobs)):
            found.append(name)
    return tuple(found)


def _words(text: str) -> tuple[set[str], set[str]]:
    """Returns the words that are compiled unconditionally, and those that may decide what else is."""
    used: set[str] = set()
    directing: set[str] = set()
    depth = 0
    for line in text.splitlines():
        words = re.findall(r"\w+", line)
        if line.lstrip().startswith("#") and words:
            depth += words[0].startswith("if") - (words[0] == "endif")
            directing.update(words)
        elif depth == 0:
            used.update(words)
    return used, directing


def _may_form(name: str, words: set[str], pastes: bool) -> bool:
    """Whether the name is one of the words or, where tokens are pasted, several of them in a row."""
    ends = {0}
    for end in range(1, len(name) + 1) if pastes else [len(name)]:
        if any(name[start:end] in words for start in ends):
            ends.add(end)
    return len(name) in ends


def _deciding(defines: list[tuple[str, str]], directing: set[str], pastes: bool) -> tuple[tuple[str, str], ...]:
    """Returns the defines that may decide which code is compiled. A value that isn't a number may name a macro."""
    return tuple((name, value) for name, value in defines if pastes or name in directing or not value.isdigit())


def _changes_plan(kernel: Kernel, name: str, configs: Sequence[Config], tasks: TaskMaker) -> bool:
    """Whether the parameter changes a size, an argument or another define. True too if it can't vary alone."""

    def rest(config: Config) -> tuple[str, str]:
        job = tasks.job(config)
        others = tuple(each for each in job.build.defines if each[0] != name)
        return replace(job.plan, build_key="").key, replace(job.build, defines=others).key

    varied = False
    for config in {tuple((config | {name: None}).values()): config for config in configs}.values():
        for value in kernel.space.values[name]:
            if value != config[name] and (other := config | {name: value}) in kernel.space:
                varied = True
                try:
                    if rest(other) != rest(config):
                        return True
                except WorkbenchError:  # One of the user's functions fails for a value that was never tried.
                    return True
    return not varied


def _all_build(jobs: list[Job], screener: Screener) -> bool:
    try:
        return not any(_POISON in screener.session.built(job).log for job in jobs)
    except Failure:
        return False
