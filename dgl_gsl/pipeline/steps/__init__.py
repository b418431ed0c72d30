"""The steps, one in each file. A step is any callable from `State` to `State`."""
