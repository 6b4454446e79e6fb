"""Other libraries' homomorphic encryption, each on its fastest settings, behind one interface."""

import importlib
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add, mul
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import phe

from common.model.layout import Integers
from common.model.schema import Floats

KEY_BITS = 2048
# Coarser than `fit`'s 18 to 22, and so quicker to raise a ciphertext to.
SCALE = 2**16
CKKS_SLOTS = 2048


def optional(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        print(f"A peer is left out: {error}")
        return None


def fixed_point(values: Floats) -> Integers:
    return np.rint(values * SCALE).astype(np.int64)


class Scheme(Protocol):
    name: str

    def encrypt(self, values: Floats) -> Any: ...

    def add(self, first: Any, second: Any) -> Any: ...

    def product(self, x: Floats, encrypted: Any) -> Any:
        """X^T d, still encrypted, for entries of X in [-1, 1]."""

    def decrypt(self, encrypted: Any) -> Floats: ...

    def decrypt_product(self, product: Any) -> Floats: ...


def _shifted(x: Floats) -> Integers:
    """The rows of X^T + 1, then a row that sums d, with which the 1 is taken off again.

    A negative weight would cost these libraries an inversion, which is most of their time.
    """
    return np.vstack([fixed_point(x.T + 1), np.ones(len(x), np.int64)])


def _unshifted(sums: Floats) -> Floats:
    return sums[:-1] / SCALE - sums[-1]


class Phe:
    """With gmpy2, and on integers, which spares it from aligning exponents."""

    name = "phe"

    def __init__(self) -> None:
        self._public, self._private = phe.generate_paillier_keypair(n_length=KEY_BITS)

    def encrypt(self, values: Floats) -> Any:
        return np.array([self._public.encrypt(each) for each in fixed_point(values).tolist()])

    def add(self, first: Any, second: Any) -> Any:
        return first + second

    def product(self, x: Floats, encrypted: Any) -> Any:
        return _shifted(x).astype(object) @ encrypted

    def decrypt(self, encrypted: Any) -> Floats:
        return np.array([self._private.decrypt(each) for each in encrypted]) / SCALE

    def decrypt_product(self, product: Any) -> Floats:
        return _unshifted(self.decrypt(product))


class Heu:
    def __init__(self, heu: ModuleType, variant: str) -> None:
        self.name = f"HEU {variant}"
        self._kit = heu.numpy.setup(getattr(heu.phe.SchemaType, variant), KEY_BITS)

    def encrypt(self, values: Floats) -> Any:
        return self._kit.encryptor().encrypt(self._kit.array(fixed_point(values)))

    def add(self, first: Any, second: Any) -> Any:
        return self._kit.evaluator().add(first, second)

    def product(self, x: Floats, encrypted: Any) -> Any:
        return self._kit.evaluator().matmul(self._kit.array(_shifted(x)), encrypted)

    def decrypt(self, encrypted: Any) -> Floats:
        return self._kit.decryptor().decrypt(encrypted).to_numpy().astype(float) / SCALE

    def decrypt_product(self, product: Any) -> Floats:
        return _unshifted(self.decrypt(product))


class Ckks:
    """The smallest ring that allows a product and rotations. A ciphertext holds 2,048 records."""

    name = "TenSEAL CKKS"

    def __init__(self, tenseal: ModuleType) -> None:
        context = tenseal.context(
            tenseal.SCHEME_TYPE.CKKS, 2 * CKKS_SLOTS, coeff_mod_bit_sizes=[41, 27, 41], n_threads=1
        )
        context.global_scale = 2**27
        context.generate_galois_keys()
        self._vector: Callable[[Floats], Any] = lambda v: tenseal.ckks_vector(context, v)

    @staticmethod
    def _parts(values: Floats) -> Floats:
        """One line a ciphertext. A sum over a power of two takes a quarter of the rotations."""
        width = min(CKKS_SLOTS, 2 ** (len(values) - 1).bit_length())
        return np.pad(values, (0, -len(values) % width)).reshape(-1, width)

    def encrypt(self, values: Floats) -> Any:
        return [self._vector(part) for part in self._parts(values)]

    def add(self, first: Any, second: Any) -> Any:
        return list(map(add, first, second))

    def product(self, x: Floats, encrypted: Any) -> Any:
        # Far quicker than its `matmul`, which rotates once for each record.
        return [[reduce(add, map(mul, encrypted, self._parts(each))).sum_()] for each in x.T]

    def decrypt(self, encrypted: Any) -> Floats:
        return np.concatenate([each.decrypt() for each in encrypted])

    def decrypt_product(self, product: Any) -> Floats:
        return np.concatenate([self.decrypt(each) for each in product])


def paillier_peers() -> Iterator[Scheme]:
    yield Phe()
    if heu := optional("heu"):
        # Of its four Paillier variants, the first encrypts fastest and the second multiplies so.
        yield from (Heu(heu, variant) for variant in ("ZPaillier", "IPCL"))


def ckks_peers() -> Iterator[Scheme]:
    if tenseal := optional("tenseal"):
        yield Ckks(tenseal)
