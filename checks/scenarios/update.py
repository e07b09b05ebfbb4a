# A guest's program is updated with no reboot, and a bad one goes back by itself.
DATA = "/var/lib/takt/guests/plc/recipe"


def guest(name):
    return next(it for it in status()["guests"] if it["name"] == name)


def wait_for_control(version):
    """That version was the last to start, and it cycles."""
    eventually(lambda: ((guest("plc")["health"] or {}).get("cycle") or {}).get("is_running"))
    machine.wait_until_succeeds(f"takt logs plc | grep 'are moving' | tail -n 1 | grep {version}")


def expect_in_service(name):
    wait_for_control(name)
    # The other guest may boot more slowly.
    now = json.loads(machine.wait_until_succeeds("takt status --json"))
    systems = [now["in_service"]["system"], now["last_good"]["system"]]
    systems += [machine.succeed(f"readlink -f {PROFILE}").strip()]
    assert systems == [SYSTEMS[name]] * 3 and now["staged"] is None, now


def stage(name):
    code, output = rebuild("boot", name)
    assert code == 0, output


def expect_failed_update(name, reason):
    stage(name)
    code, output = machine.execute("takt guest update --yes 2>&1")
    assert code == 1 and reason in output, output
    expect_in_service("first")
    assert status()["rolled_back"]["system"] == SYSTEMS[name]


def expect_whole_boot_partition():
    """As a power cut would leave it now, without what FAT has only in memory."""
    source = "$(findmnt --noheadings --types vfat --output SOURCE /boot)"
    machine.succeed(f"dd if={source} of=/tmp/esp bs=4M iflag=direct conv=sparse")
    said = machine.execute("fsck.fat -n /tmp/esp; rm /tmp/esp")[1]
    assert " files, " in said and not re.search("a free cluster|Reclaimed|File size", said), said


def cut_power():
    machine.crash()
    machine.start()
    wait_for_gate()


with subtest("The first system is kept only after it has controlled"):
    for name, system in SYSTEMS.items():
        machine.succeed(
            f"mkdir -p /nix/var/nix/gcroots; ln -s {system} /nix/var/nix/gcroots/{name}"
        )
    machine.wait_until_succeeds("grep '\"probation\": true\\|kept\\|rejected' /run/takt/gate.json")
    assert status()["last_good"] is None, status()
    wait_for_gate()
    expect_in_service("first")
    machine.succeed(f"echo before > {DATA}")
    boot_id, hmi_pid = read("/proc/sys/kernel/random/boot_id"), qemu_pid("hmi")

with subtest("A program that crashes, and one that is late, are each taken back"):
    expect_failed_update("crashing", "testbench-cycle ended unasked")
    expect_failed_update("late", "missed its deadline")

with subtest("So is one whose check stops passing"):
    stage("second")
    machine.succeed(
        "rm -f /tmp/status; (takt guest update --yes || echo $? >/tmp/status) >&2 </dev/null &"
    )
    machine.wait_until_succeeds("grep watching /run/takt/gate.json")
    wait_for_control("second")
    machine.succeed("sleep 2; touch /run/guard-is-open")
    assert machine.wait_until_succeeds("grep . /tmp/status && rm /run/guard-is-open") == "1\n"
    assert '"guard" failed' in history()[-1]["reasons"][0], history()
    expect_in_service("first")

with subtest("A stop by hand ends the update, and the guest stays down"):
    stage("second")
    machine.succeed("(takt guest update --yes || echo $? >/tmp/stopped) >&2 </dev/null &")
    machine.wait_until_succeeds("grep watching /run/takt/gate.json")
    machine.succeed("takt guest stop plc --yes")
    assert machine.wait_until_succeeds("grep . /tmp/stopped") == "1\n" and qemu_pid() == 0
    assert "was rolled back" in machine.fail("takt guest update --yes 2>&1")
    machine.succeed("takt guest start plc")
    expect_in_service("first")

with subtest("A good program is named as such, asked about, and kept"):
    stage("second")
    assert takt("diff")["update"] == {"kind": "program", "guests": ["plc"], "probation_s": 5}
    assert "add --yes" in machine.fail("takt guest update 2>&1")
    assert "that changes plc" in machine.fail("takt guest update hmi --yes 2>&1")
    machine.succeed("takt guest update plc --yes >&2")
    expect_whole_boot_partition()
    expect_in_service("second")
    takt("status --wait 1m")
    assert history()[-1]["updated_guests"] == ["plc"] and history()[-1]["runs"] == []
    machine.succeed(f"echo after > {DATA}")
    assert read("/var/lib/takt/before-update/plc/*/recipe") == "before"

with subtest("A restart keeps the new program, and a failed audit holds it until mended"):
    machine.succeed("takt guest restart plc; systemctl stop takt-watch")
    held = eventually(lambda: guest("plc")["release"])
    assert held["is_held"] and "upkeep." in "".join(held["faults"]), held
    assert guest("plc")["released"] is False
    machine.succeed("systemctl start takt-watch")
    expect_in_service("second")

with subtest("The host did not reboot, and the other guest was not disturbed"):
    assert read("/proc/sys/kernel/random/boot_id") == boot_id and qemu_pid("hmi") == hmi_pid
    assert guest("hmi")["health"]["incidents"] == {}

with subtest("The next power-on has the new program and no trial; it can still be undone"):
    trials = len(history())
    cut_power()
    expect_in_service("second")
    assert len(history()) == trials
    machine.succeed("takt guest rollback --yes >&2")
    expect_in_service("first")
    assert read(DATA) == "after"

for step in ("stopping", "starting", "watching"):
    with subtest(f"A power cut while {step} leads back to the earlier program, with no trial"):
        stage("late")
        trials = len(history())
        machine.succeed("sync; takt guest update --yes >/tmp/update.log 2>&1 </dev/null &")
        machine.succeed(f"until grep -q 'takt: {step}' /tmp/update.log; do sleep 0.2; done")
        cut_power()
        expect_in_service("first")
        assert [it["verdict"] for it in history()[trials:]] == ["interrupted"], history()
        assert read(DATA) == "after"

with subtest("A system whose program crashes falls back, and other firmware means a new trial"):
    machine.succeed(
        """sed -i 's/"firmware": "/&older /' /var/lib/takt/trials/* /var/lib/takt-trials/*"""
    )
    reboot_into("crashing")
    machine.wait_for_shutdown()
    machine.start()
    wait_for_gate()
    expect_in_service("first")
    rejected, repeated = history()[-2:]
    assert rejected["runs"] and "failed its probation" in rejected["reasons"][0], rejected
    assert repeated["is_repeat"] and repeated["verdict"] == "kept" and repeated["runs"], repeated
    assert status()["rolled_back"]["system"] == SYSTEMS["crashing"]
