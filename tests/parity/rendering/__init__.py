"""Inputs for the comparison of rendered manifests, and the means to render them with both tools."""
