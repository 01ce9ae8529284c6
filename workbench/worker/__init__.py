"""The child process that builds and runs kernels. It imports the model only."""
