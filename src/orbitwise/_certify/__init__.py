"""What can be proven about the error?"""

from orbitwise._certify.api import Certificate, certify

__all__ = ["Certificate", "certify"]
