"""Types and services that every other layer stands on."""
