"""What the package asks of its process: helper threads, and PyTorch's global state."""
