"""Real harnesses through the lab's scenarios, with and without `warmline proxy --repair all`.

Prints benchmarks/results/repairs.md. Arguments such as `omp` or `omp:midnight` run less. Peers that
`make peers` has not installed are left out.
"""

import os
import sys
import tempfile
from pathlib import Path

from warmline.lab.peers.driver import driver_named, drivers
from warmline.lab.peers.install import InstalledPeers, version_of
from warmline.lab.peers.run import obstacle, real_wait, run_scenario
from warmline.lab.peers.scenarios import SCENARIOS
from warmline.lab.peers.scorecard import score
from warmline.profiler.calls import REPAIRS

CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or Path(__file__).parents[1] / ".cache")
MENDABLE = (
    *("no_marker", "marker_unreachable", "tool_order", "key_order"),
    *("system_text", "reminder_moved", "result_pruned"),
)
COLUMNS = (
    *("Harness", "Scenario", "Breaks, unmended", "Breaks, mended", "Input, unmended"),
    *("Input, mended", "Change", "Mendable breaks cost", "Of that, saved", "Proxy's estimate"),
)


def chosen_cells(names, installed):
    for name in names or sorted(set(drivers()) - {"warmline"}):
        peer, _, scenario = name.partition(":")
        driver = driver_named(peer)
        for each in [SCENARIOS[scenario]] if scenario else SCENARIOS.values():
            if installed.has(driver) and not obstacle(driver, each) and not real_wait(driver, each):
                yield driver, each


def run(driver, scenario, installed, repairs):
    # The folder's name is part of the prompt, and is as long in both runs.
    with tempfile.TemporaryDirectory(prefix="lab-", ignore_cleanup_errors=True) as folder:
        return run_scenario(driver, scenario, Path(folder), installed, repairs)


def row(control, mended):
    title = f"{control.driver.title} {version_of(control.driver)}"
    before, after = score(control), score(mended)
    if faults := control.faults + mended.faults:
        return [title, control.scenario.name, f"failed: {faults[0]}"]
    lost = sum(c.verdict.lost_dollars or 0 for c in control.calls if c.verdict.kind in MENDABLE)
    repairs = [repair for call in mended.calls for repair in call.repairs]
    return [
        title,
        control.scenario.name,
        *(", ".join(dict.fromkeys(cell.breaks)) for cell in (before, after)),
        *(f"${cell.dollars:.4f}" for cell in (before, after)),
        f"{after.dollars / before.dollars - 1:+z.1%}",
        f"${lost:.4f}" if lost else "",
        f"{(before.dollars - after.dollars) / lost:z.1%}" if lost else "",
        f"${sum(repair.saved_dollars or 0 for repair in repairs):z.4f}" if repairs else "",
    ]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main(names):
    installed = InstalledPeers(CACHE / "peers")
    print_row(COLUMNS)
    print_row(["---"] * 4 + ["--:"] * (len(COLUMNS) - 4))
    for driver, scenario in chosen_cells(names, installed):
        print_row(row(*(run(driver, scenario, installed, repairs) for repairs in ((), REPAIRS))))


if __name__ == "__main__":
    main(sys.argv[1:])
