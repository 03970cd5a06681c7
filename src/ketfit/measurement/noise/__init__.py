"""How counts scatter about what a state predicts."""
