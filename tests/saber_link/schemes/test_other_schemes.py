"""ML-KEM and Ring-Binary-LWE: their bytes, their own failures, and their failures on a crossbar."""

import hashlib
import io
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from saber_link import get_scheme
from saber_link.mapping.compiler import compile_plan
from saber_link.mapping.design import Design
from saber_link.numerics.random_streams import derive
from saber_link.tails.conversion.operand_statistics import input_densities
from saber_link.tails.failure_rate import failure_tail

DATA = Path(__file__).parents[4] / "shared" / "data" / "mlkem"
# From kyber-py 1.2.0, which matches NIST's vectors, on the random bytes 0, 1, 2, ...
DIGESTS = {
    "ML-KEM-512": "bcdb6df5268bcae7b261b7f612d88e516edf2c2d9caa9dbdee389076db020567",
    "ML-KEM-768": "7ae0942328708553cad90636c3e1bdecb087c926fd5348fb93a7c9a772d82b3e",
    "ML-KEM-1024": "5026f3b218bc99541960d7b9ad7d5d7b92388e2d316a741bb502d291b84cadac",
}
IDEAL = {"model__kind": "ideal"}


@pytest.mark.parametrize("name", DIGESTS)
def test_ml_kem_matches_another_implementation_and_rejects_implicitly(name):
    kem = get_scheme(name)
    random_bytes = io.BytesIO(bytes(range(96))).read
    public_key, secret_key = kem.keypair(random_bytes)
    ciphertext, secret = kem.encapsulate(public_key, random_bytes)
    rejected = kem.decapsulate(secret_key, bytes([ciphertext[0] ^ 1]) + ciphertext[1:])
    assert hashlib.sha256(secret_key + ciphertext + secret + rejected).hexdigest() == DIGESTS[name]
    assert kem.decapsulate(secret_key, ciphertext) == secret
    with pytest.raises(ValueError, match="not below 3329"):
        kem.encapsulate(b"\xff\xff" + public_key[2:])
    with pytest.raises(ValueError, match="hash is not"):
        kem.decapsulate(secret_key[:-64] + bytes(64), ciphertext)


@pytest.mark.skipif(not DATA.exists(), reason="the outside test data is absent")
@pytest.mark.parametrize("name", DIGESTS)
def test_ml_kem_matches_nists_cases(name):
    kem = get_scheme(name)
    raw = bytes.fromhex
    keygen, encaps, decaps = (
        json.loads((DATA / f"{name}-{step}.json").read_text()) for step in ("keygen", "encaps", "decaps")
    )
    assert sum(len(cases["tests"]) for cases in (keygen, encaps, decaps)) == 30
    for case in keygen["tests"]:
        assert kem.keypair(io.BytesIO(raw(case["d"] + case["z"])).read) == (raw(case["ek"]), raw(case["dk"]))
    for case in encaps["tests"]:
        assert kem.encapsulate(raw(case["ek"]), io.BytesIO(raw(case["m"])).read) == (
            raw(case["c"]),
            raw(case["k"]),
        )
    for case in decaps["tests"]:
        assert kem.decapsulate(raw(decaps["dk"]), raw(case["c"])) == raw(case["k"])


@pytest.mark.parametrize(
    ("name", "published"), [("ml-kem-512", -138.8), ("ml-kem-768", -164.8), ("ml-kem-1024", -174.8)]
)
def test_ml_kem_fails_as_seldom_as_fips_203_says_and_its_drawn_noise_has_that_distribution(name, published):
    scheme = get_scheme(name)
    seeds = derive(np.zeros(200, np.uint64), np.arange(200))
    (noise,) = scheme.own_noise(False)
    assert math.log2(noise.keys @ noise.failures) == pytest.approx(published, abs=0.4)
    phases = scheme.draw_inputs(scheme.draw_keys(seeds), np.zeros((200, 256), bool), derive(seeds, 1)).phases
    assert phases.std() == pytest.approx(math.sqrt(noise.phases @ (np.arange(3329) - 832) ** 2), rel=0.015)


def test_a_prime_modulus_hides_no_read_and_drives_its_top_rows_less():
    (bank,) = compile_plan(get_scheme("ml-kem-768").operands, Design()).banks
    assert (len(bank.reads.weight), set(bank.conversions.kept_bits)) == (6 * 12 * 3, {7})
    assert input_densities(bank) == pytest.approx(
        [np.mean(np.arange(3329) >> bit & 1) for bit in range(12)], abs=0.01
    )


def test_rblwe_decrypts_by_the_plain_formula():
    scheme = get_scheme("rblwe-256")
    rng = np.random.default_rng(0)
    public_key, secret_key = scheme.generate_keys(rng.bytes(32), rng.bytes(32))
    message = rng.bytes(32)
    ciphertext = scheme.encrypt(public_key, message, rng.bytes(32))
    c1, c2 = np.frombuffer(ciphertext, np.uint8).astype(int).reshape(2, 256)
    full = np.append(
        np.convolve(c1, np.unpackbits(np.frombuffer(secret_key, np.uint8), bitorder="little")), 0
    )
    t = (full[:256] - full[256:] + c2 - (np.arange(256) - 126)) % 256
    assert np.packbits((t >= 64) & (t < 192), bitorder="little").tobytes() == message
    assert scheme.decrypt(secret_key, ciphertext) == message


@pytest.mark.slow
def test_rblwe_has_its_exact_bit_rates_and_its_wrong_bits_cluster(rig, agrees):
    """400,000 messages of an independent simulation gave 535 failures, and their union bound is 2.04e-3."""
    short, long = (failure_tail(rig(**IDEAL, scheme=f"rblwe-{n}").point()) for n in (256, 512))
    assert np.log2([short.bit_rate, long.bit_rate]) == pytest.approx([-33.09, -17.94], abs=0.005)
    assert long.rates == pytest.approx([1.34e-3] * 4, rel=0.05)
    scheme = get_scheme("rblwe-512")
    failures = 0
    for start in range(0, 100_000, 10_000):
        seeds = derive(np.zeros(10_000, np.uint64), start + np.arange(10_000))
        ciphertexts = scheme.draw_inputs(
            scheme.draw_keys(seeds), np.zeros((10_000, 512), bool), derive(seeds, 1)
        )
        failures += np.count_nonzero(ciphertexts.phases.max(axis=1) >= 128)
    assert agrees(failures, 100_000, 1.34e-3, 400_000)
    assert not agrees(failures, 100_000, 2.04e-3, math.inf)


@pytest.mark.slow
def test_a_binary_key_fills_some_columns_and_leaves_others_empty(rig):
    """Against a closed form. With every column a quarter ON, the rate would be some 200 times lower."""
    keys = {"array__encoding": "differential", "cell__read_sigma": 0.016, "retry__max": 0}
    (rate,) = failure_tail(rig(**IDEAL, **keys, scheme="rblwe-256").point()).rates
    ones = np.arange(129)
    counts = np.arange(1, 65)
    hazard = 0.0
    for rows in np.clip(np.arange(1, 257) - np.array([[0], [128]]), 0, 128).ravel():
        for rows_of_one_sign in (rows, 128 - rows):
            chances = stats.binom.pmf(ones, rows_of_one_sign, 0.5) @ stats.binom.pmf(
                counts, np.minimum(ones, 128 - ones)[:, None], 0.5
            )
            hazard += (
                1.5 * chances @ (2 * stats.norm.sf(0.5 / (0.016 * np.sqrt(counts))))
            )  # Weights 128 and 64.
    assert rate == pytest.approx(hazard, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "keys"),
    [
        (1500, {"scheme": "ml-kem-512", "cell__read_sigma": 0.0205, "operation": "decapsulate"}),
        (1500, {"scheme": "ml-kem-512", "cell__read_sigma": 0.0063, "readout__design": "sac-basic"}),
        (3000, {"scheme": "rblwe-256", "cell__read_sigma": 0.0265, "array__multiplier": "kina"}),
        (3000, {"scheme": "rblwe-256", "cell__read_sigma": 0.023, "operation": "encrypt"}),
    ],
)
def test_computed_rates_agree_with_sampling(rig, agrees, trials, keys):
    hardware = rig(**IDEAL, **keys, retry__max=1)
    tally = hardware.run(trials)
    tail = failure_tail(hardware.point())
    assert 0.1 < tail.rates[0] < 0.8
    assert all(agrees(tally.failures(r), trials, rate, math.inf) for r, rate in enumerate(tail.rates))


@pytest.mark.slow
def test_ml_kems_computed_rate_with_sacs_is_a_little_too_high(rig):
    """This records a known error of the method, on both sides. It takes some 5,000 trials to show."""
    keys = {"scheme": "ml-kem-512", "cell__read_sigma": 0.0063, "readout__design": "sac-basic"}
    hardware = rig(**IDEAL, **keys, retry__max=0)
    (computed,) = failure_tail(hardware.point()).rates
    sampled = hardware.run(20_000).failures(0) / 20_000
    assert 1.05 < computed / sampled < 1.22


def test_no_engine_names_a_scheme():
    names = re.compile(r"""["'](\w*saber|ml-kem|rblwe)[-\d]*["']|\b(Saber|MlKem|Rblwe)\b""")
    sources = Path(__file__).parents[3].glob("saber_link/**/*.py")
    naming = {path.stem for path in sources if names.search(path.read_text())}
    assert naming == {"registry", "saber", "mlkem", "rblwe", "digital"}
