"""Whether a deletion that another tool asks for must wait. The same needs decide it that order a plan."""
