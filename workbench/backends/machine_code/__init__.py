"""Reads what compilers put out: their code, the kinds of its instructions, and their remarks."""
