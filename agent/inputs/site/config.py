"""A station's `[inputs]`."""

from common.site import Record


class SiteInputs(Record, frozen=True, omit_defaults=True):
    pass
