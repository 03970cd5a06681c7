"""What users call: fit_state and its siblings."""
