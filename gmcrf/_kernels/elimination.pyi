# Only other kernels use this one, through elimination.pxd.
