"""States and gates as users name them."""
