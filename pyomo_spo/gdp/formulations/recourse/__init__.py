"""The complementarity formulation for an LP whose right-hand sides are predicted."""
