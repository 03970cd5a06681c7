"""A few long kets, followed by noise."""
