"""Other libraries, each set up to run at its best, as sides of a comparison."""
