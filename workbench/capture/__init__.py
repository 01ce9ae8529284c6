"""Capturing, tuning and changing the launches of an unmodified OpenCL application."""
