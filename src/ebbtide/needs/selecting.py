"""A finalized custom resource goes before the resources of its own product that it picks by their labels."""

from collections.abc import Iterator

from ebbtide.model.grouping import grouped
from ebbtide.model.need import NeedGroup, Strength, Up
from ebbtide.model.objects import labels_of, table
from ebbtide.model.selectors import has_labels
from ebbtide.needs.attribution import finalized_objects
from ebbtide.needs.index import ObjectIndex


def needs(index: ObjectIndex) -> Iterator[NeedGroup]:
    """These needs only order. A selector may pick the server that an object is on, or just its inputs."""
    selecting = grouped(
        (
            (
                ref.kind,
                ref.namespace,
                field,
                tuple(sorted((key, str(value)) for key, value in labels.items())),
            ),
            ref,
        )
        for ref in index.memoised(finalized_objects)
        if not ref.kind.built_in
        for field, selector in table(index.objects[ref], "spec").items()
        if field.endswith("Selector") and (labels := table(selector, "matchLabels"))
    )
    groups = {kind.group for kind, *_ in selecting}
    labelled = grouped(
        ((ref.kind.group, ref.namespace, key, str(value)), ref)
        for ref, obj in index.of(*(kind for kind in index.by_kind if kind.group in groups))
        for key, value in labels_of(obj).items()
    )
    for (kind, namespace, field, wanted), refs in selecting.items():
        near = labelled[kind.group, namespace, *wanted[0]]
        picked = [
            ref
            for ref in near
            if ref.kind != kind and has_labels(labels_of(index.objects[ref]), dict(wanted))
        ]
        yield NeedGroup(refs, picked, "selector", Strength.REFERENCE, "selects", Up.NOTHING, field)
