"""The product's rules, as pure functions and data. Nothing here does any I/O."""
