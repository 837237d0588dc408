"""`explain`, of do's flags, a bundle and a running container."""
import json

from bundle import bind
from e2e.case import ID, SandboxTest
from e2e.do import DoTest


class Explained(SandboxTest):
    def findings(self, *arguments):
        """Each section's pairs of a kind and a subject."""
        answer = json.loads(self.succeed(*arguments, "--json"))
        self.assertEqual(answer.pop("version"), 1)
        return {name: {(finding["kind"], finding.get("subject")) for finding in section}
                for name, section in answer.items()}


class Flags(DoTest, Explained):
    def test_a_tight_sandbox_passes(self):
        self.write({".env": "value-one", "main.c": ""})
        flags = ["--memory", "1g", "--pids", "100", "--review",
                 "--allow", "api.example:443", "--env", "API_KEY=value-two", "--env", "MODE=x"]
        found = self.findings("explain", "--strict", *flags)
        self.assertEqual(found["credentials"], {("variable", "API_KEY"), ("file", f"{self.project}/.env")})
        self.assertEqual(found["persists"], {("reviewed", str(self.project))})
        self.assertEqual(found["leaves"], {("egress", "api.example:443"), ("streams", None)})
        words = self.succeed("explain", *flags)
        self.assertIn("Traffic to api.example:443.", words)
        self.assertNotIn("value-", words)

    def test_a_loose_one_is_flagged(self):
        self.write({".ssh/id_rsa": "", ".npmrc": ""}, self.home)
        flags = ["--ro", self.home, "--allow", "*"]
        found = self.findings("explain", *flags)
        self.assertEqual(found["warnings"], {("mounted-home", str(self.home)), ("open-egress", None),
                                             ("no-memory-limit", None), ("no-task-limit", None)})
        self.assertEqual(found["credentials"], {("file", f"{self.home}/.npmrc")})
        self.fail_with(2, ["explain", "--strict", *flags])
        self.refuse(["explain", "--review", "box"], "only one of")


class Containers(Explained):
    def test_a_bundle(self):
        sockets = self.bundle.path / "sockets"
        sockets.mkdir()
        (sockets / "docker.sock").touch()
        self.config["mounts"].append(bind(sockets, "/run/host", "ro"))
        self.process["env"].append("DATABASE=postgres://me:password@db/x")
        self.bundle.save()
        found = self.findings("explain", "--bundle", ".")
        self.assertLessEqual({("engine-socket", str(sockets / "docker.sock")), ("open-egress", None)},
                             found["warnings"])
        self.assertEqual((found["credentials"], found["persists"]),
                         ({("variable", "DATABASE")}, {("rootfs", str(self.bundle.rootfs))}))
        found = self.findings("--overlay", "--network=none", "explain", "--bundle", ".")
        self.assertEqual((found["persists"], found["leaves"]), (set(), {("streams", None)}))

    def test_a_container_is_explained_as_it_now_is(self):
        self.config["linux"]["resources"] = {"memory": {"limit": 256 << 20}, "pids": {"limit": 50}}
        self.run_in_background()
        (self.bundle.path / "config.json").unlink()
        self.assertEqual(self.findings("explain", ID)["warnings"], {("open-egress", None)})
        (self.bundle.path / "policy.json").write_text('{"egress": {"allow": ["192.0.2.1:80"]}}')
        self.succeed("policy", "set", ID, "policy.json")
        self.succeed("update", "--resources", "-", ID, input='{"memory": {"limit": 134217728}, "pids": {"limit": 60}}')
        words = self.succeed("explain", "--strict", ID)
        for sentence in ("Traffic to 192.0.2.1:80.", "up to 128 MiB.", "up to 60."):
            self.assertIn(sentence, words)
