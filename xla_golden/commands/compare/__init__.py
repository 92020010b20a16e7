"""`compare`: what two configs, platforms or builds make of the same cases."""
