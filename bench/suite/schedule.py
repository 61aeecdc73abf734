"""Decides what is measured, in an order that lets a time limit cut off what matters least."""

from collections.abc import Sequence
from pathlib import Path

from suite import gpu_costs, host_costs, machine, measuring, preparation
from suite.measuring import Driver
from suite.programs import PROGRAMS, Kind
from suite.results import Results
from suite.session import Session
from suite.workload import Workload

SMOKE_PROGRAMS = ("one_kernel", "collatz")


def _of_kinds(workloads: Sequence[Workload], *kinds: Kind) -> list[Workload]:
    return [each for kind in kinds for each in workloads if PROGRAMS[each.name].kind is kind]


def _measure_gpu(
    session: Session, driver: Driver, workloads: list[Workload], results: Results
) -> None:
    results.gpu = gpu_costs.measure_all(session, driver, workloads)
    if for_python := _of_kinds(workloads, Kind.SMALL, Kind.LOOP):
        results.gpu_python = gpu_costs.measure_python(session, driver, for_python)
    for workload in for_python:
        if costs := results.gpu.get(workload.name):
            with session.step(f"{workload.name}, starting JAX"):
                costs.jax_start = measuring.start_jax(session, driver, workload)


def _measure_host(session: Session, workloads: Sequence[Workload], results: Results) -> None:
    for workload in workloads:
        with session.step(f"{workload.name}, on the do-nothing driver"):
            results.host[workload.name] = host_costs.measure(session, workload)


def measure(
    session: Session, names: Sequence[str], corpus: Path | None, gpu_name: str, rehearse: bool
) -> Results:
    def prepare(*kinds: Kind, for_gpu: str = "") -> list[Workload]:
        chosen = [each for each in PROGRAMS.values() if each.name in names and each.kind in kinds]
        return preparation.compile_programs(session, chosen, for_gpu, rehearse)

    results = Results(machine.describe(session, gpu_name), rehearse, skipped=session.skipped)
    if gpu_name or rehearse:
        kinds = Kind.LOOP, Kind.SMALL, Kind.COMPUTE_BOUND, Kind.LONG_LOOP
        workloads = prepare(*kinds, for_gpu=gpu_name)
        _measure_gpu(session, Driver.GPU if gpu_name else Driver.EMULATOR, workloads, results)
    if rehearse:
        return results

    workloads = _of_kinds(prepare(Kind.SMALL, Kind.LOOP), Kind.SMALL, Kind.LOOP)
    _measure_host(session, workloads, results)
    # The do-nothing driver has one number of trips for a whole process.
    if for_python := [each for each in workloads if not each.trips]:
        with session.step("Python, on the do-nothing driver"):
            results.host_python = host_costs.measure_python(session, for_python)
    _measure_host(session, prepare(Kind.HOST_STRESS), results)
    if corpus:
        cases = preparation.link_corpus(session, corpus)
        _measure_host(session, [each for each in cases if each.name in names], results)
    return results
