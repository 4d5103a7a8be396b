"""Rendering through Argo CD's repo server."""
