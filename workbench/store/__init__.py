"""Stored results: their records, their frames, and other tuners' formats."""
