"""Debian's own clients fetch from a server in another namespace. Too slow for `make test`."""
import functools
import http.server
import io
import json
import os
import subprocess
import tarfile
import zipfile

from bundle import bind
from e2e.network import SERVER, NetworkTest, serve_names, server_context, use_resolver

HOST = "packages.example"


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class WithoutPolicy(NetworkTest):
    scheme = "http"
    pip_options = f"--trusted-host {HOST}"

    def options(self):
        return []

    def setUp(self):
        super().setUp()
        self.site = self.bundle.path / "site"
        self.site.mkdir()
        handler = functools.partial(QuietHandler, directory=self.site)
        self.outside.serve(SERVER, 80, lambda connection: handler(connection, ("", 0), None))
        serve_names(self.outside, {HOST: SERVER})
        use_resolver(self.bundle)
        (self.bundle.rootfs / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
        self.config["mounts"].append(bind("/etc/ssl", "/etc/ssl", "ro"))
        self.process.update(cwd="/tmp", env=["PATH=/usr/bin:/bin", "HOME=/tmp"])

    def expect(self, script, output):
        self.assertEqual(self.output_of(script, *self.options()), output)

    def test_curl(self):
        (self.site / "file").write_text("fetched\n")
        self.expect(f"curl -sS {self.scheme}://{HOST}/file", "fetched\n")

    def test_git_clone(self):
        (self.site / "file").write_text("cloned\n")
        subprocess.run("git init -q && git add file && git -c user.name=a -c user.email=a@example.com commit -qm one "
                       "&& git update-server-info", shell=True, cwd=self.site, check=True,
                       env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull})
        self.expect(f"git clone -q {self.scheme}://{HOST}/.git copy && cat copy/file", "cloned\n")

    def test_pip_install(self):
        (self.site / "sample").mkdir()
        with zipfile.ZipFile(self.site / "sample/sample-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("sample.py", "print('installed')")
            wheel.writestr("sample-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1\n")
            wheel.writestr("sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("sample-1.dist-info/RECORD", "")
        self.expect("pip3 install -q --root-user-action ignore --disable-pip-version-check "
                    f"{self.pip_options} --index-url {self.scheme}://{HOST}/ --target . sample && "
                    "python3 -c 'import sample'", "installed\n")

    def test_npm_install(self):
        manifest = {"name": "sample", "version": "1.0.0"}
        with tarfile.open(self.site / "sample.tgz", "w:gz") as archive:
            for name, text in ("package.json", json.dumps(manifest)), ("index.js", "console.log('installed')"):
                member = tarfile.TarInfo("package/" + name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        version = manifest | {"dist": {"tarball": f"{self.scheme}://{HOST}/sample.tgz"}}
        (self.site / "sample").write_text(
            json.dumps({"name": "sample", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}))
        self.expect(f"npm install --silent --no-audit --no-update-notifier --registry {self.scheme}://{HOST}/ "
                    "sample && node -e 'require(\"sample\")'", "installed\n")


class WithOnlyTheirHostAllowed(WithoutPolicy):
    def options(self):
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"egress": {"allow": [HOST], "resolve_to_private": [SERVER + "/32"]}}))
        return ["--policy", policy]


class Intercepted(WithoutPolicy):
    """The guest does not know the server's certificate, so it can only be trusting the sandbox's authority."""
    scheme = "https"
    pip_options = ""

    def options(self):
        context, roots = server_context(self.bundle.path, [HOST])
        handler = functools.partial(QuietHandler, directory=self.site)

        def serve(connection):
            with context.wrap_socket(connection, server_side=True) as secured:
                handler(secured, ("", 0), None)
        self.outside.serve(SERVER, 443, serve)
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"egress": {"allow": [HOST + ":443"], "inspect": [HOST]}}))
        return ["--policy", policy, "--ca-bundle", roots]
