"""Training a wave function: a start for its phases, the climb, and the growth of its terms."""
