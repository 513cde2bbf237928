"""What branch and cut is made of: literals, the conflicts among them with their certificates, and the master LP."""
