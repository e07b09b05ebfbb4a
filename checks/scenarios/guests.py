# Two guests run side by side, and nothing that one does harms the other or the host.
# Plays on: variants/two-guests
boot()


def summary_of(guest):
    guests = json.loads(machine.execute("takt status --json")[1])["guests"]
    return next(it for it in guests if it["name"] == guest)


with subtest("Each has its own CPUs and pages, and the larger isolates its second vCPU"):
    wait_for_shell("hmi")
    found = {it["id"]: it["found"] for it in takt("audit")["findings"]}
    places = [found[f"guest.{it}"] for it in ("plc.vcpu0", "hmi.vcpu0", "hmi.vcpu1")]
    assert places == [f"CPU {cpu}, FIFO 1" for cpu in (1, 2, 3)], places
    assert found["guest.hmi.memory"] == "512 MiB in 2 MiB pages, locked"
    assert found["memory.huge-pages.2m.node0"] == "256"
    assert found["guest.hmi.vcpus"] == "0-1 online, 1 isolated"
    assert (found["guest.plc.idle"], found["guest.hmi.idle"]) == ("spins", "halts")

with subtest("A share works beside huge pages"):
    share = "/var/lib/takt/guests/hmi/shares/recipes"
    machine.succeed(f"echo flour > {share}/given")
    in_guest("hmi", "mkdir -p /recipes; grep recipes /proc/mounts || mount -t 9p recipes /recipes")
    assert in_guest("hmi", "cat /recipes/given; echo bread > /recipes/made") == ["flour"]
    assert read(f"{share}/made") == "bread"

with subtest("One is killed and comes back, and the other's vCPU is never preempted"):
    survivor, victim = takt("guest status plc")["boot_id"], qemu_pid("hmi")
    machine.succeed(
        "takt bench plc --duration 1h --out /tmp/run.json >/tmp/run.log 2>&1 & echo $! >/run/bench"
    )
    machine.wait_until_succeeds("grep Measuring /tmp/run.log")
    machine.succeed(f"kill -KILL {victim}")
    machine.wait_until_succeeds(f"test ! -e /proc/{victim}")
    wait_for_guest("hmi")
    machine.succeed("kill $(cat /run/bench)")
    machine.wait_until_succeeds("test ! -e /proc/$(cat /run/bench)")
    report = takt("report /tmp/run.json", status=1)
    (counts,) = report["vcpus"]
    assert report["samples"] > 0, report
    assert (counts["involuntary_switches"], counts["migrations"]) == (0, 0), counts
    assert "SIGKILL" in summary_of("hmi")["last_unasked_end"]

with subtest("Garbage, a flood and a stall on vsock each end in an error"):
    impostor = (
        r"socket(S,40,1,0); until (bind(S,pack('SSLLx4',40,0,824,-1))) "
        r"{ system('systemctl stop takt-agent || killall takt') } "
        r"listen(S,1); \$SIG{PIPE}='IGNORE'; print STDERR qq(impostor\x20listens\n); "
        r"accept(A,S); syswrite(A,qq(\e]0;x\a\xff\n)); "
        r"accept(B,S); 1 while syswrite(B,'x' x 65536); accept(C,S); sleep 900"
    )
    wait_for_shell("hmi")
    type_in("hmi", f'perl -e "{impostor}" &')
    machine.wait_until_succeeds("takt console hmi --log | grep 'impostor listens'")
    for cause in ("not a valid message", "longer than", "no answer within"):
        message = machine.fail("takt guest status hmi 2>&1")
        assert cause in message and "\x1b" not in message, message

with subtest("Garbage on the console reaches neither terminal nor journal raw"):
    size = "stat -c %s /var/log/takt/hmi/console.log"
    before = int(machine.succeed(size))
    type_in("hmi", "head -c 30000 /dev/urandom")
    eventually(lambda: int(machine.succeed(size)) > before + 20000)
    seen = machine.succeed("takt console hmi </dev/null") + read_journal("-o cat -u microvm@hmi")
    assert "\x1b" not in seen + machine.succeed("takt console hmi --log")
    assert takt("guest status plc")["boot_id"] == survivor

with subtest("A guest that hangs loses its power at the deadline"):
    type_in("hmi", "echo 0 > /proc/sys/kernel/panic; echo c > /proc/sysrq-trigger")
    machine.wait_until_succeeds("takt console hmi --log | grep 'Kernel panic'")
    with redeclared("hmi", shutdown={"request": "ctrl-alt-del", "timeout_s": 3}):
        machine.succeed("systemctl stop microvm@hmi")
    assert "cut off at the deadline: 1" in finding("guest.hmi.running")["found"]

with subtest("A crash loop ends, and is reported"):
    machine.succeed("takt guest restart hmi")
    for _ in range(3):
        machine.wait_until_succeeds("systemctl is-active microvm@hmi")
        victim = qemu_pid("hmi")
        machine.succeed(f"kill -KILL {victim}; while test -e /proc/{victim}; do sleep 0.1; done")
    eventually(lambda: summary_of("hmi")["given_up"])
    assert summary_of("hmi")["unasked_ends"] == 4
    assert "not restarted any more" in machine.fail("takt status")
    assert takt("guest status plc")["boot_id"] == survivor

with subtest("Ten restarts are clean, and the card works after each"):
    # Its spinning vCPU would double the time that this takes.
    machine.succeed("systemctl stop microvm@plc")
    panics = machine.succeed("takt console hmi --log").count("Kernel panic")
    for _ in range(1 + 10):
        machine.succeed("takt guest restart hmi")
        wait_for_guest("hmi")
        eventually(lambda: card_of("hmi")["interrupts"] > 0)
    # A clean end leaves no sure sign there: PREEMPT_RT may not flush the console's last line.
    assert machine.succeed("takt console hmi --log").count("Kernel panic") == panics
    assert "cut off at the deadline: 1" in finding("guest.hmi.running")["found"]
    assert summary_of("hmi")["unasked_ends"] == 4
    assert unacceptable_findings().keys() == {"guest.plc.running"}
