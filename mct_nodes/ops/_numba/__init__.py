"""The parts of the numba kernels. Importing any module here imports numba."""
