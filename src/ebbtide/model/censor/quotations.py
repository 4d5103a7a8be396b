"""Where programs quote their input. Input that they reject has yielded no Secret to learn values from."""

import re

# How Helm, Kustomize and their YAML libraries quote their input. Each pattern's first group stays.
_QUOTATIONS = (
    r"(with config: )`.*`",
    r"(cannot (?:decode|unmarshal) !!\w+ )`.*`",
    r"(unknown anchor )'[^']*'",
    r"(literal sources? ).*",
    r"(JSON patch from ).*",
    r"(invalid map key: |unsupported map key |(?i:document separator): ).*",
    r"(node contents:|out of bounds for value|repeats the key)\s.*",
    r"(failed parsing --set[-\w]* data: ).*",
    r"(illegal base64 data|invalid utf8 bytes).*",
    r"()\[\d{1,3}(?: \d{1,3})+\]",
    r"()\[\](?:byte|uint8)\{[^}]*\}?",
    r"()(?:map\[string\]interface \{\}\{|map\[[^\]\s]+:|\{\").*",
    r"(- at '[^']*': )'[^\n]*'(?= does not match| is not valid)",
)
# The API server prints a field of the wrong type whole, with its keys, and with numbers as Go spells them.
_DUMP = re.compile(r"(expected [^,\n]+, got )&.*")


def without_dumps(refusal: str) -> str:
    return _DUMP.sub(r"\1(not shown)", refusal)


def without_quotations(complaint: str) -> str:
    for quotation in _QUOTATIONS:
        complaint = re.sub(quotation, r"\1 (not shown)", complaint, flags=re.DOTALL)
    return complaint
