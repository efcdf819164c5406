"""The layout that VOC and KITTI share: a label file for each image, and optional lists of stems as splits."""

import os
from pathlib import Path

from ...errors import InputError
from ...progress import progress
from ..records import Labels, Record
from .base import FileIndex, Reader, composed, files_in, numbered_lines

_SPLITS = ("train", "val", "valid", "validation", "trainval", "test")


class PerImageReader(Reader):
    def __init__(self, path: Path, label_files: list[Path], images: Path, lists: Path) -> None:
        super().__init__(path)
        self.label_files, self.images = label_files, images
        # VOC also has a list for each class, such as bird_train.txt, which is not a split.
        named = {file.stem.lower(): file for file in files_in(lists, (".txt",)) if file.stat().st_size}
        self.lists = {
            name: file for name, file in named.items() if name.rpartition("_")[2] not in _SPLITS or name in _SPLITS
        }
        self.splits = list(self.lists)

    def parse(self, file: Path, record: Record, labels: Labels) -> None:
        """Fill in `record`, with its `path` as the bare file name if the labels state one."""
        raise NotImplementedError

    def settle_classes(self, labels: Labels, names: set[str]) -> None:
        """Set `labels.classes`, given the names in all splits."""
        raise NotImplementedError

    def _listed(self, split: str, labels: Labels) -> set[str]:
        known = {composed(file.stem) for file in self.label_files}
        stems = set()
        for number, line in numbered_lines(self.lists[split]):
            name = composed(line.replace("\\", "/").rpartition("/")[2])
            stem = name if name in known else os.path.splitext(name)[0]
            stems.add(stem)
            if stem not in known:
                labels.errors.append(f"{self.lists[split]}:{number}: there is no label file for {line!r}")
        return stems

    def _read(self, split: str | None, images: Path | None) -> Labels:
        labels, other_splits = Labels(str(self.path)), Labels("")
        wanted = self._listed(split, labels) if split else None
        folder, index = str(images or self.images), FileIndex()
        names: set[str] = set()
        for file in progress(self.label_files, "Reading labels"):
            record = Record(composed(file.stem), "", label_file=str(file))
            into = labels if wanted is None or record.id in wanted else other_splits
            try:
                self.parse(file, record, into)
            except InputError as error:
                into.errors.append(str(error))
            names.update(box.name for box in record.boxes)
            # The stem comes first: tools leave a stale name inside the label file when images are renamed.
            stated = index.locate(os.path.join(folder, record.path or f"{file.stem}.png"))
            same_stem = index.with_stem(folder, file.stem)
            if len(same_stem) > 1 and stated not in same_stem:
                into.errors.append(f"{file}: could belong to any of {', '.join(same_stem)}")
            record.path = same_stem[0] if len(same_stem) == 1 else stated
            into.records.append(record)
        used = {record.path for part in (labels, other_splits) for record in part.records}
        if unlabelled := [path for paths in index.stems(folder).values() for path in paths if path not in used]:
            labels.notes["images with no label file, left out"] = unlabelled
        self.settle_classes(labels, names)
        return labels
