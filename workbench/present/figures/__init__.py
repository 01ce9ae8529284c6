"""Plots of results. Each function takes a frame and returns a matplotlib Figure whose title states the finding."""

from workbench.present.figures.answers import answer as answer
from workbench.present.figures.captures import kernel_times as kernel_times
from workbench.present.figures.dispatch import dispatch_answer as dispatch_answer
from workbench.present.figures.dispatch import losses as losses
from workbench.present.figures.gains import gain as gain
from workbench.present.figures.gains import side_by_side as side_by_side
from workbench.present.figures.heat_maps import heat_map as heat_map
from workbench.present.figures.importance import importance as importance
from workbench.present.figures.parallel import parallel_coordinates as parallel_coordinates
from workbench.present.figures.parameters import time_against as time_against
from workbench.present.figures.rooflines import roofline as roofline
from workbench.present.figures.searches import progress as progress
from workbench.present.figures.searches import samples as samples
from workbench.present.figures.shapes import scaling as scaling
from workbench.present.figures.slowdowns import slowdowns as slowdowns
from workbench.present.figures.speedups import speedups as speedups
