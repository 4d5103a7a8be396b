"""What argocd-server reads from Redis: each app's tree and managed resources, and each cluster's state."""
