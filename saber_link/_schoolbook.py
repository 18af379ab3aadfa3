"""Schoolbook multiplication: each key polynomial is stored as its whole negacyclic matrix."""

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from saber_link._plan import Product
from saber_link._scheme import Operands


def schoolbook(operands: Operands) -> tuple[Product, ...]:
    degree, size = operands.degree, operands.rank * operands.degree
    identity = csr_array(eye_array(size, dtype=np.int64))
    polynomial, power = np.divmod(np.arange(size)[:, None], degree)
    lane = np.arange(degree)
    product = Product(
        input_map=identity,
        key_map=csr_array(vstack([identity, -identity])),
        placement=polynomial * degree + (lane - power) % degree + size * (lane < power),
        key_bound=operands.key_bound,
        modulus=operands.modulus,
        output_map=csr_array(eye_array(degree, dtype=np.int64)),
    )
    return (product,)
