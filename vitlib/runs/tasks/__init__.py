"""What a model learns from and is tested on. Each kind of task is one module."""

from vitlib.runs.tasks.digits import Digits
from vitlib.runs.tasks.images import Images
from vitlib.runs.tasks.task import Task, scheme_of, task_of

__all__ = ["Digits", "Images", "Task", "scheme_of", "task_of"]
