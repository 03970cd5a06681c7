"""Gate set tomography."""
