"""What the tests of checkpoint and restore share."""
import itertools
import os

from e2e.case import ID, SandboxTest

# Answers each line with how many it has had, until "exit".
COUNTER = 'echo ready; while read line; do [ "$line" = exit ] && exit $count; echo $((count += 1)); done'


class CheckpointTest(SandboxTest):
    """Its guests have pipes for streams, and those outlast each container that is saved."""

    def setUp(self):
        super().setUp()
        self.image = self.bundle.path / "image"
        self.guest_input, self.input = self.make_pipe()
        self.output, self.guest_output = self.make_pipe()
        self.clone_ids = (f"clone{number}" for number in itertools.count())
        self.guest = None

    def make_pipe(self):
        ends = os.pipe()
        for end in ends:
            self.addCleanup(os.close, end)
        return ends

    def attach(self, *arguments):
        self.guest = self.spawn(*arguments, stdin=self.guest_input, stdout=self.guest_output,
                                stderr=self.guest_output)

    def start(self, script=None, until="ready\n"):
        """Runs the script, or else the process of the config, until it has printed that."""
        if script:
            self.set_script(script)
        self.bundle.save()
        self.attach("run", ID)
        said = self.expect(until)
        self.wait_for_status("running")
        return said

    def say(self, text):
        os.write(self.input, text.encode())

    def expect(self, text):
        """Gives the guest's output and errors, up to and with the text."""
        return self.read_until(self.output, text)

    def count_to(self, number):
        self.say("\n")
        self.assertEqual(self.expect("\n"), f"{number}\n")

    def checkpoint(self, *options):
        self.succeed("checkpoint", "--image-path", self.image, *options, ID)
        if "--leave-running" not in options:
            self.finish(self.guest)

    def restore(self, *options):
        """On the same streams, and in the foreground: `self.finish(self.guest)` gives its status."""
        self.bundle.save()
        self.attach("restore", "--image-path", self.image, *options, ID)
        self.wait_until(lambda: self.guest.poll() is not None or '"running"' in self.runsc("state", ID).stdout)

    def cycle(self):
        self.checkpoint()
        self.restore()

    def clone(self, *options, **streams):
        """Restores the image under a new id, with pipes of its own."""
        return self.spawn("restore", "--image-path", self.image, *options, next(self.clone_ids), **streams)

    def output_of_clone(self, given="", *options):
        self.bundle.save()
        return self.succeed("restore", "--image-path", self.image, *options, next(self.clone_ids), input=given)

    def refuse_checkpoint(self, *words):
        self.refuse(["checkpoint", "--image-path", self.image, ID], *words)
        self.assertEqual(self.state()["status"], "running")

    def refuse_restore(self, *words, options=()):
        self.bundle.save()
        self.refuse(["restore", "--image-path", self.image, *options, "refused"], *words)
        self.assertNotIn("refused", self.bundle.containers())
