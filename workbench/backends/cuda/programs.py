"""Finds NVIDIA's command-line tools."""

import shutil


def find_program(name: str) -> str | None:
    """Returns a tool's path: on PATH, or else in a pip package, a conda environment or the toolkit."""
    from cuda import pathfinder

    return shutil.which(name) or pathfinder.find_nvidia_binary_utility(name)
