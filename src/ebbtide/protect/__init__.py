"""A validating webhook that holds other tools' deletions back until they are safe."""
