# A host of any declaration starts its guests and passes its audit. takt.lib.checks plays this.
# Plays on: testbench
# Rig only: the check plantpc-boots is its NixOS test.
machine.wait_for_unit("takt-apply.service")
declared_guests = json.loads(read("/run/takt/plan.json"))["guests"]


def lacks_a_file(guest):
    """An image outside the Nix store is only on the real machine."""
    needed = [it["path"] for it in guest["needed_files"]]
    needed += [it["seed"] for it in guest["first_start_files"] if it["seed"]]
    outside = [it for it in needed if not it.startswith(("/nix/store/", "/var/lib/takt/guests/"))]
    return any(machine.execute(f"test -e {shlex.quote(it)}")[0] != 0 for it in outside)


absent_guests = [name for name, guest in declared_guests.items() if lacks_a_file(guest)]
print(f"Guests that are not started, for want of their files: {absent_guests}")

with subtest("Each guest boots and answers"):
    for name in declared_guests.keys() - absent_guests:
        machine.wait_until_succeeds(f"takt guest status {name} 2>&1", timeout=1800)

with subtest("The host sees each heartbeat"):
    for name in declared_guests.keys() - absent_guests:
        if declared_guests[name]["health"]["heartbeat"]:
            machine.wait_until_succeeds(f"grep -w alive /run/takt/health-{name}.json")

with subtest("The audit passes"):
    audit = takt("audit", status=1 if absent_guests else 0)
    unmet = {it["id"] for it in audit["findings"] if it["status"] in ("fail", "unknown")}
    assert unmet == {f"guest.{name}.running" for name in absent_guests}, audit
