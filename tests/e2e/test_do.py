"""`do`: what its sandbox sees, what it may change and reach, and how it ends."""
import fcntl
import json
import os
import shlex
import signal
import subprocess
import termios
from pathlib import Path

from e2e.case import children_of, process_status
from e2e.do import PATH, DoTest, tree_of
from e2e.network import OTHER, SERVER, Namespace, echo, serve_names
from e2e.test_rootless import USER

REPOSITORY = {".git/config": "[core]\n", ".git/hooks/pre-commit": "#!/bin/sh\n", ".git/HEAD": "main\n",
              ".git/modules/part/config": "[core]\n", ".bashrc": "alias x=y\n"}


class View(DoTest):
    def test_a_user_runs_the_hosts_programs(self):
        self.assertEqual(self.succeed("do", "--", "python3", "-c", "print(6*7)"), "42\n")
        self.assertEqual(self.shell("pwd; id -u; echo kept >file"), f"{self.project}\n{USER}\n")
        self.assertEqual(((self.project / "file").read_text(), (self.project / "file").stat().st_uid), ("kept\n", USER))
        self.assert_nothing_left()

    def test_the_home_and_the_rest_are_out_of_sight(self):
        self.write({"secret": "x", ".ssh/id_rsa": "x"}, self.home)
        self.environment |= {"API_TOKEN": "x", "LC_TIME": "C", "PASSED": "on"}
        listing = f"ls -A ~ {self.bundle.path} /run | grep -v : | xargs; echo /proc/[0-9]*; echo mine >~/secret"
        self.assertEqual(self.shell(listing), "home project\n/proc/1\n")
        self.assertEqual((self.home / "secret").read_text(), "x")
        self.assertEqual(sorted(self.succeed("do", "--env", "PASSED", "--env", "SET=1", "env").split()),
                         [f"HOME={self.home}", "LC_TIME=C", "PASSED=on", f"PATH={PATH}", "SET=1"])

    def test_a_write_to_a_system_folder_is_thrown_away(self):
        script = "id -u; cd /usr/bin; echo new >scribble; echo more >>/etc/passwd; cat scribble; tail -1 /etc/passwd"
        self.assertEqual(self.shell(script, "--user", "0"), "0\nnew\nmore\n")
        self.assertEqual(self.shell("test -e /usr/bin/scribble || touch /usr/bin/scribble 2>&- || echo gone"), "gone\n")

    def test_more_can_be_shown(self):
        self.write({"read/file": "one\n", "written": None, ".ssh/id_rsa": "key", "note": "two\n"}, self.home)
        script = "cat ~/read/file; touch ~/read/new 2>&- || echo refused; touch ~/written/new"
        self.assertEqual(self.shell(script, "--ro", "../read", "--rw", self.home / "written"), "one\nrefused\n")
        self.assertTrue((self.home / "written/new").exists())
        self.directory = self.home
        self.fail_with(125, ["do", "true"], f"--rw {self.home}")
        script = "cat note; ls -A .ssh; touch made .local/state/runsc-c/planted"
        self.assertEqual(self.shell(script, "--rw", self.home), "two\n")
        self.assertEqual(((self.home / "made").exists(), os.listdir(self.store)), (True, []))
        self.directory = "/"
        self.fail_with(125, ["do", "true"], "--rw /")
        self.assertEqual(self.shell("pwd; ls -A /run; ls -A ~", "--ro", "/"), "/\n")

    def test_an_image_can_be_the_root_and_stays_as_it_is(self):
        (self.bundle.rootfs / "var/lib").mkdir(parents=True)
        before = tree_of(self.bundle.rootfs)
        script = "test -e /usr || pwd; echo x >/bin/new; cat /bin/new; ls /var; touch made"
        self.assertEqual(self.shell(script, "--rootfs", self.bundle.rootfs, "--user", "0"),
                         f"{self.project}\nx\nlib\ntmp\n")
        self.assertEqual((tree_of(self.bundle.rootfs), os.listdir(self.project)), (before, ["made"]))

    def test_a_hidden_command_is_explained(self):
        self.write({"tools/greet": "#!/bin/sh\necho hello\n"}, self.home)
        self.write({"script": f"#!{self.home}/tools/greet\n", "plain": ""})
        self.environment["PATH"] += f":{self.home}/tools"
        for command in ("greet", self.home / "tools/greet", "./script"):
            self.fail_with(127, ["do", command], f"add --ro {self.home}/tools\n")
        self.assertEqual(self.succeed("do", "--ro", self.home / "tools", "greet"), "hello\n")
        self.fail_with(127, ["do", "no-such-thing"], "command not found")
        self.fail_with(126, ["do", "./plain"], "permission denied")

    def test_nothing_runs_after_a_bad_flag(self):
        for flag, value in [("--ro", "missing"), ("--rw", "/proc"), ("--memory", "1x"), ("--memory", "64m"),
                            ("--pids", "0"), ("--timeout", "soon"), ("--allow", "a b"), ("--publish", "70000"),
                            ("--user", "me"), ("--env", "=x"), ("--rootfs", "missing"), ("--policy", "missing")]:
            with self.subTest(flag=flag, value=value):
                self.fail_with(125, ["do", flag, value, "touch", "ran"], "runsc-c: ")
        self.assertEqual(os.listdir(self.project), [])
        self.assert_nothing_left()


class Guards(DoTest):
    def test_what_the_host_would_run_cannot_change(self):
        self.write(REPOSITORY)
        attempts = ["echo >>.git/config", "echo >.git/hooks/post-merge", "rm .git/hooks/pre-commit", "rm .bashrc",
                    "mv .git old", "mv .git/hooks .git/old", "mv .git/modules .git/old", "ln .git/config link",
                    "mv .git/modules/part .git/modules/old", "chmod 777 .bashrc", "mv .git/HEAD .git/config"]
        self.assert_all_fail(attempts)
        self.shell("echo next >.git/new && mv .git/new .git/HEAD")
        done = self.runsc("do", "--rw", ".git/config", "sh", "-c", "echo a >.git/new && mv .git/new .git/config")
        self.assertEqual((done.returncode, (self.project / ".git/config").read_text()), (0, "a\n"))

    def assert_all_fail(self, attempts, *flags):
        before = tree_of(self.project)
        script = "".join(f"({line}) 2>&- && echo '{line}';" for line in attempts) + "true"
        self.assertEqual((self.shell(script, *flags), tree_of(self.project)), ("", before))

    def test_links_are_guarded_with_what_they_lead_to(self):
        self.write({"repository/config": "", "repository/hooks": None, "tools/check": "", "dots/rc": ""})
        for link, target in [(".git", "repository"), (".git/hooks/pre-commit", "../../tools/check"),
                             (".bashrc", "step/rc"), ("step", "dots")]:
            (self.project / link).symlink_to(target)
        self.assert_all_fail(["rm .git", "echo >.git/config", "echo >tools/check", "mv tools old", "rm .bashrc",
                              "ln -sfn tools step", "echo >dots/rc", "mv repository old"])
        self.shell("cat .bashrc && echo main >.git/HEAD && touch tools/other")
        (self.project / "tools/check").unlink()
        self.fail_with(0, ["do", "touch", "tools/check"], "pre-commit has changed")

    def test_the_repository_that_a_git_file_names_is_guarded(self):
        self.write({".git": "gitdir: ./.bare\n", ".bare/config": "", ".bare/hooks": None})
        self.assert_all_fail(["echo >.git", "echo >.bare/config", "touch .bare/hooks/pre-push", "mv .bare old"])
        self.shell("echo main >.bare/HEAD")

    def test_what_is_hidden_or_read_only_cannot_be_moved_away(self):
        self.write({".config/gh/hosts.yml": "token", "project/data/fixed/file": ""}, self.home)
        self.assert_all_fail(["mv ~/.config ~/old", "mv ~/.local ~/old", "mv data old"],
                             "--rw", self.home, "--ro", "data/fixed")

    def test_a_flag_does_not_follow_a_link_that_a_guest_made(self):
        self.write({".ssh/id_rsa": "key"}, self.home)
        self.shell("ln -s ~/.ssh data")
        for flag, path in [("--rw", "data"), ("--ro", self.project / "data/id_rsa"), ("--rootfs", "./data/")]:
            self.fail_with(125, ["do", flag, path, "true"], f"the link {self.project}/data", f"{self.home}/.ssh")
        (self.home / "keys").symlink_to(".ssh")
        self.assertEqual(self.shell("cat ~/.ssh/id_rsa", "--ro", "../keys"), "key")

    def test_a_pin_does_not_take_the_guards_from_an_export(self):
        self.write({"shelf/inner/.git/config": ""})
        _, container = self.start("echo ready; read line", "--ro", "shelf", "--rw", "shelf/inner")
        mounts = Path(f"/proc/{self.gofer_of(container)}/mountinfo").read_text().splitlines()
        self.assertEqual([line.split()[4] for line in mounts].count(f"{self.project}/shelf/inner"), 1)

    def gofer_of(self, container):
        (gofer,) = [child for child in children_of(json.loads(self.succeed("state", container))["pid"])
                    if process_status(child)["Name"] == "runsc-c-gofer"]
        return gofer

    def test_new_ones_are_reported(self):
        script = "mkdir -p .git/hooks sub/.git; touch .git/hooks/pre-push .git/hooks/a.sample sub/.git/config .envrc x"
        done = self.fail_with(0, ["do", "sh", "-c", script])
        self.assertEqual(sorted(line.split()[2] for line in done.stderr.splitlines()),
                         [f"{self.project}/{name}" for name in
                          (".envrc", ".git/hooks", ".git/hooks/pre-push", "sub/.git/config")])

    def test_the_gofer_itself_has_no_more(self):
        self.write({"project/.git/config": "", ".ssh/id_rsa": "key", ".netrc": "password", "other": ""}, self.home)
        _, container = self.start("echo ready; read line", "--ro", self.home)
        root = Path(f"/proc/{self.gofer_of(container)}/root")
        home = root / self.home.relative_to("/")
        self.assertEqual((os.listdir(home.parent), os.listdir(home / ".ssh")), (["home"], []))
        self.assertTrue((home / ".netrc").is_char_device())
        self.assertFalse({"home", "root", "mnt"} & set(os.listdir(root)))
        paths = root, root / "usr", root / "etc", home, home / "project", home / "project/.git/config"
        writable = [path for path in paths if not os.statvfs(path).f_flag & os.ST_RDONLY]
        self.assertEqual(writable, [home / "project"])


class AsRoot(DoTest):
    is_root = True

    def test_what_is_private_in_etc_is_hidden(self):
        settings = self.bundle.path / "etc"
        self.write({"shadow": "hash", "private.conf": "key", "public.conf": "open\n", "vault/key": "key"}, settings)
        for name, mode in ("shadow", 0o644), ("private.conf", 0o640), ("vault", 0o700):
            (settings / name).chmod(mode)
        self.prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {settings} /etc && exec "$@"', "-"]
        self.assertEqual(self.shell("cd /etc; cat shadow private.conf public.conf; ls vault"), "open\n")
        self.directory = "/"
        self.assertEqual(self.shell("cd /etc; cat private.conf public.conf; ls vault", "--ro", "/"), "open\n")

    def test_the_keys_of_checkpoints_are_hidden(self):
        state = self.bundle.path / "lib"
        self.write({"runsc-c/authorities/1": "key", "other/note": "open\n"}, state)
        self.prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {state} /var/lib && exec "$@"', "-"]
        script = "cd /var/lib; cat runsc-c/authorities/1 2>&-; cat other/note"
        self.assertEqual(self.shell(script, "--ro", "/var/lib"), "open\n")

    def test_a_checkpoint_that_nothing_could_restore_is_refused(self):
        command, container = self.start("echo ready; read line")
        self.refuse(["checkpoint", "--image-path", self.bundle.path / "image", container], "made by do")
        command.communicate(b"\n")
        self.assertEqual(command.returncode, 0)

    def test_the_secrets_of_another_users_home_are_hidden(self):
        homes = self.bundle.path / "homes"
        self.write({"other/.ssh/id_rsa": "key", "other/.netrc": "password", "other/note": "open\n"}, homes)
        self.prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {homes} /home && exec "$@"', "-"]
        for shown in ("/home", "/home/other"):
            self.assertEqual(self.shell("cd /home/other; ls .ssh; cat .netrc note", "--ro", shown), "open\n")

    def test_limits_hold(self):
        self.assertEqual(self.shell("grep MemTotal /proc/meminfo", "--memory", "256m").split()[1], "262144")
        self.fail_with(2, ["do", "--pids", "2", "sh", "-c", "sleep 100 & sleep 100 & wait"], "fork")
        self.fail_with(124, ["do", "--timeout", "0.1s", "sleep", "1000"], "timeout")
        self.assert_nothing_left()


class Streams(DoTest):
    def test_pipes_and_exit_codes(self):
        done = self.runsc("do", "sh", "-c", "tr a-z A-Z; echo complaint >&2; exit 7", input="text")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (7, "TEXT", "complaint\n"))
        self.fail_with(128 + signal.SIGTERM, ["do", "sh", "-c", "kill $$; sleep 1000"])

    def test_signals_act_as_on_the_bare_command(self):
        command, _ = self.start("echo ready; exec sleep 1000")
        command.terminate()
        self.assertEqual(self.finish(command), 128 + signal.SIGTERM)
        command, _ = self.start("trap 'echo caught' INT; (echo ready; exec sleep 1000); trap - INT; kill -INT $$")
        command.send_signal(signal.SIGINT)
        self.assertEqual((self.finish(command), command.stdout.read()), (-signal.SIGINT, b"caught\n"))

    def test_a_terminal(self):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        command = self.spawn("do", "sh", "-c", "tty; read line </dev/tty; echo got $line; exec sleep 1000",
                             stdin=slave, stdout=slave, stderr=slave, start_new_session=True,
                             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)
        self.read_until(master, "/dev/pts/0")
        os.write(master, b"this\n")
        self.read_until(master, "got this")
        os.write(master, b"\x03")
        self.assertEqual(self.finish(command), -signal.SIGINT)

    def test_a_shell_can_suspend_it(self):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        shell = self.enterContext(subprocess.Popen(
            ["bash", "--norc", "--noediting", "+o", "history", "-i"], cwd=self.project, stdin=slave, stdout=slave,
            stderr=slave, env=self.environment, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)))
        self.addCleanup(shell.kill)
        os.close(slave)
        script = "echo $((6 * 7))ready; while read line; do echo got $line; done"
        command = shlex.join(map(str, self.bundle.command("do", "sh", "-c", script)))
        for tail, ending in [("", [("fg\n", "done'"), ("this\n", "got this"), ("\x04", "")]),
                             (" | cat", [("fg\n", "| cat"), ("this\n", "got this"), ("\x04", "")]),
                             ("", [("kill %%\n", "")])]:
            for keys, answer in [(f"{command}{tail}\n", "42ready"), ("\x1a", "Stopped"),
                                 ("echo $((6 * 7))shell\n", "42shell"), *ending]:
                os.write(master, keys.encode())
                self.read_until(master, answer)
            self.wait_until(lambda: not self.bundle.containers() and not children_of(shell.pid))

    def test_a_guest_that_stops_itself_still_times_out(self):
        done = self.runsc("do", "--timeout", "0.5s", "sh", "-c", "kill -TSTP $$", process_group=0)
        self.assertEqual(done.returncode, 124)


class Network(DoTest):
    """The caller is in a namespace that holds the test's servers, and leads nowhere else."""

    def setUp(self):
        super().setUp()
        self.namespace = self.enterContext(Namespace())
        self.namespace.configure("link set lo up", "link add near type veth peer name far", "link set near up",
                                 "link set far up", f"address add {SERVER}/24 dev near",
                                 f"address add {OTHER}/24 dev near")
        self.prefix = ["nsenter", f"--net={self.namespace.path}"]
        self.peers = self.namespace.serve(SERVER, 7000, echo)

    def test_there_is_none_until_a_flag_gives_some(self):
        send = ["busybox", "nc", SERVER, "7000"]
        self.assertEqual((self.runsc("do", *send).returncode, self.peers), (1, []))
        self.fail_with(1, ["do", "--allow", OTHER, *send], f"add --allow {SERVER}:7000\n")
        self.assertEqual(self.peers, [])
        self.assertEqual(self.succeed("do", "--allow", f"{SERVER}:7000", *send, input="hello"), "hello")
        self.write({"policy.json": json.dumps({"egress": {"allow": [OTHER]}})}, self.home)
        self.assertEqual(self.succeed("do", "--policy", "../policy.json", "--allow", SERVER, *send, input="hi"), "hi")
        self.write({"policy.json": "{}"})
        self.fail_with(125, ["do", "--policy", "policy.json", "true"], "within the guest's reach")

    def test_a_blocked_name_is_reported(self):
        serve_names(self.namespace, {"one.example": OTHER, "two.example": OTHER})
        script = f"for name in one two; do busybox nslookup -type=a $name.example {SERVER}; done; true"
        done = self.fail_with(0, ["--resolvers", SERVER, "do", "--allow", "one.example", "sh", "-c", script])
        self.assertEqual(done.stdout.count(OTHER), 1)
        self.assertEqual(done.stderr,
                         "runsc-c: blocked a lookup of two.example; to allow it, add --allow two.example\n")

    def test_only_a_published_port_takes_connections(self):
        server = ("import socket; closed, opened = [socket.create_server(('', port)) for port in (8001, 8002)];"
                  "print('ready', flush=True); opened.accept()[0].send(b'hello'); input()")
        command, _ = self.start(f'python3 -c "{server}"', "--publish", "8002")
        with self.assertRaises(ConnectionError):
            self.namespace.connect(SERVER, 8001).recv(5)
        self.assertEqual(self.namespace.connect(SERVER, 8002).recv(5), b"hello")
        self.assertIn(b"add --publish 8001\n", command.communicate(b"\n")[1])
