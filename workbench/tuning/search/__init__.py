"""Which configuration to try next: ask and tell, with no I/O."""
