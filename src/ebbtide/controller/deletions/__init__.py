"""Applications that are leaving: one order among them all, and one graph for each cluster."""
