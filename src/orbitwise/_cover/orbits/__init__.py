"""Orbit distances and their shortest-path closure (Zhu, An and Huang 2021)."""
