//! Builds, caches and inspects kernels.
