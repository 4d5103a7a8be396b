"""Moving Applications from Argo CD's controllers to Ebbtide's, and back."""
