"""What torch.compile does with a function, step by step, beside eager mode."""
