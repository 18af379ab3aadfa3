"""The schemes that a campaign can name."""

from saber_link._saber import Saber

SCHEMES = {
    "lightsaber": Saber(rank=2, mu=10, t_bits=3),
    "saber": Saber(rank=3, mu=8, t_bits=4),
    "firesaber": Saber(rank=4, mu=6, t_bits=6),
}


def get_scheme(name: str) -> Saber:
    """The scheme of that name, in any letter case. Its methods take and return the standard's bytes.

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
