"""What an object's clean-up may read and cannot find, however many references away."""

from collections.abc import Iterator

from ebbtide.explain.why.answer import Cause, Certainty, Finding, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import mend
from ebbtide.model import kinds
from ebbtide.model.objects import annotation, labels_of, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.index import fits
from ebbtide.needs.references import Expected, expected

_MOST_HOPS = 8
_DELETION_SECRET = "volume.kubernetes.io/provisioner-deletion-secret"


def missing(case: Case, ref: Ref, reports: tuple[str, ...]) -> tuple[Finding, ...]:
    """A name that the controller itself complains of is what settles it: the field may name an output."""
    return merged(_missing(case, ref, " ".join(reports).lower(), {ref}, _MOST_HOPS))


def _missing(case: Case, ref: Ref, said: str, seen: set[Ref], hops: int) -> Iterator[Finding]:
    for field, options in _expected(case, ref) if hops else ():
        present = [found for option in options for found in _present(case, option)]
        for target in present:
            if target not in seen and not target.kind.built_in:
                seen.add(target)
                if further := merged(_missing(case, target, said, seen, hops - 1)):
                    yield Finding((target,), Cause.REFERENCE, f"{field} names it", further)
        if not present and all([_is_absent(case, option) for option in options]):  # noqa: C419
            target = options[0]._replace(namespace=options[0].namespace.strip("*"))
            complained = target.name in said and target.kind.name.lower() in said.replace(" ", "")
            pointed = field.endswith(("Ref", "Refs", "-name")) or not target.kind.built_in
            sure = Certainty.CERTAIN if complained else Certainty.LIKELY if pointed else Certainty.UNSURE
            restore = mend(f"Restore {target} from its source or a backup, and the clean-up can go on")
            yield Finding(
                (target,), Cause.MISSING, f"{field} names it, and it does not exist", (), sure, (), (restore,)
            )


@once
def _expected(case: Case, ref: Ref) -> list[Expected]:
    index, obj = case.index, case.get(ref)
    if ref.kind in (kinds.VOLUME, kinds.CLAIM):  # What their specs name is for making and mounting them.
        name, namespace = (annotation(obj, f"{_DELETION_SECRET}-{key}") for key in ("name", "namespace"))
        return [Expected(f"{_DELETION_SECRET}-name", (kinds.SECRET.ref(namespace, name),))] if name else []
    found = list(expected(index, ref, obj))
    made: set[str] = set()
    for rule in index.rules:
        if not fits(rule.objects, ref, obj):
            continue
        if rule.makes:
            made.update(texts(obj, rule.makes.name_from))
        if (target := rule.needs) and (target.name_from or target.name_from_label):
            label = labels_of(obj).get(target.name_from_label)
            for name in texts(obj, target.name_from) or filter(None, [label]):
                resources = filter(None, map(case.discovery.find, index.kinds_matching(target)))
                options = tuple(r.kind.ref((ref.namespace or "*") * r.namespaced, name) for r in resources)
                found += [Expected(target.name_from or target.name_from_label, options)] if options else []
    wanted = (each for each in found if not (each.options[0].kind.built_in and each.options[0].name in made))
    return list({each.options[0]: each for each in wanted}.values())


def _present(case: Case, option: Ref) -> list[Ref]:
    if option.namespace == "*":
        return [ref for ref in case.index.by_name.get(("*", option.name), ()) if ref.kind == option.kind]
    return [option] if option in case.objects else []


def _is_absent(case: Case, option: Ref) -> bool:
    return case.read(option.kind) if option.namespace == "*" else case.lacks(option)
