"""Printing the doctor's findings, each as soon as it is known."""

import traceback

from synth.doctor import machine
from synth.doctor.batches import run_batches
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


def _check_batches(trials: list[Trial], alone: list[Clip], device: str) -> bool:
    """Print how a GPU's batches went, and return whether they are right."""
    print(f"  {'in batches':<20}{device:<8}", end="", flush=True)
    try:
        seconds, problems = run_batches(trials, alone, get_backend(device))
    except Exception:  # as in `_check`
        print(f"FAILED\n{traceback.format_exc()}")
        return False
    verdict = f"FAILED  {'; '.join(problems)}" if problems else "the same as one at a time"
    print(
        f"{1000 * seconds:6.1f} ms  {verdict}. That is {1 / seconds:.0f} {trials[0].name} clips a second, once planned."
    )
    return not problems


def examine(device: str = "auto") -> bool:
    """Report on this machine, and make clips on the CPU and on the GPUs that `device` names. True if all are right."""
    _print_section("Versions", machine.versions())
    _print_section("Devices", machine.devices())
    gpus = _gpus_to_check(device)
    _print_section("Optional parts", machine.optional_parts())

    print("Clips, one at a time in one process. A first run also compiles the kernels, which is not timed.")
    failures, trials = 0, sample_trials()
    made: dict[str, list[Clip]] = {gpu: [] for gpu in gpus}
    for trial in trials:
        reference = _check(trial, "cpu", None)
        failures += reference is None
        for gpu in gpus if reference else ():
            clip = _check(trial, gpu, reference)
            made[gpu] += [clip] if clip else []
            failures += clip is None
    failures += sum(not _check_batches(trials, made[gpu], gpu) for gpu in gpus if len(made[gpu]) == len(trials))
    verdict = f"Checks that failed: {failures}." if failures else "All checks passed."
    print(f"\n{verdict}" if gpus else f"\n{verdict} No GPU was checked.")
    return not failures
