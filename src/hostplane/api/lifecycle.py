"""Asking for new keys."""

from typing import Annotated

import msgspec

from hostplane.api.model import Model
from hostplane.api.overrides import Image

Token = Annotated[str, msgspec.Meta(max_length=64)]


class Rotation(Model, frozen=True):
    certificates: Token = ""
    """Set it to any new text, such as the time, to have the control plane's certificates issued again."""
    authorities: Token = ""
    """The same, to replace the certificate authorities and the service-account and encryption keys."""
    worker_image: Image | None = None
    """The busybox image that renews the keys of workers joined by hand, if not upstream's."""
