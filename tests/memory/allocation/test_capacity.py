import pytest

from planish.memory.allocation import capacity

LIMITS = {
    "0::/jobs/one": {
        "jobs/memory.max": "5000",
        "jobs/memory.current": "3000",
        "jobs/memory.stat": "anon 1\ninactive_file 500",
        "jobs/one/memory.max": "max",
        "jobs/one/memory.current": "10",
        "jobs/cpu.max": "max 100000",
        "jobs/one/cpu.max": "50000 100000",
    },
    "3:cpu,cpuacct:/\n2:memory:/box": {
        "memory/box/memory.limit_in_bytes": "5000",
        "memory/box/memory.usage_in_bytes": "2500",
        "cpu,cpuacct/cpu.cfs_quota_us": "100000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("listing", LIMITS)
def test_control_groups_limit_memory_and_cores(listing, tmp_path, monkeypatch):
    for name, text in {"listing": listing, **LIMITS[listing]}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(capacity, "CGROUP_ROOT", str(tmp_path))
    monkeypatch.setattr(capacity, "CGROUP_LIST", str(tmp_path / "listing"))
    monkeypatch.setattr(capacity, "_quota", capacity._quota.__wrapped__)
    assert (capacity.free_host_bytes(), capacity.usable_cores()) == (2500, 1)
