import re

import numpy as np
import pytest

import xbarlab
from xbarlab import CampaignError
from xbarlab._campaign.file import parse_overrides, read_campaign
from xbarlab._campaign.keys import FOLLOWS, KEYS, read_value, unit_of
from xbarlab._hardware.sweep import expand

TEXT = """\
# Ω and µ
scheme = "Saber"
[cell]
r_on = "1 MΩ"
read_sigma = ["1.8%", 0.02]
[array]
rows_per_read = [16, 256]
[[case]]
name = "a"
[[case]]
name = "b"
trials = 5
cell.read_sigma = "150%"
cell.distribution = ["normal", "lognormal"]
[case.tia]
gain = "1k"
"""
UNIT_WORDS = {
    "Ω": "ohms",
    "V": "volts",
    "s": "seconds",
    "F": "farads",
    "Hz": "hertz",
    "V/√Hz": "volts per root hertz",
    "m": "metres",
    "W": "watts",
    "J": "joules",
    "V·m": "volt metres",
    "K": "kelvin",
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, overrides=None):
        path = tmp_path / "mine.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_campaign(path, overrides)

    return from_text


@pytest.mark.parametrize(
    ("key", "spellings", "value"),
    [
        (
            "cell.r_on",
            [
                "1Meg",
                "1MEG",
                "1 MΩ",
                "1 M\N{OHM SIGN}",
                "1MOhm",
                "1000k",
                "1e6",
                " 1 meg ",
                1_000_000,
                "1\u202fMΩ",
            ],
            1e6,
        ),
        ("cell.read_sigma", ["5%", "5 %", "5.0%", "0.05", 0.05], 0.05),
        ("array.read_time", ["11ns", "11n", "0.011 µs", "0.011us"], 11e-9),
        ("array.read_voltage", ["200mV", "0.2 V", "200m"], 0.2),
        ("adc.unit_capacitance", ["2fF", "2f", "0.002 pF"], 2e-15),
        ("tia.bandwidth", ["100 MHz", "0.1GHz", "100Meg"], 1e8),
        ("trials", ["10k", 1e4, "10_000", "1e4"], 10_000),
        ("scheme", ["LightSaber", "light-saber", " LIGHTSABER "], "lightsaber"),
        ("readout.design", ["SAC-All", "sac_all"], "sac-all"),
        ("array.encoding", ["Two's complement"], "twos-complement"),
        ("tia.level", ["Behavioral"], "behavioural"),
        ("array.flip", [False, "false", "No", "off"], False),
        ("adc.bits", ["Auto"], "auto"),
        ("process.temperature", ["85 C", "85°C", "358.15 K", 358.15], 358.15),
        ("seed", [str(2**62 + 1)], 2**62 + 1),
    ],
)
def test_values_as_people_write_them(key, spellings, value):
    assert [read_value(key, spelling) for spelling in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cell.r_on = "1M"', r"cell\.r_on.*milli to SPICE \(0\.001\) and mega to people \(1000000\).*1Meg"),
        ("cell.read_sigma = 5", r'cell\.read_sigma.*"5%" or "500%"'),
        ("cell.read_sigma = [0.5, 1]", r'"1%" or "100%"'),
        ("cell.read_sigma = -0.1", "at least 0"),
        ("cell.read_sigma = nan", "finite"),
        ("cell.read_sigma = true", "must be a number"),
        ("cell.read_sigma = 5%", r"line 1.*straight quotes"),
        ("cell.read_sigma = []", "empty list"),
        ("cell.read_sigma = [[0.1]]", "must be a number"),
        ('cell.read_sigma = [0.01, "1%"]', "twice"),
        ('cell.r_on = "1,5k"', "comma"),
        ('cell.r_on = "10 kV"', "a value in Ω"),
        ('cell.r_on = "10⁶"', "a value in Ω"),
        ('adc.unit_capacitance = "1F"', "femto to SPICE"),
        ("array.read_time = 11", r"at most 0\.001 s"),
        ("process.temperature = 27", "kelvin or Celsius"),
        ('process.corner = "tt\\n.end"', "letters, digits"),
        ('tia.subcircuit = "absent.cir"', r"tia\.subcircuit: there is no file"),
        ("array.rows = 12.5", "whole number"),
        ("array.flip = 2", "true or false"),
        ("trials = [1, 2]", "cannot be swept"),
        ("retry.crc_bits = 5", 'choose from "0", "4"'),
        ('scheme = "kyber"', 'choose from "lightsaber"'),
        ("cell.read_sigam = 0.1", r"unknown key 'cell\.read_sigam'\. Did you mean cell\.read_sigma\?"),
        ("array = [64, 64]", r"array must be a table of keys, such as array\."),
        ("read_sigma = 0.1", r"Did you mean cell\.read_sigma\?"),
        ("[cell]\ntrials = 3", r"Did you mean trials\? It belongs above"),
        ("seed = 1\nseed = 2", "once"),
        ("[case]\nname = 'a'", "double brackets"),
        ("[[case]]\nseed = 2", "case 1: name must be text"),
        ("[[case]]\nname = 'a'\n[[case]]\nname = 'a'", "two cases"),
        ("[[case]]\nname = 'a'\ntia.gian = 3", r"case 'a': unknown key 'tia\.gian'"),
        ("format_version = 2", "format_version is 2"),
        ("cell.r_off = 10", r"cell\.r_off \(10\) must be above"),
        ("cell.r_off = [10, 20]", r"no point of it can exist: cell\.r_off"),
        (f"seed = {list(range(101))}\nretry.max = {list(range(101))}", "10,201 points"),
    ],
)
def test_errors_name_the_file_the_key_and_the_fix(read, text, message):
    with pytest.raises(CampaignError, match=rf"(?s)mine\.toml.*{message}"):
        expand(read(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_people_save_them(read, encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == read(TEXT)


def test_windows_1252_and_no_break_spaces(read):
    assert read('array.read_time =\xa0"2 µs"'.encode("cp1252")).base == {"array.read_time": 2e-6}


def test_axes_multiply_cases_override_and_impossible_points_are_listed(read):
    sweep = expand(read(TEXT))
    assert sweep.keys == ["cell.distribution", "cell.read_sigma", "array.rows_per_read", "tia.gain"]
    assert [(p.case, p.settings.trials, *(p.settings[key] for key in sweep.keys)) for p in sweep.points] == [
        ("a", 10_000, "normal", 0.018, 16, 2000),
        ("a", 10_000, "normal", 0.02, 16, 2000),
        ("b", 5, "normal", 1.5, 16, 1000),
        ("b", 5, "lognormal", 1.5, 16, 1000),
    ]
    assert len({point.id for point in sweep.points}) == len(sweep.skipped) == 4
    assert "128 rows cannot read 256" in sweep.skipped[0]["reason"]


def test_followers_follow_unless_set(read):
    text = "cell.programming_sigma = [0.01, 0.02]\ncell.off_programming_sigma = 0.3\narray.rows = 64"
    followers = [[p.settings[key] for key in FOLLOWS] for p in expand(read(text)).points]
    assert followers == [[0.3, 0, 64, 64, 1, 1, 0.01], [0.3, 0, 64, 64, 1, 1, 0.02]]


def test_the_written_campaign_gives_the_same_points_and_leaves_followers_unset(read):
    campaign = read(TEXT, {"name": 'odd "name"\n# [x]'})
    text = campaign.to_toml()
    again = read(text)
    assert (again.name, again.to_toml()) == (campaign.name, text)
    assert [(p.id, p.settings) for p in expand(again).points] == [
        (p.id, p.settings) for p in expand(campaign).points
    ]
    assert "r_off = " in text
    assert "off_read_sigma" not in text


def test_overrides_hold_in_every_case(read):
    overrides = parse_overrides(["cell.read_sigma=[1%, 2%]", "array.rows_per_read = 8", "trials=1k"])
    points = expand(read(TEXT, overrides | {"retry.max": np.arange(1)})).points
    assert {(p.settings.cell.read_sigma, p.settings.trials) for p in points} == {(0.01, 1000), (0.02, 1000)}
    with pytest.raises(CampaignError, match="key=value"):
        parse_overrides(["trials"])


def test_init_writes_every_key_with_its_default_and_replaces_nothing(tmp_path):
    path = xbarlab.init(tmp_path / "new.toml", overrides={"cell.r_on": "100k"})
    first = expand(read_campaign(path)).points[0].settings
    plain = read_campaign(None, {"cell.r_on": 1e5, "cell.read_sigma": 0.014, "trials": 1000})
    assert first == expand(plain).points[0].settings
    assert all(re.search(rf"^(# )?{key.rpartition('.')[2]} = ", path.read_text(), re.M) for key in KEYS)
    with pytest.raises(CampaignError, match="already exists"):
        xbarlab.init(path)


def test_each_description_fits_a_comment_and_a_table_and_names_its_unit():
    for key, field in KEYS.items():
        assert re.fullmatch(r"[A-Z][^\n|]+\.", field.description), key
        if unit := unit_of(key):
            assert f"in {UNIT_WORDS[unit]}" in field.description, key
