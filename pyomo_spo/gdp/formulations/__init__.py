"""The ways to write the lower level into the training block. Each is a ``Formulation``, and ``choice`` picks one."""
