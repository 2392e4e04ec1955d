"""Adding to a store that is in use."""

from collections.abc import Iterable

from paec_control.store.intake import Added, Delivery, Intake
from paec_control.store.segments import SegmentDatabase


def add_segments(
    database: SegmentDatabase, deliveries: Iterable[Delivery], description: str, restore: bool
) -> Added:
    """Once it returns they are on the disk, and serve as exact matches. `fill_keys` comes next."""
    database.manifest()  # a store of a later release is refused before any reading
    intake = Intake(database, deliveries, description)
    with database.writing():
        manifest, counts = database.manifest(), intake.merge(restore)
        if counts.added or counts.replaced:
            database.revise(manifest, segments=manifest.segments + counts.added - counts.replaced)
    return counts
