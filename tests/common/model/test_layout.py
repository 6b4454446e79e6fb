import numpy as np
import pytest

from common.crypto.paillier import Encryptor
from common.model.layout import Layout
from common.model.schema import Block, Feature, Output, Schema


@pytest.mark.parametrize(("own", "theirs"), [(1, 1), (7, 8), (3, 35), (2, 40)])
def test_the_encrypted_sums_equal_the_plain_ones_at_any_width(keypair, own, theirs):
    key, private = keypair
    blocks = tuple(
        Block(party, 8.0, tuple(Feature(str(n)) for n in range(count)))
        for party, count in (("vehicle", own), ("charger", theirs))
    )
    schema = Schema((Output("label", 1.0, 1.0),), blocks, 0.0, 20)
    layout, encryptor = Layout(schema, key), Encryptor(key, 4)
    records = np.random.default_rng(own).choice([-(2**20), -77, 0, 12345, 2**20], (4, schema.width))
    ours, rows = np.split(records, [own + 1], axis=1)

    receipts = [
        layout.decode_receipt("charger", layout.encrypt_receipt(row, encryptor)) for row in rows
    ]
    encrypted = {
        ("vehicle", "charger"): layout.cross("charger", [each.row for each in receipts], ours),
        ("charger", "charger"): layout.add([each.square for each in receipts]),
    }
    upload = layout.encrypt_upload(layout.plain_slots(ours), encrypted, encryptor)

    n = int(key.n)
    opened = [
        private.raw_decrypt(int(each)) for each in key.decode(upload, layout.ciphertext_count)
    ]
    sums, visits = layout.sums(layout.unpack([(each + n // 2) % n - n // 2 for each in opened]))
    assert visits == 4
    assert np.array_equal(sums * 4**20, records.T @ records)
