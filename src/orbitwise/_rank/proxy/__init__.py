"""A proxy for a trained network: fixed features, averaged over orbits, fitted in closed form."""
