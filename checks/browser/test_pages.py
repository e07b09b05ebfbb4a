"""The pages of `takt report` and `takt compare`, as Chromium lays them out."""

import base64
import hashlib
import math
import re

import pytest

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'></pre></style><!--&amp;"


def latency_log(spike_us, seconds=600):
    """4 µs throughout, but for one spike a quarter into the run."""
    lines = ["== Sampling period: 100 us"]
    for second in range(1, seconds):
        worst = spike_us if second == seconds // 4 else 4.5
        lines.append(f"RTD|4.1|4.3|{worst}|0|0|4.1|{worst}")
    samples, bucket = seconds * 10_000, int(spike_us)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:00"
    lines += [
        f"HSD|avg|4 - 5|{samples - 1}",
        f"HSD|avg|{bucket} - {bucket + 1}|1",
        f"HSS|min|{seconds - 1}|4.000|0.000",
        f"HSS|avg|{samples}|4.001|0.031",
        f"HSS|max|{seconds - 1}|4.127|3.105",
        f"RTS|4.1|4.3|{spike_us}|0|0|{clock}/{clock}",
    ]
    return "\n".join(lines) + "\n"


def find_all(page, selector):
    return page.find_elements("css selector", selector)


def text(page, selector):
    return page.find_element("css selector", selector).text


def rows(page, table):
    cells = "row => [...row.cells].map(cell => cell.innerText)"
    found = page.execute_script(
        f"return [...document.querySelector('#{table} tbody').rows].map({cells})"
    )
    return {name: rest for name, *rest in found}


def boxes(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(it => it.getBBox())"
    return page.execute_script(script, selector)


def ticks(page, plot, axis):
    found = find_all(page, f"#{plot} .{axis}-tick")
    return {tick.text: float(tick.get_dom_attribute(axis)) for tick in found}


def test_a_failing_log_shows_its_verdict_and_figures(show):
    log = latency_log(80.5)
    page = show("report", {"plc.log": log})
    assert page.title == "FAIL: latency of plc.log"
    assert "80.5 µs, is over the limit of 50 µs" in text(page, "#verdict")
    assert rows(page, "criteria")["Worst latency"] == ["at most 50 µs", "80.5 µs", "breached"]
    assert rows(page, "criteria")["Machine"][-1] == "not judged"
    assert rows(page, "summary")["Whole run"] == ["4.1", "4.3", "80.5", "6 000 000", "0", "0"]
    assert rows(page, "spreads")["max: each second's worst"][:3] == ["599", "4.127", "3.105"]
    digest = hashlib.sha256(log.encode()).hexdigest()
    assert rows(page, "configuration")["Source SHA-256"] == [digest]
    page.find_element("css selector", "#raw summary").click()
    assert text(page, "#raw pre") == log.strip()


def test_the_histogram_is_logarithmic_and_true_to_its_axes(show):
    page = show("report", {"plc.log": latency_log(80.5)})
    x, y = ticks(page, "histogram", "x"), ticks(page, "histogram", "y")
    [limit], [late], [bulk] = (
        boxes(page, f"#histogram > svg path.{name}") for name in ("limit", "late", "within")
    )
    assert limit["x"] == pytest.approx(x["50"], abs=0.2)
    assert (late["x"], late["y"]) == pytest.approx((x["80"], y["1"]), abs=1)
    assert late["height"] > 5, "a single late sample must be plain to see"
    decade = y["1"] - y["10"]
    assert bulk["y"] == pytest.approx(y["1"] - decade * math.log10(6e6), abs=1)


def test_one_late_second_in_twelve_hours_shows_at_its_time(show):
    page = show("report", {"plc.log": latency_log(80.5, seconds=43_200)})
    x, y = ticks(page, "timeline", "x"), ticks(page, "timeline", "y")
    [late], [limit] = (boxes(page, f"#timeline > svg path.{name}") for name in ("late", "limit"))
    assert late["x"] == pytest.approx((x["2h"] + x["4h"]) / 2, abs=2)
    assert late["y"] == pytest.approx(y["80"], abs=2)
    assert late["width"] >= 1
    assert limit["y"] == pytest.approx(y["50"], abs=0.2)
    assert "reached by 3h" in text(page, "#timeline figcaption")


def test_a_long_limit_is_not_cut_off(show):
    page = show("report", {"plc.log": latency_log(80.5)}, "--max-latency-us", "1000000")
    labels = boxes(page, "#timeline > svg text.limit")
    assert max(box["x"] + box["width"] for box in labels) <= 760


def test_a_stored_run_shows_its_audit_and_configuration(show, run):
    run["environment"]["computer"] = "Example IPC"
    run["plan"] = {"guests": {"plc": {"cpus": [4, 5]}}}
    run["vcpus"][1]["interrupts"] = {"LOC": 1200, "RES": 3}
    run["vcpus"][1]["worst_so_far"] = [{"at_s": 1, "max_us": 6}, {"at_s": 420, "max_us": 34}]
    page = show("report", {"run.json": run})
    assert text(page, "#verdict strong") == "PASS"
    assert not find_all(page, "#emulated")
    assert "load: cpu, memory" in text(page, "#subject")
    assert rows(page, "audit") == {"cpus.isolated": ["4-5", "4-5", "pass"]}
    assert rows(page, "configuration")["Computer"] == ["Example IPC"]
    assert rows(page, "plan") == {"guests.plc.cpus": ["4 5"]}
    assert rows(page, "disturbances")["1"] == ["5", "34", "2", "0", "not stated", "1 203"]
    assert "34 µs, reached by 7m" in text(page, "#timeline figcaption")


@pytest.mark.parametrize("change", [{"emulated": True}, {"interruption": "power cut"}])
def test_figures_that_prove_nothing_are_not_shown_as_met(show, run, change):
    page = show("report", {"run.json": run | change})
    assert text(page, "#verdict strong") == "INCONCLUSIVE"
    assert rows(page, "criteria")["Worst latency"][-1] == "unproven"
    is_emulated = "emulated" in change
    assert bool(find_all(page, "#emulated")) == is_emulated
    assert rows(page, "criteria")["Machine"][-1] == ("not met" if is_emulated else "met")


def assert_only_text(page, places):
    assert not find_all(page, "script, img, link, iframe, [src], [href], [onerror]")
    assert len(find_all(page, "style")) == 1
    for place in places:
        assert HOSTILE in page.find_element("css selector", place).get_property("textContent"), (
            place
        )


def test_a_guests_text_stays_text(show, run):
    said = HOSTILE + "\x1b[2J\u202e"
    run |= {"guest": said, "interruption": said, "loads": [said], "plan": {said: said}}
    run["environment"]["guest_kernel"] = said
    run["findings"][0] |= {"id": said, "found": said, "status": "fail"}
    run["vcpus"][0] |= {"stderr": said, "command": [said], "interrupts": {said: 1}}
    page = show("report", {"run.json": run})
    places = [
        "title",
        "#subject",
        "#reasons",
        "#interrupts",
        "#audit",
        "#configuration",
        "#plan",
        "#raw",
    ]
    assert_only_text(page, places)
    assert not re.search("[\x1b\u202e]", page.page_source)


def test_a_logs_text_and_a_stages_name_stay_text(show):
    log = f"# test started on: <b>today\n{HOSTILE.replace('</pre>', '')}\n{latency_log(80.5)}"
    page = show("report", {"<img src=x>.log": log})
    assert_only_text(page, [])
    assert "<img src=x>.log" in text(page, "#subject")

    # The name of a stage ends at its first equals sign.
    name = HOSTILE.replace("=", " ")
    page = show("compare", {"a.log": latency_log(80.5)}, f"{name}=a.log")
    assert_only_text(page, [])
    for place in ["#stages", "#steps", "#runs", "#histogram .legend"]:
        assert name in text(page, place), place


def test_it_fits_a_phone(show, run):
    run["environment"]["guest_kernel"] = "x" * 500
    page = show("report", {"run.json": run})
    page.set_window_size(400, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def sheets(page):
    return len(re.findall(rb"/Type /Page\b", base64.b64decode(page.print_page())))


def assert_on_first_sheet(page, part):
    # What the margins leave of A4's width and of US Letter's height.
    width_px, height_px = (round(mm / 25.4 * 96) for mm in (180, 249))
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    page.execute_script(f"document.body.style.width = '{width_px}px'")
    assert page.execute_script("return document.body.scrollWidth") == width_px
    box = page.find_element("id", part).rect
    assert box["y"] + box["height"] < height_px


def test_it_prints_with_verdict_and_plots_on_the_first_sheet(show):
    page = show("report", {"plc.log": latency_log(20.5)})
    assert sheets(page) in (2, 3)
    assert_on_first_sheet(page, "timeline")
    assert page.find_element("id", "signatures").is_displayed()
    assert not page.find_element("id", "raw").is_displayed()


def test_a_comparison_overlays_every_run_in_its_stages_colour(show, tmp_path):
    for stage, spike_us in [("before", 80.5), ("after", 20.5)]:
        (tmp_path / stage).mkdir()
        for repeat in range(4):
            (tmp_path / stage / f"{repeat}.log").write_text(latency_log(spike_us + repeat))
    page = show("compare", {}, "before", "after")
    assert rows(page, "stages")["before"] == ["4", "4.1", "4.3", "83.5", "0", "0", "fail"]
    assert rows(page, "steps")["before → after"][-1] == "better"
    outlines = find_all(page, "#histogram > svg .outline")
    colours = [outline.value_of_css_property("stroke") for outline in outlines]
    before, after = (
        key.value_of_css_property("stroke") for key in find_all(page, "#histogram .legend path")
    )
    assert before != after and colours == [before] * 4 + [after] * 4
    limit = boxes(page, "#maxima > svg path.limit")[0]["y"]
    assert [dot["y"] < limit for dot in boxes(page, "#maxima > svg .dot")] == [True] * 4 + [
        False
    ] * 4


def test_a_whole_machine_and_its_signatures_fit_the_first_sheet(show, run):
    declared = {"cpus": [4, 5], "flavor": "preempt-rt", "memory_mib": 1024}
    card = {"pci": [{"id": "8086:1533", "address": "0000:03:00.0"}]}
    run["plan"] = {"guests": {"plc": declared | card}, "ordinary_guests": {"hmi": declared}}
    run["environment"] |= {"identity": {"customer": HOSTILE}, "system": "a-nixos-system-press"}
    page = show("acceptance", {"run.json": run}, "--tester", "Bay 2")
    assert page.title == "PASS: real-time acceptance"
    assert_only_text(page, ["#identity"])
    assert rows(page, "identity")["Tester"] == ["Bay 2"]
    assert rows(page, "results")["Timer of guest plc"][2:] == ["34", "40", "pass"]
    assert rows(page, "guests")["plc"][-1] == "8086:1533 at 0000:03:00.0"
    assert "not measured" in rows(page, "guests")["hmi"][0]
    assert rows(page, "system")["System"] == ["a-nixos-system-press"]
    assert sheets(page) == 2
    assert_on_first_sheet(page, "signatures")
