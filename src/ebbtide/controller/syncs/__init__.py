"""Carrying out an Application's `operation`."""
