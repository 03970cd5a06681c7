"""The parts of an apparatus. They go inside the likelihood, and the counts are never changed."""
