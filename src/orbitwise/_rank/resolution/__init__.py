"""How closely the proxy model looks: the size of the sample, and windows of large images."""
