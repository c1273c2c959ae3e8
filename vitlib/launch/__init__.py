"""An experiment to jobs, and jobs to processes, GPUs or Slurm."""
