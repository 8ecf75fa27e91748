"""The scale at which training sees an image."""

from typing import NamedTuple

from orbitwise._core.errors import Error, whole_number

LONGEST_SIDE = 2**14


class TrainingScale(NamedTuple):
    size: int | None = None
    """The side that a whole image is resized to; None if it stays as it is."""
    crop: int | None = None
    """The side of the windows that are then cut from it; None if it is used whole."""

    @classmethod
    def given(cls, size: int | None, crop: int | None) -> "TrainingScale | None":
        for flag, side in (("--train-size", size), ("--train-crop", crop)):
            if side is not None and whole_number(flag, side, least=8) > LONGEST_SIDE:
                raise Error(f"{flag} is over the limit of {LONGEST_SIDE:,} pixels. Lower it.")
        if size and crop and crop > size:
            raise Error(f"--train-crop {crop} is cut from --train-size {size}. Make it no larger.")
        return cls(size, crop) if size or crop else None

    def within(self, native: int) -> "TrainingScale":
        """A crop cannot show more than the image."""
        return self._replace(crop=self.crop and min(self.crop, self.size or native))

    @property
    def side(self) -> int:
        """Of what the model sees."""
        side = self.crop or self.size
        assert side is not None
        return side

    def __str__(self) -> str:
        images = f"images of {self.size} pixels" if self.size else "the images as they are"
        return f"crops of {self.crop} pixels from {images}" if self.crop else images
