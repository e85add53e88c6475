import pickle
from datetime import timedelta
from pathlib import Path

import pytest
from retrywise import Policy, PolicyError, ZenRowsClient


def lines(policy):
    return {line.partition("#")[0].strip() for line in policy.to_toml().splitlines()}


def test_python_values_mean_what_a_file_would():
    in_code = Policy(
        "standard",
        base=0.1 + 0.2,
        max_wait=timedelta(minutes=2),
        time_limit=None,
        pause=False,
        retry_statuses=[403, 500],
        budget={"ratio": 0.2},
        hosts={"a.test": {"retries": 0}},
    )
    in_a_file = Policy.from_toml("""
        preset = "standard"
        base = "300ms"
        max_wait = "2m"
        time_limit = "none"
        pause = false
        retry_statuses = [403, 500]
        budget.ratio = "20%"
        hosts."a.test".retries = 0
    """)
    assert in_code.to_toml() == in_a_file.to_toml()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_may_come_from_any_editor(tmp_path, encoding):
    (path := tmp_path / "policy.toml").write_bytes("# café\rretries = 7\r\n".encode(encoding))
    assert "retries = 7" in lines(Policy.from_file(path))


def test_the_sample_file_loads():
    sample = Path(__file__).parents[3] / "crates/retrywise/examples/policy.toml"
    expected = {"retries = 4", 'budget.ratio = "20%"', '[hosts."fragile.example"]', "retries = 0"}
    assert expected <= lines(Policy.from_file(sample))


def test_an_error_names_the_file_the_line_and_the_nearest_setting(tmp_path):
    (path := tmp_path / "policy.toml").write_text("\nretrys = 7")
    with pytest.raises(PolicyError, match=r'policy\.toml: line 2: .*nearest is "retries"'):
        Policy.from_file(path)


@pytest.mark.parametrize(
    "bad",
    [
        {"apikey": ""},
        {"retries": -1},
        {"concurrency": 0},
        {"retry_max_wait": float("nan")},
        {"retry_budget": -1.0},
        {"policy": "cheap"},
        {"policy": {"retries": 1}},
        {"base_url": "localhost"},
    ],
)
def test_a_bad_argument_is_refused_at_once(bad, closed_port):
    with pytest.raises(PolicyError):
        ZenRowsClient(**{"apikey": "key", "base_url": closed_port, **bad})


def test_layers_survive_pickling():
    policy = Policy(retries=1).over(Policy.from_toml("retries = 9\nmax_credits = 5"))
    assert {"retries = 1", "max_credits = 5"} <= lines(pickle.loads(pickle.dumps(policy)))
