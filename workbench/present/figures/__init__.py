"""Figures: each is a plain function from a frame to a matplotlib Figure, whose title states the finding."""

from workbench.present.figures.parameters import time_against as time_against
from workbench.present.figures.speedups import speedups as speedups
