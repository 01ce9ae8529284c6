"""Search strategies, which choose the next configuration to measure and do no I/O."""
