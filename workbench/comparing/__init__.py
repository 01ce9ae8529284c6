"""Timing two kernels in pairs, to say whether a change helped."""
