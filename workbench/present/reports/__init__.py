"""Runs notebooks without a browser, and writes what they show as pages and plots."""
