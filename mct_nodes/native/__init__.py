"""What the numba kernels share. Importing any module here imports numba."""
