"""Processes, threads and their blocked calls across a checkpoint."""
from e2e.checkpoints import COUNTER, CheckpointTest


class TaskCheckpointTest(CheckpointTest):
    def test_a_shell_goes_on(self):
        self.start(COUNTER)
        self.count_to(1)
        self.checkpoint("--leave-running")
        self.count_to(2)
        self.cycle()
        self.count_to(3)
