"""Comparing an Application with its source and its cluster, and noticing when that is due again."""
