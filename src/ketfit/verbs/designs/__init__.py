"""An experiment that is still to be done: its settings, their shots, its circuits, and reading what came back."""
