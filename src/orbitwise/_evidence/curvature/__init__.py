"""The Laplace approximation to a network's evidence, and three ways to get its curvature."""
