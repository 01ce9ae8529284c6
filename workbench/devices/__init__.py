"""Finding devices, and keeping their worker processes alive."""
