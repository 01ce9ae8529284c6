"""Finding a kernel's fastest configuration, at one shape or several."""
