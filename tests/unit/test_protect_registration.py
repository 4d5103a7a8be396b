"""Where the API server is told to find the webhook."""

import pytest
from yarl import URL

from ebbtide.model.errors import InputError
from ebbtide.protect.registration import address_of, require_service
from support import objects as make
from support.protecting import Judged

EVERYWHERE, SERVER = URL("https://0.0.0.0:8443"), "https://192.0.2.1"


def test_listening_beyond_loopback_takes_a_service_or_a_url():
    by_service = address_of(None, EVERYWHERE, SERVER, "ebbtide")
    with pytest.raises(InputError, match=r"no Service/ebbtide/ebbtide-protect .* pass --url"):
        require_service(by_service, Judged.of([]))
    require_service(by_service, Judged.of([make.service("ebbtide", "ebbtide-protect")]))
    require_service(address_of(URL("https://192.0.2.7"), EVERYWHERE, SERVER, "ebbtide"), Judged.of([]))
