"""How do the images in the field differ from the training set, and which steps reach them?"""

from orbitwise._field.api import Field, FieldStudy, study_field

__all__ = ["Field", "FieldStudy", "study_field"]
