"""Printing the doctor's findings, each as soon as it is known."""

import traceback

from synth.doctor import machine
from synth.doctor.trials import Trial, run_trial, sample_trials
from synth_core.clip import Clip
from synth_core.devices import get_backend, gpu_count, resolve_device


def _gpus_to_check(device: str) -> list[str]:
    if device != "auto":
        resolve_device(device)  # It raises if a GPU was asked for and cannot be used.
    if device in ("auto", "cuda"):
        return [f"cuda:{number}" for number in range(gpu_count())]
    return [] if device == "cpu" else [device]


def _print_section(title: str, rows: dict[str, str]) -> None:
    print(title)
    for name, text in rows.items():
        print(f"  {name:<14}{text}")
    print(flush=True)


def _check(trial: Trial, device: str, reference: Clip | None) -> Clip | None:
    """Print how a trial went on a device. Returns its clip, if that is right."""
    print(f"  {trial.name:<20}{device:<8}", end="", flush=True)
    try:
        outcome = run_trial(trial, get_backend(device), reference)
    except Exception:  # Whatever a compiler or driver raises is a finding, and the other trials still tell something.
        print(f"FAILED\n{traceback.format_exc()}")
        return None
    verdict = "sound" if reference is None else "agrees with the CPU"
    if outcome.problems:
        verdict = f"FAILED  {'; '.join(outcome.problems)}"
    print(f"{1000 * outcome.seconds:6.0f} ms  {verdict}")
    return None if outcome.problems else outcome.clip


def examine(device: str = "auto") -> bool:
    """Report on this machine, and make clips on the CPU and on the GPUs that `device` names. True if all are right."""
    _print_section("Versions", machine.versions())
    _print_section("Devices", machine.devices())
    gpus = _gpus_to_check(device)
    _print_section("Optional parts", machine.optional_parts())

    print("Clips, one at a time in one process. A first run also compiles the kernels, which is not timed.")
    failures = 0
    for trial in sample_trials():
        reference = _check(trial, "cpu", None)
        if reference is None:
            failures += 1
        else:
            failures += sum(_check(trial, gpu, reference) is None for gpu in gpus)
    verdict = f"Checks that failed: {failures}." if failures else "All checks passed."
    print(f"\n{verdict}" if gpus else f"\n{verdict} No GPU was checked.")
    return not failures
