"""A bundle that checks and times Ferrule on a GPU, where there is neither LLVM nor a network.

`build` and `sources` make the bundle. The other modules go into it, and need only NumPy, or
PyTorch where they say so.
"""
