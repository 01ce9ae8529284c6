"""Figures: each is a plain function from a frame to a matplotlib Figure, whose title states the finding."""

from workbench.present.figures.heat_maps import heat_map as heat_map
from workbench.present.figures.parameters import time_against as time_against
from workbench.present.figures.rooflines import roofline as roofline
from workbench.present.figures.speedups import speedups as speedups
