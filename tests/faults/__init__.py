"""Ebbtide under faults: quick by default, and long with `--soak`. See docs/internals/promises.md."""
