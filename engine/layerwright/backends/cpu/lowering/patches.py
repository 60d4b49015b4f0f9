"""The windows of a batch of images, a cache-sized block at a time, with padding supplied in scratch memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from layerwright.backends.cpu.lowering.maps import View, copy, fill_words
from layerwright.backends.cpu.lowering.products import Stretch
from layerwright.backends.cpu.lowering.sink import Rows
from layerwright.backends.cpu.program import Index, Part, Program, split
from layerwright.core.shapes import Shape, ceil_div
from layerwright.ops.spatial import Pair, Window


class Band(NamedTuple):
    """The extent of a task's part: some lines of some images."""

    images: int
    first_line: int
    lines: int


class Staged(NamedTuple):
    """A block of windows: a view of their corners by image, line, pixel and channel."""

    corners: View
    first: Index
    rows: Rows


def upright(window: Window, *shapes: Shape) -> tuple[Window, list[Shape]]:
    """Turns sequences, which are one line high, into columns: blocks are made of lines."""
    if any(shape[1] > 1 for shape in shapes) or window.span(0) > 1:
        return window, list(shapes)
    turned = Window(**{name: pair[::-1] for name, pair in vars(window).items()})
    return turned, [(shape[0], shape[2], shape[1], shape[3]) for shape in shapes]


@dataclass(frozen=True)
class Patches:
    """Window (y, x) of `grid` has its corner at (y, x) * stride - before, and its elements at `taps` from there."""

    address: Index
    shape: Shape
    channels: int
    """Of one group."""
    grid: Pair
    stride: Pair
    before: Pair
    taps: Sequence[Pair]
    fill: float = 0.0
    result_rows: tuple[int, int, int, int] | None = None
    """Where results belong if not in order: the first row, then the rows from image, line and pixel to the next."""

    @classmethod
    def of(cls, address: Index, window: Window, image: Shape, result: Shape, groups: int = 1) -> "Patches":
        window, (image, result) = upright(window, image, result)
        return cls(
            address, image, image[3] // groups, (result[1], result[2]), window.stride, window.before, window.taps
        )

    def filled(self, value: float) -> "Patches":
        return replace(self, fill=value)

    @property
    def count(self) -> int:
        return self.shape[0] * self.grid[0] * self.grid[1]

    def reach(self, axis: int, windows: int) -> int:
        return (windows - 1) * self.stride[axis] + 1 + max((tap[axis] for tap in self.taps), default=0)

    @property
    def is_padded(self) -> bool:
        ends = (self.reach(axis, self.grid[axis]) - self.before[axis] > self.shape[1 + axis] for axis in (0, 1))
        return max(self.before) > 0 or any(ends)

    @property
    def pitch(self) -> tuple[int, int]:
        """Words from one line, and from one pixel, to the next in the memory that windows are read from."""
        if self.is_padded:
            return self.reach(1, self.grid[1]) * self.channels, self.channels
        return self.shape[2] * self.shape[3], self.shape[3]

    @property
    def tap_offsets(self) -> list[int]:
        return [down * self.pitch[0] + across * self.pitch[1] for down, across in self.taps]

    @property
    def element_offsets(self) -> np.ndarray:
        return np.add.outer(np.array(self.tap_offsets, int), np.arange(self.channels)).ravel()

    def tap_views(self, staged: Staged) -> list[View]:
        return [View(staged.corners.address + offset, staged.corners.strides) for offset in self.tap_offsets]

    def split(self, parts: int) -> Sequence[Part]:
        """By images; by lines too if there are fewer images than parts."""
        bands = split(self.grid[0], ceil_div(parts, self.shape[0]))
        return [
            Part(images.start, Band(images.extent, *band[:2]))
            for images in split(self.shape[0], parts)
            for band in bands
        ]

    def extent(self, part: Part) -> Part:
        band, (lines, pixels) = part.extent, self.grid
        return Part((part.start * lines + band.first_line) * pixels, band.images * band.lines * pixels)

    def staged(self, program: Program, part: Part, size: int, group: Index = 0) -> Iterator[Staged]:
        """Blocks of about `size` windows: several whole images, or a few lines of one."""
        band, (lines, pixels) = part.extent, self.grid
        together = max(1, min(size // (lines * pixels), band.images)) if band.lines == lines else 1
        height = ceil_div(band.lines, max(1, round(band.lines * pixels / size)))
        image_words = self.reach(0, height) * self.pitch[0]
        scratch = program.scratch(together * image_words) if self.is_padded else 0
        first_row, *steps = self.result_rows or (0, lines * pixels, pixels, 1)
        for run, count, block_lines in self._runs(band.first_line, band.lines, height):
            top = run * self.stride[0] - self.before[0]
            if self.is_padded:
                fill_words(program, scratch, together * image_words, self.fill)
            for images in program.blocks(Part(part.start, band.images), together):
                for index in program.loop(count):
                    line = run + index * height
                    corners = self._source(images.start, line * self.stride[0] - self.before[0], group)
                    if self.is_padded:
                        staging = View(scratch, (image_words, *self.pitch, 1))
                        self._stage(program, corners, staging, images.extent, top, self.reach(0, block_lines))
                        corners = staging
                    strides = (corners.strides[0], *(self.stride[axis] * self.pitch[axis] for axis in (0, 1)), 1)
                    rows = Rows(
                        first_row + images.start * steps[0] + line * steps[1],
                        (images.extent, block_lines, pixels),
                        tuple(steps),
                    )
                    yield Staged(View(corners.address, strides), (images.start * lines + line) * pixels, rows)

    def _runs(self, first_line: int, lines: int, height: int) -> list[list[int]]:
        """(first line, blocks, lines in each). Neighbouring blocks that meet no padding above or below share a loop."""
        runs: list[list[int]] = []
        previous_inside = False
        for line in range(first_line, first_line + lines, height):
            count, top = min(height, first_line + lines - line), line * self.stride[0] - self.before[0]
            inside = count == height and top >= 0 and top + self.reach(0, count) <= self.shape[1]
            if inside and previous_inside:
                runs[-1][1] += 1
            else:
                runs.append([line, 1, count])
            previous_inside = inside
        return runs

    def _source(self, image: Index, top: Index, group: Index) -> View:
        """The images from a window's corner, which may lie in the padding."""
        _, height, width, channels = self.shape
        corner = ((image * height + top) * width - self.before[1]) * channels + group * self.channels
        return View(self.address + corner, (height * width * channels, width * channels, channels, 1))

    def _stage(self, program: Program, source: View, staging: View, images: int, top: int, lines: int) -> None:
        down, across = max(-top, 0), max(self.before[1], 0)
        height = min(lines, self.shape[1] - top) - down
        width = min(self.reach(1, self.grid[1]), self.shape[2] + self.before[1]) - across
        if height > 0 and width > 0:
            views = (view.moved(1, down).moved(2, across) for view in (source, staging))
            copy(program, (images, height, width, self.channels), *views)

    def stretches(self, program: Program, part: Part, size: int, group: Index) -> Iterator[Stretch]:
        for corners, first, rows in self.staged(program, part, size, group):
            offsets = np.tensordot(corners.strides[:3], np.indices(rows.counts), 1).ravel()
            yield Stretch(first, rows.total, corners.address, program.table(offsets), rows)


def phases(
    address: Index, window: Window, image: Shape, upstream: Shape, groups: int
) -> Iterator[tuple[Patches, list[int]]]:
    """Pixels at the same position within a stride are reached by the same taps: each such phase is a plain convolution.

    Gives the upstream gradient's windows for each phase, and the numbers of the taps that they meet.
    """
    window, (image, upstream) = upright(window, image, upstream)
    (_, height, width, _), (down, across) = image, window.stride
    for y, x in product(range(min(down, height)), range(min(across, width))):
        reaches = ((y + window.before[0] - tap[0], x + window.before[1] - tap[1]) for tap in window.taps)
        taps = {
            i: (dy // down, dx // across) for i, (dy, dx) in enumerate(reaches) if not dy % down and not dx % across
        }
        top, left = (min((tap[axis] for tap in taps.values()), default=0) for axis in (0, 1))
        patches = Patches(
            address,
            upstream,
            upstream[3] // groups,
            grid=(ceil_div(height - y, down), ceil_div(width - x, across)),
            stride=(1, 1),
            before=(-top, -left),
            taps=[(dy - top, dx - left) for dy, dx in taps.values()],
            result_rows=(y * width + x, height * width, down * width, across),
        )
        yield patches, list(taps)
