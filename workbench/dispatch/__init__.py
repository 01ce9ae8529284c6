"""Choosing a configuration from a shape: the decision tree, its conditions and its exports."""
