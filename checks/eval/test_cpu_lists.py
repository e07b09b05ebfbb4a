"""Nix and Rust make the same of every CPU list, and of what is none."""

import json
import random
import subprocess

from .flake import CHECKOUT, input_path, run

MAX_CPUS = 1024
NIX = """{ nixpkgs, parser, cases }:
let
  lib = import (nixpkgs + "/lib");
  cpuList = import parser { inherit lib; };
  answer = text: lastCpu:
    let cpus = cpuList.parse lastCpu text;
    in if cpus == null then null else {
      inherit cpus;
      list = cpuList.format cpus;
      forKernel = cpuList.formatForKernel cpus;
    };
in
map (case: answer (lib.head case) (lib.last case)) (lib.importJSON cases)"""


def span(dice, last_cpu):
    """A span's text, and its CPUs as the kernel steps through them."""

    def spell(number):
        if number == last_cpu and dice.random() < 0.7:
            return "N"
        return "0" * dice.choice([0, 0, 0, 1, 12]) + str(number)

    first, last = sorted(dice.choice([0, last_cpu, dice.randint(0, last_cpu)]) for _ in range(2))
    if dice.random() < 0.25:
        return spell(first), {first}
    text = f"{spell(first)}-{spell(last)}"
    if (first, last) == (0, last_cpu) and dice.random() < 0.5:
        text = dice.choice(["all", "ALL", "aLl"])
    used = group = last + 1
    if dice.random() < 0.7:
        group = dice.choice([1, 2, 3, 8, 256, max(last_cpu, 1), 2**32 - 1])
        used = dice.randint(0, min(group, 9))
        text += f":{spell(used)}/{spell(group)}"
    starts = range(first, last + 1, group)
    return text, {cpu for start in starts for cpu in range(start, min(start + used, last + 1))}


def valid_list(dice):
    last_cpu = dice.choice([0, 1, 5, 31, 32, 63, 64, 79, MAX_CPUS - 1, dice.randrange(MAX_CPUS)])
    spans = [span(dice, last_cpu) for _ in range(dice.randrange(5))]
    separators = [",", ",", ",", " ", ", ", ",,", "\t", "\v", ",\r\n"]
    text = "".join(dice.choice(separators) + text for text, _ in spans)[dice.randrange(2) :]
    return text, last_cpu, sorted({cpu for _, cpus in spans for cpu in cpus})


def damaged_list(dice):
    text, last_cpu, _ = valid_list(dice)
    place = dice.randint(0, len(text))
    noise = dice.choice(["", "-", ":", "/", "N", "n", "+", "9", "0x", "1024", "all", "é", "."])
    return [text[:place] + noise + text[place + dice.randrange(2) :], dice.choice([last_cpu, None])]


def by_nix(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    paths = {
        "nixpkgs": input_path("nixpkgs"),
        "parser": CHECKOUT / "modules/lib/cpus.nix",
        "cases": folder / "cases.json",
    }
    arguments = [word for name, path in paths.items() for word in ("--argstr", name, path)]
    command = ["nix-instantiate", "--eval", "--strict", "--json", "--expr", NIX, *arguments]
    return json.loads(run(*command).stdout)


def by_rust(cases):
    command = ["cargo", "run", "--quiet", "--locked", "--example", "cpu_lists"]
    output = subprocess.check_output(
        command, input=json.dumps(cases), cwd=CHECKOUT / "pkgs/takt", text=True
    )
    return json.loads(output)


def test_nix_and_rust_agree(flake, tmp_path):
    dice = random.Random(0)
    valid = [valid_list(dice) for _ in range(1000)]
    cases = [[text, last_cpu] for text, last_cpu, _ in valid]
    cases += [damaged_list(dice) for _ in range(2000)]
    answers = by_rust(cases)

    for (text, _, cpus), answer in zip(valid, answers, strict=False):
        assert answer and answer["cpus"] == cpus, text
    for case, rust, nix in zip(cases, answers, by_nix(cases, tmp_path), strict=True):
        mask = rust and int(rust.pop("mask").replace(",", ""), 16)
        if nix:
            del nix["forKernel"]
        assert rust == nix, case
        assert nix is None or mask == sum(1 << cpu for cpu in nix["cpus"]), case
    assert 500 < answers.count(None) < 1900, "the damage is too little or too much to tell"


def test_a_list_for_the_kernel_is_never_longer_and_rust_reads_the_same_cpus(flake, tmp_path):
    shortest = {
        "": "",
        "4": "4",
        "2,4,6,8": "2,4,6,8",
        "2,4,6,8,10": "2-10:1/2",
        "0,2-3,6-7,10-11,14-15,18": "0,2-18:2/4",
        "1-1023:1/2,4": "1,3-5,7-1023:1/2",
        "1-47:1/2,96-191:3/8": "1-47:1/2,96-186:3/8",
    }
    dice = random.Random(1)
    cases = [[text, None] for text in shortest] + [valid_list(dice)[:2] for _ in range(500)]
    answers = by_nix(cases, tmp_path)
    written = [answer["forKernel"] for answer in answers]

    assert written[: len(shortest)] == list(shortest.values())
    read = by_rust([[text, None] for text in written])
    for text, answer, rust in zip(written, answers, read, strict=True):
        assert rust["cpus"] == answer["cpus"], text
        assert text == answer["list"] or len(text) < len(answer["list"]), text
