"""Opens an upload with the whole key, which a lone cloudlet holds, and names what is in it."""

import json

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from agent.vehicle.history import row_of
from common.crypto import masking, threshold
from common.crypto.packing import unpack
from common.messages import MaskedUpdate
from tests.crashes.victim import fingerprint

OWN = ("vehicle", "vehicle")


class Opener:
    def __init__(self, federation, cloudlet_identity, car, car_config):
        self._federation = federation
        self._secrets = federation.committee.secrets_of(cloudlet_identity)
        self._car = car
        self._car_config = car_config

    def _own_sums(self, upload):
        """The segment that comes first, and holds the products within the car's own rows."""
        layout, committee = self._federation.layout, self._federation.committee
        key, cells = layout.key, layout.segments[OWN]
        ciphertexts = key.split(upload.ciphertexts)[: len(cells)]
        pieces = {number: int.from_bytes(each) for number, each in self._secrets.pieces.items()}
        answers = {committee.members[0]: threshold.answer(key, pieces, ciphertexts)}
        roots = threshold.combine(key, committee.members, committee.faults, answers)
        plaintexts = (
            threshold.decrypt(key, *each) for each in zip(ciphertexts, roots, strict=True)
        )
        pairs = zip(plaintexts, cells, strict=True)
        return np.array([slot for packed, held in pairs for slot in unpack(packed, len(held))])

    def _share_of(self, visit):
        schema = self._federation.schema
        row = schema.fixed_point("vehicle", row_of(schema, self._car_config, visit))
        return self._federation.layout.plain_slots(row[np.newaxis])

    def visits_in(self, upload, candidates):
        """Each as often as it was added. None if the sums are not made of these alone."""
        sums = self._own_sums(upload)
        shares = np.array([self._share_of(visit)[: len(sums)] for visit in candidates]).T
        uses = np.rint(np.linalg.lstsq(shares, sums)[0]).astype(np.int64)
        if (uses < 0).any() or (shares @ uses != sums).any():
            return None
        return [visit for visit, count in zip(candidates, uses, strict=True) for _ in range(count)]

    def training_in(self, upload):
        """What `victim.log_training` noted of its battery update. None if nothing."""
        masked = masking.words_of(upload.battery.masked)
        bound_to = MaskedUpdate.context(self._federation.id, upload.round, self._car.id)
        keys = {
            n: X25519PrivateKey.from_private_bytes(k) for n, k in self._secrets.mask_keys.items()
        }
        streams = (
            masking.stream_of(key, piece, upload.battery.seeds[piece], bound_to, len(masked))
            for piece, key in keys.items()
        )
        values = masking.unmask(masked, (each.tobytes() for each in streams))
        path = self._car.folder / f"trained-{fingerprint(values.astype('<i4').tobytes())}.json"
        return json.loads(path.read_text()) if path.exists() else None
