"""The same inputs, given to the real Argo CD and to Ebbtide."""
