"""The provers: methods that raise the lower bound on regret."""
