# A new system is kept only if it passes its trial, with nobody at the machine.
GUEST_DATA = "/var/lib/takt/guests/plc/recipe"

with subtest("With no good system, a failed check leaves the machine up, and it says why"):
    wait_for_gate()
    wait_for_guest()
    now = status()
    assert now["gate"]["state"] == "rejected" and now["last_good"] is None, now
    assert "absent0 has no link" in now["gate"]["detail"], now
    assert "no system has been kept yet" in now["gate"]["detail"], now
    assert now["guests"][0]["released"] is False and times_outputs_moved() == 0, now
    machine.fail("systemctl is-active boot-complete.target")
    machine.succeed(f"echo precious > {GUEST_DATA}")

with subtest("A good system is kept, and only then do outputs move"):
    reboot_into("good")
    machine.wait_until_succeeds("grep on_trial /run/takt/gate.json")
    assert "on trial" in machine.fail(f"{SYSTEMS['retuned']}/bin/switch-to-configuration test 2>&1")
    wait_for_gate()
    wait_for_outputs(1)
    journal = read_journal("-b -u takt-gate -u microvm@plc")
    assert journal.index("kept: it passed its trial") < journal.index("outputs are moving"), journal
    kept = history()[-1]
    assert kept["verdict"] == "kept" and kept["generation"]["system"] == SYSTEMS["good"], kept
    assert takt(f"report {kept['runs'][0]}", status=1)["loads"] == ["cpu"]
    assert takt("status")["last_good"] == kept["generation"]
    machine.wait_for_unit("systemd-bless-boot.service")


with subtest("A power cut falls back, even with a second one in the rollback"):
    # A newer system that was never tried must be passed over.
    assert rebuild("boot", "retuned")[0] == 0
    begin_endless_trial()
    # What a cut in NixOS' installer leaves behind.
    machine.succeed("touch /boot/loader/loader.tmp; sync")
    machine.crash()
    machine.start()
    machine.succeed("until test -e /run/takt/gate.json; do sleep 0.1; done")
    machine.crash()
    expect_fallback("endless", "interrupted", "without a verdict")

with subtest("A missed limit falls back, to a system that was collected from menu and profile"):
    # Other scenarios may follow on this machine.
    for name in set(SYSTEMS) - {"good", "offline"}:
        machine.succeed(f"ln -s {SYSTEMS[name]} /nix/var/nix/gcroots/{name}")
    assert rebuild("boot", "too-slow")[0] == 0
    # While it runs it has other roots too, so look for takt's.
    machine.succeed("nix-store --query --roots /run/booted-system | grep gcroots/takt/last-good")
    machine.succeed("nix-collect-garbage --delete-old")
    reboot_into("too-slow")
    expect_fallback("too-slow", "rejected", "over the limit of 1000000")
    selected = machine.succeed("cat /sys/firmware/efi/efivars/LoaderEntrySelected-*")
    assert "takt-last-good" in selected.replace("\0", ""), selected
    assert takt(f"report {history()[-1]['runs'][0]}", status=1)["verdict"] == "fail"

with subtest("The kept system was tried once, and guest data is untouched"):
    trials = history()
    assert len(trials) == 4, trials
    assert [it["generation"]["system"] for it in trials].count(SYSTEMS["good"]) == 1, trials
    assert read(GUEST_DATA) == "precious"
