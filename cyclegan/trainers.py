"""The two kinds of training."""

from .config import CycleConfig, PairedConfig
from .cycle_objective import CycleObjective
from .paired_data import PairedData
from .paired_objective import PairedObjective
from .task import Task
from .unpaired_data import UnpairedData

CYCLE = Task(CycleConfig, UnpairedData, CycleObjective)
PAIRED = Task(PairedConfig, PairedData, PairedObjective)
TASKS = {task.config: task for task in (CYCLE, PAIRED)}
