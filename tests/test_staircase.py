import itertools
import json
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special, stats
from support import data_path, reference

import thurstone_glm as tg

GRID = np.linspace(-8, 8, 33), np.linspace(-4, 4, 17), np.geomspace(0.5, 4, 7)


def run(stair, trials, seed=0, location=1.0, scale=1.5):
    for chance in np.random.default_rng(seed).random(trials):
        z = (stair.next_probe() - location) / scale
        stair.update(chance < 0.025 + 0.95 * special.ndtr(z))
    return stair


def curves(probe, locations, scales):
    return 0.025 + 0.95 * special.ndtr((probe - locations[:, None]) / scales)


def slow_posterior(trials, locations, scales, prior=1.0):
    weights = prior * np.ones((len(locations), len(scales)))
    for probe, response in trials:
        p = curves(probe, locations, scales)
        weights = weights * (p if response else 1 - p)
    return weights / weights.sum()


def slow_probe(posterior, probes, locations, scales):
    def expected_entropy(probe):
        p = curves(probe, locations, scales)
        return sum(w.sum() * stats.entropy(w.ravel()) for w in (posterior * p, posterior * (1 - p)))

    return min(probes, key=expected_entropy)


def pairs(stair):
    return stair.history[["probe", "response"]].to_numpy()


@pytest.mark.parametrize("case", reference("staircase"), ids=lambda case: case["name"])
def test_matches_psychtoolbox(case):
    prior = None
    if "prior_location_weights" in case:
        prior = np.outer(case["prior_location_weights"], case["prior_scale_weights"])
    names = ("probes", "locations", "scales", "sigmoid", "guess", "lapse")
    stair = tg.Staircase(*(case[name] for name in names), prior=prior, first=case["first_probe"])
    for chosen, response in zip(case["chosen"], case["responses"], strict=True):
        assert stair.next_probe() == stair.next_probe() == chosen
        stair.update(response)
    mode = stair.estimate()
    assert_allclose(
        [mode.location, mode.scale, mode.dl], [case["location"], case["scale"], case["dl"]], 1e-6
    )


def test_grids_with_equal_steps_and_different_centres():
    grid = np.arange(-3, 9.1, 0.5), np.arange(-4.2, 4, 0.5), GRID[2]
    stair = tg.Staircase(*grid, first=2)
    for seed in range(12):
        run(stair, 1, seed)
        assert stair.next_probe() == slow_probe(slow_posterior(pairs(stair), *grid[1:]), *grid)


def test_shown_probes_response_codes_and_zeros_in_the_prior():
    prior = np.ones((17, 7))
    prior[:5] = 0
    stair = tg.Staircase(*GRID, prior=prior)
    shown = [0.123, -1, 2.5, 11.0, -3.3, 0.123]
    for probe, response in zip(shown, [True, -1, 1, np.True_, 0.0, False], strict=True):
        stair.next_probe()
        stair.update(response, probe=probe)
    expected = slow_posterior(zip(shown, [1, 0, 1, 1, 0, 0], strict=True), *GRID[1:], prior)
    assert_allclose(stair.posterior, expected, rtol=1e-12)
    loaded = tg.Staircase(*GRID, prior=prior)
    loaded.load_history(stair.history.probe, stair.history.response)
    assert_array_equal(loaded.posterior, stair.posterior)
    assert loaded.next_probe() == stair.next_probe()


def test_ties():
    stair = tg.Staircase([-1, 1], [-1, 1], [1, 2], rng=0)
    assert (stair.estimate().location, stair.estimate().scale) == (0, 1.5)
    stair.load_history([0, 0], [1, 0])
    assert stair.next_probe() == -1


def test_first_probe_is_random_and_seeded():
    firsts = [tg.Staircase(*GRID, rng=seed).next_probe() for seed in [*range(8), 0]]
    assert firsts[0] == firsts[-1]
    assert len(set(firsts)) > 4


@pytest.mark.parametrize(("subset", "kept"), [(-2, 3), (0.8, 4), (2, 2)])
def test_subsets_keep_the_prior_and_leave_the_estimate_alone(subset, kept):
    prior = np.outer(stats.norm.pdf(GRID[1], 2, 1.5) * (GRID[1] > -2), np.ones(7))
    trials = [(3, 1), (-1, 0), (2, 0), (0.7, 1), (1.5, 1)]
    possible = {
        slow_probe(slow_posterior(part, *GRID[1:], prior), *GRID)
        for part in itertools.combinations(trials, kept)
    }
    chosen = set()
    for seed in range(60):
        stair = tg.Staircase(*GRID, prior=prior, subset=subset, subset_after=4, rng=seed)
        stair.load_history(*zip(*trials, strict=True))
        assert stair.next_probe() == stair.next_probe()
        chosen.add(stair.next_probe())
    assert chosen == possible
    assert_allclose(stair.posterior, slow_posterior(trials, *GRID[1:], prior))


@pytest.mark.parametrize("own", [lambda z: 1 / (1 + np.exp(-z)), stats.logistic()])
def test_own_sigmoid(own, tmp_path):
    ours, theirs = (run(tg.Staircase(*GRID, s, first=1), 20) for s in ("logistic", own))
    assert_frame_equal(ours.history, theirs.history)
    assert theirs.estimate().dl == pytest.approx(ours.estimate().dl)
    theirs.save(tmp_path / "s.json")
    with pytest.raises(ValueError, match="Pass it again"):
        tg.Staircase.load(tmp_path / "s.json")
    with pytest.raises(ValueError, match="not the function"):
        tg.Staircase.load(tmp_path / "s.json", sigmoid=special.ndtr)
    assert tg.Staircase.load(tmp_path / "s.json", sigmoid=own).next_probe() == ours.next_probe()


def test_weibull_works_on_ratios():
    stair = tg.Staircase([0, 1, 2, 4], [2], [0.5], "weibull", guess=0.5, first=0)
    stair.update(1, probe=0)
    mode = stair.estimate()
    assert 1 - np.exp(-(((2 + mode.dl) / 2) ** 2)) == pytest.approx(0.75)
    assert 1 - np.exp(-((mode.pse / 2) ** 2)) == pytest.approx(0.5)


def test_a_long_run_neither_underflows_nor_stops_learning():
    rng = np.random.default_rng(1)
    shown = rng.choice(GRID[0], 100_000)
    responses = rng.random(shown.size) < 0.025 + 0.95 * special.ndtr((shown - 1) / GRID[2][3])
    stair = tg.Staircase(*GRID)
    stair.load_history(shown, responses)
    assert stair.posterior.sum() == pytest.approx(1)
    assert (stair.estimate().location, stair.estimate().scale) == (1, GRID[2][3])
    assert -3 < stair.next_probe() < 5


def test_credible_intervals_and_stopping():
    stair = tg.Staircase(*GRID, precision=0.4, max_trials=500, rng=2)
    sds = []
    for _ in stair:
        sds.append(run(stair, 1, len(sds)).credible_interval().loc["location", "sd"])
    assert sds[-1] <= 0.4 < min(sds[:-1])
    lower, upper = stair.credible_interval(0.9).loc["location", ["lower", "upper"]]
    marginal, locations = stair.posterior.sum(axis=1), stair.locations
    assert marginal[locations < lower].sum() <= 0.05 <= marginal[locations <= lower].sum()
    assert marginal[locations > upper].sum() <= 0.05 <= marginal[locations >= upper].sum()


@pytest.mark.parametrize("sign", [1, -1])
def test_warns_once_when_the_responses_contradict_the_scales(sign):
    for seed in range(5):
        run(tg.Staircase(*GRID[:2], sign * GRID[2], rng=seed), 60, seed, scale=sign * 1.5)
        with pytest.warns(UserWarning, match="sign of the scales") as caught:
            run(tg.Staircase(*GRID[:2], sign * GRID[2], rng=seed), 60, seed, scale=-sign * 1.5)
        assert len(caught) == 1


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("trials", [0, 15])
def test_resumes_exactly(asked, trials, tmp_path):
    stair = run(tg.Staircase(*GRID, subset=0.6, prior=np.arange(119).reshape(17, 7)), trials)
    if asked:
        stair.next_probe()
    stair.save(tmp_path / "s.json")
    resumed = tg.Staircase.load(tmp_path / "s.json")
    assert_frame_equal(run(resumed, 20, 1).history, run(stair, 20, 1).history)
    assert_array_equal(resumed.posterior, stair.posterior)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left")

    stair = run(tg.Staircase(*GRID, rng=0), 3)
    stair.save(tmp_path / "s.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        run(stair, 2).save(tmp_path / "s.json")
    assert tg.Staircase.load(tmp_path / "s.json").n_trials == 3
    assert os.listdir(tmp_path) == ["s.json"]


def test_a_failed_save_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        tg.Staircase(*GRID).save(tmp_path / "absent" / "s.json")
    assert caught.value.filename == str(tmp_path / "absent" / "s.json")


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["staircases"][0][1]["shown"].pop(),
        lambda state: state["rng"]["state"].update(state="-5"),
        lambda state: state["rng"]["state"].update(state="x"),
        lambda state: state.update(round=["nobody"]),
        lambda state: state.update(round=[], asked=True),
    ],
)
def test_damage_is_found_on_loading_and_names_the_file(damage, tmp_path):
    state = json.loads(data_path("interleaved_v1.json").read_text())
    damage(state)
    (tmp_path / "s.json").write_text(json.dumps(state))
    with pytest.raises(ValueError, match=r"s\.json"):
        tg.InterleavedStaircases.load(tmp_path / "s.json")


def test_version_1_files_open():
    """Every release must open these simulated runs. Never regenerate them."""
    path = data_path("staircase_v1.json")
    saved, stair = json.loads(path.read_text()), tg.Staircase.load(path)
    assert (stair.n_trials, stair.subset, stair.next_probe()) == (14, 0.8, saved["pending"])
    grid = stair.locations, stair.scales, np.array(saved["settings"]["prior"])
    trials = zip(saved["shown"], saved["responses"], strict=True)
    assert_allclose(stair.posterior, slow_posterior(trials, *grid))
    stairs = tg.InterleavedStaircases.load(data_path("interleaved_v1.json"))
    assert stairs.history.staircase.tolist() == ["left", "right"] * 2 + ["left"]
    assert stairs.next_probe()[0] == "right"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "thurstone_glm.Staircase", "version": 2}', "Upgrade"),
        ('{"format": "thurstone_glm.Staircase", "version": 1}', "damaged"),
        ('{"format": "thurstone_glm.InterleavedStaircases", "version": 1}', "Load it as"),
        ('{"format": "thurstone_glm.Staircase"}', "no format version"),
        ('{"format": "thurs', "damaged"),
        ("[1]", "not a saved staircase"),
    ],
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        tg.Staircase.load(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scales": [0, 1]}, "include 0"),
        ({"probes": []}, "not empty"),
        ({"locations": [0, np.nan]}, "finite"),
        ({"prior": np.ones((7, 17))}, "a row a location"),
        ({"prior": np.zeros((17, 7))}, "not all zero"),
        ({"guess": 0.6, "lapse": 0.4}, "below 1"),
        ({"lapse": 5}, "probability"),
        ({"prior": "flat"}, "table of weights"),
        ({"memory_limit": "2GB"}, "number of bytes"),
        ({"subset": 1.5}, "proportion"),
        ({"sigmoid": "weibull"}, "negative"),
        ({"sigmoid": lambda z: special.expit(-z)}, "must rise"),
        ({"sigmoid": np.tanh}, "probability"),
        (dict.fromkeys(["probes", "locations", "scales"], range(1, 5000)), "GB of memory"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        tg.Staircase(**dict(zip(["probes", "locations", "scales"], GRID, strict=True)) | options)


def test_bad_trials_change_nothing():
    stair = run(tg.Staircase(*GRID, rng=0), 1)
    with pytest.raises(ValueError, match="No probe is waiting"):
        stair.update(1)
    for response in (2, 0.5, "no", None, np.nan):
        with pytest.raises(ValueError, match="A response must be"):
            stair.load_history([0, 1], [1, response])
    with pytest.raises(ValueError, match="finite"):
        stair.update(1, probe=np.nan)
    assert stair.n_trials == 1


def test_interleaving_takes_turns_and_resumes_exactly(tmp_path):
    def answer(stairs, trials=None):
        for name, probe in itertools.islice(stairs, trials):
            assert stairs.next_probe() == (name, probe)
            stairs.update(probe > 0.7)
        return stairs

    lengths = {"a": 4, 2: 14, ("c", 1): 14}
    members = {name: tg.Staircase(*GRID, max_trials=n, subset=0.5) for name, n in lengths.items()}
    stairs = answer(tg.InterleavedStaircases(members, rng=0), 7)
    stairs.next_probe()
    stairs.save(tmp_path / "s.json")
    resumed = tg.InterleavedStaircases.load(tmp_path / "s.json")
    assert_frame_equal(answer(resumed).history, answer(stairs).history)
    assert stairs.estimate().n_trials.to_dict() == lengths
    rounds = [tuple(stairs.history.staircase[start : start + 3]) for start in range(0, 12, 3)]
    assert all(set(names) == set(lengths) for names in rounds)
    assert len(set(rounds)) > 1
    with pytest.raises(ValueError, match="has finished"):
        stairs.next_probe()
    with pytest.raises(ValueError, match="twice"):
        tg.InterleavedStaircases([members["a"]] * 2)


@pytest.mark.parametrize("stop", [{"precision": 0.3}, {"max_trials": 12}])
@pytest.mark.parametrize("highest", [10, 5])
def test_finishing_at_an_end_of_the_locations_warns(stop, highest):
    locations = np.arange(-10, 11)
    prior = (locations <= highest)[:, None]
    stair = tg.Staircase(range(-15, 16), locations, [1, 2], prior=prior, first=0, **stop)
    with pytest.warns(UserWarning, match="finished at an end") as caught:
        for probe in stair:
            stair.update(probe > highest + 3)
    assert (len(caught), stair.estimate().location) == (1, highest)
