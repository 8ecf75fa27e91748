"""Many images, decoded in parallel to one size, channel count and scale."""

import os
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from orbitwise._core.dataset import Skipped, Stored, Tally
from orbitwise._core.errors import Error
from orbitwise._core.progress import progress
from orbitwise._io.faults import and_more, reason, require
from orbitwise._io.images.pictures import ImageContent, Picture, decode, strict_and_quiet
from orbitwise._io.images.planes import EIGHT_BITS_KEPT, Frame, Size, Sizing, resize_note
from orbitwise._io.images.tiffs import missing_package
from orbitwise._io.listing import DecodedItems, Decoding
from orbitwise._io.options import Limits
from orbitwise._io.trees import HEIC_SUFFIXES
from orbitwise._io.values import BYTES, ValueScale, doubted, scale_for, stated_scale

ImageStream = Callable[[], Generator[tuple[int, ImageContent | Error], None, None]]
"""Yields each image's place and content, in any order."""
Outcome = tuple[int, Picture | Error]

_MOST_THREADS = 16
_BATCH = 4  # images per task; one each would spend small images' time on the queue
_HUGE = 2**25  # pixels; such images are decoded one at a time
_MOST_NAMED = 10


class _NeedsResizing(Exception):
    """The images cannot stay at their own size."""


def read_images(
    where: str, names: Sequence[str], sources: ImageStream, decoding: Decoding
) -> DecodedItems:
    sizing, limits = decoding.sizing.for_count(len(names)), decoding.settings.limits
    # Such files are not bad, so --skip-bad must not drop them.
    if heic := next((name for name in names if name.lower().endswith(HEIC_SUFFIXES)), None):
        require("pi_heif", "heic", Path(where, heic))

    def attempt(target: Size | None, leave_out: dict[int, Error]) -> dict[int, Picture | Error]:
        decoder = _Decoder(target, sizing, limits)
        with closing(sources()) as stream:
            wanted = (entry for entry in stream if entry[0] not in leave_out)
            return {**leave_out, **decoder.run(where, wanted, len(names))}

    target = sizing.size
    try:
        outcomes = attempt(target, {})
    except _NeedsResizing:
        outcomes = attempt(target := sizing.fallback, {})
    faults = {place: o for place, o in sorted(outcomes.items()) if isinstance(o, Error)}
    if len(faults) == len(names) or (faults and not decoding.settings.skip_bad):
        raise _unreadable(where, names, faults)
    sizes = {o.size for o in outcomes.values() if isinstance(o, Picture)}
    if target and not sizing.size and sizing.target_for(sizes) is None:
        outcomes = attempt(None, faults)  # only a damaged file's size differed
    found = [(names[place], o) for place, o in sorted(outcomes.items()) if isinstance(o, Picture)]
    pictures = [picture for _, picture in found]

    channels = _channels(where, found)
    x, scale = _stack(where, pictures, channels, decoding)
    notes = [resize_note(sizes, x.shape[-2:], sizing.whole)] if sizing.target_for(sizes) else []
    if any(len(picture.planes) < channels for picture in pictures):
        notes.append("grey images repeated over three channels, to match the colour ones")
    return DecodedItems(
        x=torch.from_numpy(x),
        stored=_stored(pictures, scale),
        frames=[Frame(picture.size, picture.orientation) for picture in pictures],
        notes=(scale.note, *notes, *_remarks(where, found)),
        failed={place: Skipped(names[place], str(fault)) for place, fault in faults.items()},
    )


class _Decoder:
    """One pass over the images. With no ``target``, it stops at the first that needs resizing."""

    def __init__(self, target: Size | None, sizing: Sizing, limits: Limits) -> None:
        self.target, self.sizing, self.limits = target, sizing, limits
        self.first: dict[str, object] = {}
        self.alone = threading.Lock()

    def run(
        self, where: str, sources: Iterator[tuple[int, ImageContent | Error]], count: int
    ) -> dict[int, Picture | Error]:
        if self.target:
            self.limits.check_items(where, (count, *self.target), 1)
        done: dict[int, Picture | Error] = {}
        batches = self._in_parallel(sources)
        with strict_and_quiet(), progress("Decoding images", count) as advance, closing(batches):
            for batch in batches:
                done.update(batch)
                advance(len(batch))
                if isinstance(last := batch[-1][1], Picture):
                    self.limits.check_items(where, (count,), last.planes.nbytes)
        return done

    def _in_parallel(
        self, sources: Iterator[tuple[int, ImageContent | Error]]
    ) -> Generator[list[Outcome], None, None]:
        """Few batches wait at a time, so an archive is never in memory whole."""
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        pool = ThreadPoolExecutor(threads)
        waiting: deque[Future[list[Outcome]]] = deque()
        try:
            while batch := list(islice(sources, _BATCH)):
                waiting.append(pool.submit(self._batch, batch))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _batch(self, batch: list[tuple[int, ImageContent | Error]]) -> list[Outcome]:
        return [(place, s if isinstance(s, Error) else self._one(s)) for place, s in batch]

    def _one(self, source: ImageContent) -> Picture | Error:
        def admit(pixels: int, bands: int) -> None:
            self.limits.check_pixels(pixels)
            self.limits.check_memory("it", pixels * bands)
            if self.target is None and pixels > self.sizing.most_pixels:
                raise _NeedsResizing
            self._agree("pixels", pixels)
            if pixels > _HUGE:
                held.enter_context(self.alone)

        try:
            with ExitStack() as held:
                picture = decode(source, self.target, admit, self.sizing.whole)
        except _NeedsResizing:
            raise
        except Exception as fault:  # on damaged bytes, decoders raise nearly every exception
            return Error(reason(fault))
        self._agree("size", picture.size)
        return picture

    def _agree(self, what: str, value: object) -> None:
        if self.target is None and self.first.setdefault(what, value) != value:
            raise _NeedsResizing


def _unreadable(where: str, names: Sequence[str], faults: dict[int, Error]) -> Error:
    listed = [f"{Path(where, names[p])} ({f})" for p, f in islice(faults.items(), _MOST_NAMED)]
    more = and_more(len(faults) - len(listed))
    way_out = ", or pass --skip-bad to go on without them" if len(faults) < len(names) else ""
    return Error(f"Cannot read {', '.join(listed)}{more}. Repair or remove them{way_out}.")


def _channels(where: str, found: Sequence[tuple[str, Picture]]) -> int:
    example = {len(picture.planes): name for name, picture in reversed(found)}
    if len(example) > 1 and example.keys() != {1, 3}:
        few, many = min(example), max(example)
        raise Error(
            f"{where}: {example[many]} has {many} bands, and {example[few]} has {few}. "
            "Give every image the same bands."
        )
    return max(example)


def _stack(
    where: str, pictures: Sequence[Picture], channels: int, decoding: Decoding
) -> tuple[np.ndarray, ValueScale]:
    """Bytes and 16-bit samples carry their own scale. All other types share an inferred one."""
    types = {picture.stored.name for picture in pictures}
    free = [p for p in pictures if p.stored.name not in ("uint8", "uint16")]
    scale = (
        BYTES if types == {"uint8"} else ValueScale(65535, False, "16-bit values divided by 65535")
    )
    if free:
        span = min(p.span[0] for p in free), max(p.span[1] for p in free)
        whole = all(p.stored.kind != "f" for p in free)
        scale = scale_for(span, whole=whole, like=decoding.like)
    if len(types) > 1 and "uint8" in types:
        scale = ValueScale(scale.full, False, f"{scale.note}, and 8-bit values by 255")
    span = min(p.span[0] for p in pictures), max(p.span[1] for p in pictures)
    if white := decoding.settings.white_level:
        scale = stated_scale(span, white)
    elif len(types) == 1 and decoding.like is None:
        scale = doubted(scale, span)
    shape = (len(pictures), channels, *pictures[0].planes.shape[1:])
    decoding.settings.limits.check_items(where, shape, 1 if scale.is_8_bit else 4)
    x = np.empty(shape, np.uint8 if scale.is_8_bit else np.float32)
    for item, picture in zip(x, pictures, strict=True):
        item[:] = picture.planes
        if white:  # 16-bit planes are in [0, 1] by now
            item *= (65535 if picture.stored == np.uint16 else 1) / white
        elif not scale.is_8_bit and picture.stored != np.uint16:
            item /= 255 if picture.stored == np.uint8 else scale.full
    return x, scale


def _stored(pictures: Sequence[Picture], scale: ValueScale) -> Stored:
    return Stored(
        sizes=_tally(f"{p.size[0]}×{p.size[1]}" for p in pictures),
        depths=_tally(picture.depth for picture in pictures),
        low=min(picture.span[0] for picture in pictures),
        high=max(picture.span[1] for picture in pictures),
        divisor=float(scale.full),
        turned=sum(picture.orientation > 1 for picture in pictures),
        side=int(np.median([min(picture.size) for picture in pictures])),
    )


def _tally(names: Iterable[str]) -> tuple[Tally, ...]:
    return tuple(Tally(name, count) for name, count in Counter(names).most_common())


def _remarks(where: str, found: Sequence[tuple[str, Picture]]) -> Iterator[str]:
    for remark in sorted({picture.remark for _, picture in found if picture.remark}):
        files = [name for name, picture in found if picture.remark == remark]
        note = f"{files[0]}{and_more(len(files) - 1)} {remark}"
        if remark == EIGHT_BITS_KEPT:
            is_tiff = files[0].lower().endswith((".tif", ".tiff"))
            way_out = f"Full depth needs {missing_package()}" if is_tiff else "Use PNG or TIFF."
            warnings.warn(f"{where}: {note}. {way_out}", stacklevel=2)
        yield note
