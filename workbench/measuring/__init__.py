"""Tolerances, statistics, screening and confirmation, as pure code that touches no device."""
