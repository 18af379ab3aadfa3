"""Does all of an encryption but its products, so that trials on an encrypting tile need no cryptography."""

from device_models.array_types import Bools, Ints
from saber_link.numerics.random_streams import Seeds
from saber_link.schemes.protocol import Keys, Workload, as_scheme


def products_per_encryption(workload: Workload) -> int:
    """Return how many inputs an encryption's secret is multiplied by."""
    return sum(one_pass.products for one_pass in as_scheme(workload).passes)


class PendingEncryptions:
    """A batch of drawn encryptions, one for each key, that wait for a crossbar's products.

    The methods take ``chosen``, which gives the encryption that each row of their other argument belongs to.

    Attributes:
        secrets: The polynomials that the crossbar stores, shape (encryptions, rank, degree).
        operands: The polynomials that drive its rows, shape (encryptions, products, rank, degree).
    """

    def __init__(self, workload: Workload, keys: Keys, messages: Bools, seeds: Seeds) -> None:
        self._scheme = as_scheme(workload)
        self._keys = keys
        encryptions = self._scheme.draw_encryptions(keys, messages, seeds)
        self.secrets = encryptions.secrets
        self.operands = encryptions.operands
        self._exact_sums = encryptions.sums

    def ciphertexts(self, chosen: Ints, errors: Ints) -> Ints:
        """Return the ciphertexts that these errors lead to. Both have shape (chosen, products, degree)."""
        sums = (self._exact_sums[chosen] + errors) % self._scheme.encryption_operands.modulus
        return self._scheme.round_to_ciphertexts(sums)

    def received_phases(self, chosen: Ints, ciphertexts: Ints) -> Ints:
        """Return the phases that an exact receiver gets from these ciphertexts, shape (chosen, degree)."""
        return self._scheme.decrypt_to_phases(self._keys.take(chosen), ciphertexts)

    def are_altered(self, chosen: Ints, ciphertexts: Ints) -> Bools:
        """Return whether each ciphertext differs from the exact one, so that a KEM would reject it."""
        exact = self._scheme.round_to_ciphertexts(self._exact_sums[chosen])
        return (ciphertexts != exact).any(axis=(1, 2))
