"""Everything that one run found. --json prints it as it stands."""

import dataclasses

from suite.gpu_costs import GpuCosts
from suite.host_costs import HostCosts
from suite.measuring import PythonRun


@dataclasses.dataclass
class Results:
    machine: dict[str, str]
    is_rehearsal: bool = False  # `gpu` and `gpu_python` then hold no GPU times.
    host: dict[str, HostCosts] = dataclasses.field(default_factory=dict)
    host_python: dict[str, PythonRun] = dataclasses.field(default_factory=dict)
    gpu: dict[str, GpuCosts] = dataclasses.field(default_factory=dict)
    gpu_python: dict[str, PythonRun] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # Mostly what was skipped, and why.
