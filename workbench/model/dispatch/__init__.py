"""Rules from a shape to a configuration: learning one, and the constraints that guard it."""
