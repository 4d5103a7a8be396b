"""Rendering through Argo CD's repo server. Only `address` and `settings` do without grpcio and protobuf."""
