"""Array types, validation, paths, CSV output, threads, progress, JIT compilation and the result cache."""
