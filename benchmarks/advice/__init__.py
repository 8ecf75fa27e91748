"""Whether the advice holds once networks are trained."""
