"""From cells, pixels and labels to the numbers that a network reads."""
