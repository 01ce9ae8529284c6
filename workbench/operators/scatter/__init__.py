"""ScatterElementsUpdate, with padded tensors and dynamic shapes."""
