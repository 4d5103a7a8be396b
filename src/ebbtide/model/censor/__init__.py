"""The one censor: no Secret value is shown, whoever quotes it and in whatever encoding.

`values` says what is secret, `matching` and `decoding` find it in a text, and `quotations` covers input that
could not be read. Plans, events, errors, status, answers, pages and logs each pass through it once, when they
are finished (docs/reference/guards.md).
"""

from ebbtide.model.censor.censor import HIDDEN, Censor

__all__ = ["HIDDEN", "Censor"]
