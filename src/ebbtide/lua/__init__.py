"""Health checks written in Lua: running them, and fetching and finding those that Argo CD bundles."""
