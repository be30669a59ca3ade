"""The two kinds of training."""

from ..config import CycleConfig, PairedConfig
from ..data.paired import PairedData
from ..data.unpaired import UnpairedData
from ..objectives.base import Task
from ..objectives.cycle import CycleObjective
from ..objectives.paired import PairedObjective

CYCLE = Task(CycleConfig, UnpairedData, CycleObjective)
PAIRED = Task(PairedConfig, PairedData, PairedObjective)
TASKS = {task.config: task for task in (CYCLE, PAIRED)}
