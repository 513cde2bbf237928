"""The case calculus of Jeong et al. (2022): operations on piecewise functions. ``derive`` does not need it."""
