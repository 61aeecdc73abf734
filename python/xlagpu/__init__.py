"""Export JAX functions as XLA GPU executables, and run them without JAX."""
