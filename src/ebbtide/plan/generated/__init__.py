"""Generated values: those that differ between two renders of the same input, and so keep their live ones."""
