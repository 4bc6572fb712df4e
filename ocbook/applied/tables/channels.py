"""From an export's blocks to the channels that the user names."""

from __future__ import annotations

import re
import warnings
from bisect import bisect
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ocbook.applied.tables.blocks import Block, find_blocks
from ocbook.applied.tables.captions import CHANNEL, PLATE, TIME
from ocbook.applied.tables.header import count_values, loose
from ocbook.applied.tables.positions import Lines, filled, grid_corners
from ocbook.applied.tables.reads import rough_times
from ocbook.core.base import listed

NO_TIME = r"[0:.,]+s?"
TITLE_WORDS = 3  # more make a note, even if they mention a channel


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel's reads of one plate.

    Attributes:
        title: What the export calls it, which may be nothing.
        name: The title, with a number if another channel has the same.
        number: Its place among the channels of the file.
        section: Its sheet, and how many lines above it speak of a plate. Channels of one title are
            different plates only in different sections.
    """

    title: str
    name: str
    number: int
    section: tuple[str, int]
    block: Block


def find_channels(sheets: dict[str, Lines]) -> list[Channel]:
    """Every channel that was read more than once."""
    found: list[Channel] = []
    kinetic = {sheet: blocks for sheet, lines in sheets.items() if (blocks := find_blocks(lines))}
    for sheet, blocks in kinetic.items():
        plates = [row for row, cells in sheets[sheet] if PLATE.match(filled(cells)[0])]
        for title, block in chain(*map(_unstacked, blocks)):
            title = title or (sheet if len(kinetic) > 1 else "")
            if block.time.nunique() > 1:
                section = sheet, bisect(plates, block.row)
                found.append(Channel(title, title, len(found) + 1, section, block))
    if not found:
        raise ValueError(_no_block(sheets))
    counts = Counter(each.title for each in found)
    return [
        replace(each, name=f"{each.title} #{each.number}".strip())
        if counts[each.title] > 1
        else each
        for each in found
    ]


def _no_block(sheets: dict[str, Lines]) -> str:
    firsts = [filled(lines[0][1]) for lines in sheets.values() if lines]
    if firsts and all(1 < count_values(first) == len(first) for first in firsts):
        return "The file has no header. Add a first row that names the time and wells such as A1."
    grids = [
        f"{lines[at - 1][1][0][:40]!r} (row {lines[at][0]})"
        for lines in sheets.values()
        for at in range(len(lines))
        if grid_corners(lines, at)
    ]
    return (
        "The file has no kinetic block, which is wells such as A1 and A2, with a row, a column or "
        "a grid for each read, and times that are headed 'Time' or written as h:mm:ss. Export it "
        "with times and well positions, or if there is a row for each sample, read it as a table, "
        f"with time= or dt=. Grids found that are in no timed series: {listed(tuple(grids))}."
    )


def _unstacked(block: Block) -> list[tuple[str, Block]]:
    """The titled parts of a block. Where its clock goes back, another channel begins."""
    read = block.readings.ne("").any(axis=1)
    # A stopped run leaves reads at time zero. Empty reads in the middle keep their place.
    timed = block.time.str.fullmatch(TIME.pattern)
    real = read & timed & ~block.time.str.fullmatch(NO_TIME)
    kept = np.flatnonzero(real[::-1].cummax()[::-1] & (read | timed))
    if not len(kept):
        return []
    time = rough_times(block.time.iloc[kept]).reset_index(drop=True)
    labels = block.labels.iloc[kept].reset_index(drop=True)
    labels = labels.mask(labels == "").ffill().fillna("")
    alternate = (labels != labels.shift()).sum() > labels.nunique() and all(block.labels.iloc[kept])
    if not alternate:  # where the clock runs on, a label that names no channel is only a note
        counts = (time.diff() <= 0) | labels.map(CHANNEL.search).notna() | (labels.index == 0)
        labels = labels.where(counts).ffill()
    stacks = []
    for _, own in time.groupby(labels, sort=False):
        parts = [part for _, part in own.groupby((own.diff() < 0).cumsum())]
        stacks += parts if min(map(len, parts)) > 1 else [own]  # lone reads are out of order

    titles = block.titles[-len(stacks) :]
    is_list = block.time.name == "time" or all(map(CHANNEL.search, titles))
    if len(titles) < len(stacks) or not is_list:
        titles = [block.titles[-1] if block.titles else ""] * len(stacks)
    found = []
    for title, stack in zip(titles, stacks, strict=True):
        label = labels[stack.index[0]]
        if labels.nunique() > 1 or CHANNEL.search(label) or not title:
            title = label
        rows = kept[stack.index]
        part = replace(block, time=block.time.iloc[rows], readings=block.readings.iloc[rows])
        found.append((title, part if block.sideways else replace(part, row=part.time.index[0])))
    return found


def choose(channels: list[Channel], name: str, alone: bool) -> list[Channel]:
    """The channel of each plate that is called ``name``, or failing that, has it as a part.

    OD600 counts as 600. A name that is asked for ``alone`` may stand for a file's only channel.
    """
    for marks in ("^$", r":|(?=#)", r"[^\w.#]+|_"):
        wanted = _parts(name, marks)
        found = [each for each in channels if each.name == name]
        found = found or [each for each in channels if wanted <= _parts(each.name, marks)]
        if _one_for_each_plate(found):
            return found
        if found:
            raise ValueError(
                f"Channel {name!r} could be any of {_described(found)}. Give its title or number."
            )
    title = channels[0].title
    mentions_channel = CHANNEL.search(title)
    named_otherwise = mentions_channel and len(title.split()) <= TITLE_WORDS
    if not alone or named_otherwise or not _one_for_each_plate(channels):
        raise ValueError(
            f"There is no channel {name!r}. The blocks found are {_described(channels)}. "
            "Give a title, or a part that only one has."
        )
    if loose(name) in map(loose, channels[0].block.header):
        raise ValueError(
            f"{name!r} is a column, so this is no export with a column per well. Read it as a "
            "table, with time= or dt=."
        )
    if mentions_channel:
        warnings.warn(f"The only block, under {title!r}, is read as {name!r}.", stacklevel=4)
    return channels


def _one_for_each_plate(found: list[Channel]) -> bool:
    titles = {each.title for each in found}
    sections = {each.section for each in found}
    return len(titles) == 1 and len(sections) == len(found)


def _parts(name: str, marks: str) -> set[str]:
    words = (loose(part) for part in re.split(marks, name))
    words = (re.sub(r"^(?:od|abs|a)_?(\d{3})$|^(\d{3})nm$", r"\1\2", word) for word in words)
    return {"od" if word in ("abs", "absorbance") else word for word in words} - {""} or {name}


def _described(found: list[Channel]) -> str:
    shapes = {each.name: each.block.readings.shape for each in found}
    texts = (f"{name!r} ({wells} wells, {reads} reads)" for name, (reads, wells) in shapes.items())
    described = listed(tuple(texts), most=20)
    if any(each.name != each.title for each in found):
        return f"{described}, with a new number for each block and each restart of the clock"
    return described
