"""A case in which each proxy has one worker, and shares a core with the reference."""

from dataclasses import replace
from statistics import median

from harness import contenders, report
from harness.cases import CASES, Case
from harness.compare import verdicts
from harness.compare.lineup import Line, Lineup
from harness.contenders import OURS, SPLITWAY, Contender
from harness.job import Job
from harness.pair import Bench, Measurement

HEADER = ("Proxy", "Version", "Ratio", "Range", "µs/request", "Reference's", "Peak MB", "Split")


def compare(bench: Bench, lineup: Lineup, case_name: str) -> Line:
    case = CASES[case_name]
    results = {}
    for name, contender in lineup.contenders.items():
        report.progress(f"{case_name}: measuring {name}")
        job = contenders.job_of(name, case.job)
        results[name] = bench.measure(
            case, contender, job, case.job if lineup.against_nginx else job
        )
    rows = [(lineup.contenders[name], result) for name, result in results.items()]

    over_plain = None
    if case.job.rollout and lineup.against_nginx and SPLITWAY in results:
        report.progress(f"{case_name}: measuring {SPLITWAY} against one plain route")
        ours = lineup.contenders[SPLITWAY]
        over_plain = replace(bench, reference=ours).measure(case, ours, case.job, Job(split=False))
        rows.append((replace(ours, label="Splitway, over itself with one plain route"), over_plain))

    _print_rows(case, rows)
    line = Line(case.title, {name: result.cost for name, result in results.items()})
    verdicts.control(lineup, line)
    if case_name != "plain":
        verdicts.best_peer(lineup, line)
    elif lineup.against_nginx:
        for name in (name for name in OURS if name in results):
            _print_plain_verdicts(lineup.contenders[name].label, results[name])
    if over_plain:
        limit = verdicts.MAX_ROLLOUT_RATIO
        goal = f"Splitway: at most {limit} of its CPU on one plain route"
        verdicts.at_most(goal, limit, over_plain.cost.median)
    return line


def _print_rows(case: Case, rows: list[tuple[Contender, Measurement]]) -> None:
    print(f"\n## {case.title}\n\n{case.description}.\n")
    report.table(HEADER, [_cells(contender, result) for contender, result in rows])
    shown: dict[str, list[str]] = {}
    for contender, result in rows:
        missing = ", ".join(result.missing_headers)
        for note in result.notes + ([f"less work, with no {missing}"] if missing else []):
            shown.setdefault(note, []).append(contender.label)
    for note, labels in shown.items():
        print(f"- {'; '.join(labels)}: {note}.")


def _cells(contender: Contender, result: Measurement) -> list[str]:
    return [
        contender.label,
        contender.version,
        *result.cost.cells(),
        f"{median(result.cost.own):.1f}",
        f"{median(result.cost.reference):.1f}",
        f"{result.peak_resident_bytes / 1e6:.1f}",
        f"{result.percent_to_a:.1f}/{100 - result.percent_to_a:.1f}",
    ]


def _print_plain_verdicts(label: str, result: Measurement) -> None:
    limit = verdicts.MAX_PLAIN_RATIO
    verdicts.at_most(f"{label}: at most {limit} of nginx's CPU", limit, result.cost.median)
    megabytes = result.peak_resident_bytes / 1e6
    report.target(
        f"{label}: at most {verdicts.MAX_RESIDENT_MB} MB resident",
        f"{megabytes:.1f} MB",
        met=megabytes <= verdicts.MAX_RESIDENT_MB,
    )
