"""Running ApplicationSets. They choose which Applications leave, and `deletions` decides in what order."""
