"""The case calculus and Algorithm 2 of Jeong et al. (2022). The tests check the symbolic argmin against it."""
