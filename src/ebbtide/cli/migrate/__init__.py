"""`ebbtide migrate`."""
