"""SABER against its official known answers, and its drawn ciphertexts against its published noise."""

import hashlib
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from saber_link import get_scheme
from saber_link.numerics.polynomials import inner_product
from saber_link.numerics.random_streams import derive

DATA = Path(__file__).parents[4] / "shared" / "data" / "saber"
# The SABER team's known-answer files (KULeuven-COSIC/SABER at f7f39e4): name and SHA-256.
OFFICIAL = {
    "LightSaber": ("PQCkemKAT_1568.rsp", "d15eabf67e7a00aa1429369d2dd3c54a091c3bc33c733a7c50963b4d3b68f347"),
    "Saber": ("PQCkemKAT_2304.rsp", "4066d962d8e71dad0b389d321771dd509cd273ec266e032029995516fb351053"),
    "FireSaber": ("PQCkemKAT_3040.rsp", "f1cbf649d410da9fdb32dfeb7963b2b6e91c199c3e7208ed487116aa1462978a"),
}


class Drbg:
    """The AES-256 counter-mode generator behind NIST's known-answer files."""

    def __init__(self, seed):
        self.key = bytes(32)
        self.counter = 0
        self.update(seed)

    def stream(self, length):
        start = ((self.counter + 1) % 2**128).to_bytes(16, "big")
        self.counter += -(-length // 16)
        return Cipher(algorithms.AES(self.key), modes.CTR(start)).encryptor().update(bytes(length))

    def update(self, data):
        state = bytes(a ^ b for a, b in zip(self.stream(48), data, strict=True))
        self.key = state[:32]
        self.counter = int.from_bytes(state[32:], "big")

    def __call__(self, length):
        data = self.stream(length)
        self.update(bytes(48))
        return data


@cache
def known_answers(name):
    scheme = get_scheme(name)
    master = Drbg(bytes(range(48)))
    cases = []
    for _ in range(100):
        seed = master(48)
        random_bytes = Drbg(seed)
        pk, sk = scheme.keypair(random_bytes)
        ct, ss = scheme.encapsulate(pk, random_bytes)
        cases.append({"seed": seed, "pk": pk, "sk": sk, "ct": ct, "ss": ss})
    return cases


def response_file(name):
    text = f"# {name}\n\n"
    for count, case in enumerate(known_answers(name)):
        text += f"count = {count}\n" + "".join(f"{k} = {v.hex().upper()}\n" for k, v in case.items()) + "\n"
    return text.encode()


@pytest.mark.parametrize("name", OFFICIAL)
def test_regenerates_the_official_file(name):
    assert hashlib.sha256(response_file(name)).hexdigest() == OFFICIAL[name][1]
    for case in known_answers(name):
        assert get_scheme(name).decapsulate(case["sk"], case["ct"]) == case["ss"]


def altered(case, byte, xor):
    ciphertext = bytearray(case["ct"])
    ciphertext[byte] ^= xor
    return bytes(ciphertext)


@pytest.mark.skipif(not DATA.exists(), reason="the outside test data is absent")
@pytest.mark.parametrize("name", OFFICIAL)
def test_matches_the_outside_data(name):
    assert response_file(name) == (DATA / OFFICIAL[name][0]).read_bytes()
    rejections = json.loads((DATA / "rejection.json").read_text())["cases"][name]
    assert len(rejections) == 10
    for rejection in rejections:
        case = known_answers(name)[rejection["count"]]
        secret = get_scheme(name).decapsulate(case["sk"], altered(case, rejection["byte"], rejection["xor"]))
        assert secret.hex().upper() == rejection["ss"]


def test_rejects_implicitly_like_the_reference_c():
    case = known_answers("LightSaber")[0]
    secret = get_scheme("lightsaber").decapsulate(case["sk"], altered(case, 0, 1))
    assert secret.hex().upper() == "502921E2F4923CCEA16F52B9F7CFADDDE3858310FBB1D561ED9155A1347789EE"


def test_wrong_sizes_and_names_are_refused():
    case = known_answers("Saber")[0]
    with pytest.raises(ValueError, match=r"ciphertext has 1087 bytes.*1088"):
        get_scheme("saber").decapsulate(case["sk"], case["ct"][:-1])
    with pytest.raises(ValueError, match="secret key has 2304 bytes"):
        get_scheme("firesaber").decapsulate(case["sk"], case["ct"])
    with pytest.raises(ValueError, match="choose from lightsaber"):
        get_scheme("sabre")


@pytest.mark.parametrize(("name", "spread"), [("lightsaber", 14.8), ("saber", 16.25), ("firesaber", 16.25)])
def test_drawn_ciphertexts_have_the_published_noise_and_their_phases_follow_their_operands(name, spread):
    scheme = get_scheme(name)
    seeds = derive(np.zeros(300, np.uint64), np.arange(300))
    keys = scheme.draw_keys(seeds)
    messages = np.random.default_rng(1).random((300, 256)) < 0.5
    operands, phases = scheme.draw_inputs(keys, messages, derive(seeds, 1))
    noise = phases - 512.0 * messages
    step = 1024 >> scheme.t_bits
    assert (noise.mean(), noise.std()) == pytest.approx((255.5, np.hypot(spread, step / 12**0.5)), rel=0.01)
    assert not ((phases - inner_product(operands, keys.operands) - (260 - step // 2)) % step).any()
    shares = np.bincount(keys.operands.ravel() + scheme.mu // 2) / keys.operands.size
    assert shares == pytest.approx(stats.binom.pmf(range(scheme.mu + 1), scheme.mu, 0.5), abs=0.004)
