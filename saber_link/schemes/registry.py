"""Lists the schemes that a campaign can name."""

from saber_link.schemes.mlkem import MlKem
from saber_link.schemes.rblwe import Rblwe
from saber_link.schemes.saber import Saber

AnyScheme = Saber | MlKem | Rblwe

SCHEMES: dict[str, AnyScheme] = {
    "lightsaber": Saber(rank=2, mu=10, t_bits=3),
    "saber": Saber(rank=3, mu=8, t_bits=4),
    "firesaber": Saber(rank=4, mu=6, t_bits=6),
    "ml-kem-512": MlKem(rank=2, eta=3, u_bits=10, v_bits=4),
    "ml-kem-768": MlKem(rank=3, eta=2, u_bits=10, v_bits=4),
    "ml-kem-1024": MlKem(rank=4, eta=2, u_bits=11, v_bits=5),
    "rblwe-256": Rblwe(256),
    "rblwe-512": Rblwe(512),
}


def get_scheme(name: str) -> AnyScheme:
    """Return the scheme of that name, in any letter case. Its methods take and return the standard's bytes.

    Every scheme has ``generate_keys``, ``encrypt`` and ``decrypt``. SABER and ML-KEM also have ``keypair``,
    ``encapsulate`` and ``decapsulate``. All else on it is private.

    >>> saber = get_scheme("Saber")
    >>> public_key, secret_key = saber.keypair()
    >>> ciphertext, shared_secret = saber.encapsulate(public_key)
    >>> saber.decapsulate(secret_key, ciphertext) == shared_secret
    True
    """
    try:
        return SCHEMES[name.strip().lower()]
    except KeyError:
        raise ValueError(f"unknown scheme {name!r}; choose from {', '.join(SCHEMES)}") from None
