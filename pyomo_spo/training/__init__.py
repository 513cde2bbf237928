"""Training: the tuned path of ``fit``, and ``solve`` for models that hold training blocks."""
