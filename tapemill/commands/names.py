"""Finds the recordings that the user names."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.inputs.paths import below, is_inside, on_disk, passes_filters, printable, to_location
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import Record


def find_records(
    catalogue: Catalogue,
    names: Sequence[str],
    among: Iterable[Record],
    lacking: str,
    outcome: str = ", so nothing was changed",
) -> list[Record]:
    """Returns the records with these names: paths in the tables, now or earlier, or files.

    A name has several records if one recording has taken the place of another.
    """
    by_path, by_source, by_earlier = (defaultdict[str, list[Record]](list) for _ in range(3))
    for record in among:
        by_path[record.path].append(record)
        by_source[record.source].append(record)
        for path in record.earlier_paths:
            by_earlier[path].append(record)
    found: dict[int, Record] = {}
    for name, place in ((printable(name), printable(to_location(name))) for name in names):
        roots = (root for root in catalogue.folder.roots if is_inside(place, root))
        meanings = [name, *(below(place, root) for root in roots)]
        records = (
            by_source.get(name)
            or [each for path in meanings for each in by_path.get(path, ())]
            or by_source.get(place)
            or [
                each
                for path in meanings
                if path in by_earlier and not _is_in_use(catalogue, path)
                for each in by_earlier[path]
            ]
        )
        if not records:
            hint = f" Did you mean {nearest(name, by_path)}?" if by_path else ""
            raise UsageError(f"{catalogue.out} has {lacking} {name}{outcome}.{hint}")
        if (
            len(paths := {each.path for each in records}) > 1
            and len({e.source for e in records}) > 1
        ):
            raise UsageError(
                f"{name} could mean {' or '.join(sorted(paths))}{outcome}. "
                "Give the file's whole path."
            )
        found |= {each.id: each for each in records}
    return list(found.values())


def match_records(
    catalogue: Catalogue, patterns: Sequence[str], among: Collection[Record]
) -> list[Record]:
    """Returns the records that the patterns select: paths, files, folders or globs."""
    found, by_name = dict[int, Record](), defaultdict[str, list[Record]](list)
    for record in among:
        by_name[record.path].append(record)
        by_name[record.source].append(record)
    for pattern in patterns:
        place, globs = printable(to_location(pattern)), [printable(pattern)]
        matched = (
            by_name.get(pattern)
            or ("/" in pattern and by_name.get(place))
            or [each for each in among if passes_filters(each.path, globs)]
            or [each for each in among if is_inside(each.source, place)]
            or find_records(catalogue, [pattern], among, "no recording that matches")
        )
        found |= {each.id: each for each in matched}
    return list(found.values())


def _is_in_use(catalogue: Catalogue, path: str) -> bool:
    """Says whether a file has that path now. The user then means it, though it has no rows yet."""
    return any(os.path.lexists(on_disk(f"{root}/{path}")) for root in catalogue.folder.roots)
