# What the scenarios that change generations start with, after helpers.py. SYSTEMS names
# the systems of generations.nix, programs.nix or buses.nix in checks/hosts/testbench/.
PROFILE = "/nix/var/nix/profiles/system"


def rebuild(action, name):
    """What nixos-rebuild does once the system is built. Returns its status and output."""
    machine.succeed(f"nix-env --profile {PROFILE} --set {SYSTEMS[name]}")
    return machine.execute(f"{SYSTEMS[name]}/bin/switch-to-configuration {action} 2>&1")


def reboot_into(name):
    status, output = rebuild("boot", name)
    assert status == 0, output
    # A clean shutdown would only add time.
    machine.succeed("sync")
    machine.crash()
    machine.start()


def status():
    return json.loads(machine.execute("takt status --json")[1])


def history():
    return takt("history")["trials"]


def wait_for_gate():
    machine.wait_until_succeeds(
        "systemctl show --property ActiveState takt-gate | grep -E '=(active|failed)'"
    )


def times_outputs_moved():
    return read_journal("-b -u microvm@plc").count("outputs are moving")


def wait_for_outputs(times):
    machine.wait_until_succeeds(
        f"test $(journalctl -a -b -u microvm@plc | grep -c 'outputs are moving') = {times}"
    )


def expect_fallback(name, verdict, reason):
    machine.wait_for_shutdown()
    machine.start()
    wait_for_gate()
    assert machine.succeed("readlink /run/booted-system").strip() == SYSTEMS["good"]
    assert machine.succeed(f"readlink -f {PROFILE}").strip() == SYSTEMS["good"]
    now = status()
    assert now["staged"] is None and "earlier boot" in now["gate"]["detail"], now
    trial = now["last_trial"]
    assert (trial["generation"]["system"], trial["verdict"]) == (SYSTEMS[name], verdict), trial
    assert reason in trial["reasons"][0], trial
    assert trial["fell_back_to"] == now["booted"], trial


def begin_endless_trial():
    reboot_into("endless")
    machine.wait_until_succeeds("grep 'waiting for the guests\\|measuring' /run/takt/gate.json")


def reach_good():
    with subtest("The good system is booted and kept"):
        wait_for_gate()
        if status()["booted"]["system"] != SYSTEMS["good"]:
            reboot_into("good")
            wait_for_gate()
        assert status()["gate"]["state"] == "kept"
