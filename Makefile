# A thin front for meson.
#   make          the release binaries, build/runsc-c and build/runsc-c-proxy
#   make install  puts them and the manual under DESTDIR and PREFIX; uninstall takes them away
#   make deb      a Debian package, in build/
#   make run      runs COMMAND in a sandbox with a busybox rootfs
#   make test     every test, of the release build and of one with ASan and UBSan; ONLY=pattern
#   make gallery  real programs from Debian at work in the sandbox; gallery-quick runs half of them
#   make test-docker    real Docker and podman, in namespaces of their own; test-churn is its long run
#   make test-kubernetes  pods under a real kubelet, from the folder KUBERNETES
#   make test-qemu      cgroup v2 and the systemd driver, on Debian's kernel in an emulated machine
#   make test-install   installs a clone's build and its package, and runs containers with each
#   make test-checkpoints  the compat suite and real programs, saved and restored at random moments
#   make test-kills     500 kills of a sandbox's parts at random moments; SEED=number
#   make test-races     the syscall-compat suite on a build with the thread sanitizer; ONLY=pattern
#   make stress   stress-ng in a memory-limited sandbox for TIME seconds; ONLY=pattern
#   make host-calls     writes docs/host-calls.md again from the filters
#   make test-clients   curl, git, pip and npm against servers in a test namespace
#   make bench    start-up, operations and real jobs, beside runc and RUNTIMES="name=command ..."
#   make bench-docker   the same under Docker
#   make bench-scale    many threads, files, sandboxes and so on, beside runc
#   make bench-do       `runsc-c do -- true`, beside bubblewrap
#   make bench-restore  restoring Python with numpy, beside starting `echo` and RUNTIMES
#   make bench-network  iperf3 to another namespace, beside runc
#   make fuzz     each fuzzer for TIME seconds; ONLY=pattern. fuzz-quick is a short seeded pass
#   make coverage which lines of sentry/ and gofer/ the tests and fuzzers run
#   make lint     formatting, static analysis, the direction of includes, and a build with gcc

BUILD_PACKAGES = clang lld llvm libclang-rt-dev meson ninja-build pkg-config check libcjson-dev \
                 libc-ares-dev libelf-dev libidn2-dev libseccomp-dev libssl-dev libsystemd-dev \
                 libxxhash-dev node-llhttp
TEST_PACKAGES = busybox-static curl diod iproute2 iptables openssl python3 python3-numpy strace uidmap
ENGINE_PACKAGES = busybox-static catatonit conmon containerd containernetworking-plugins criu \
                  docker.io iproute2 iptables mount podman procps python3 runc slirp4netns uidmap
LINT_PACKAGES = clang-format clang-tidy mypy pycodestyle pyflakes3 python3 shellcheck

COMMAND = echo "Hello from $(uname -sr)"; ps
PREFIX = /usr/local
TIME = 1200
SEED = 1
FUZZ_CACHE = /var/cache/runsc-c-fuzz
GALLERY_CACHE = /var/cache/runsc-c-gallery
KUBERNETES = /var/cache/runsc-c-kubernetes/bin
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
SOURCE_FOLDERS = abi platform sentry gofer runsc-shim syscall-compat tests
CLANG = CC=clang CC_LD=lld

.PHONY: all run test gallery gallery-quick test-clients lint format syscall-table clean build-packages
.PHONY: coverage fuzz fuzz-quick bench bench-docker bench-scale bench-do bench-network bench-restore
.PHONY: test-docker test-churn
.PHONY: install uninstall deb test-install test-kubernetes test-qemu
.PHONY: test-checkpoints test-kills test-races stress host-calls
.NOTPARALLEL:

all: build/build.ninja
	ninja -C build runsc-c runsc-c-proxy

build-packages:
	@.ci/install-packages $(BUILD_PACKAGES)

build/build.ninja: | build-packages
	$(CLANG) meson setup build -Doptimization=2 -Db_lto=true -Db_lto_mode=thin -Db_thinlto_cache=true

SANITIZE = -Doptimization=1 -Db_sanitize=address,undefined -Db_lundef=false
build-sanitize/build.ninja: | build-packages
	$(CLANG) meson setup build-sanitize $(SANITIZE)

build-coverage/build.ninja: | build-packages
	$(CLANG) meson setup build-coverage $(SANITIZE) -Dcount_lines=true

build-races/build.ninja: | build-packages
	$(CLANG) meson setup build-races -Doptimization=1 -Db_sanitize=thread -Db_lundef=false

build-gcc/build.ninja: | build-packages
	@.ci/install-packages gcc
	CC=gcc meson setup build-gcc -Doptimization=2 -Ddebug=false

install uninstall: SHARE = $(DESTDIR)$(PREFIX)/share
install: all
	ninja -C build runsc-c.1
	install -D -t '$(DESTDIR)$(PREFIX)/bin' build/runsc-c build/runsc-c-proxy
	install -D -m 644 build/runsc-c.1 '$(SHARE)/man/man1/runsc-c.1'
	install -D -m 644 build/runsc-c.bash '$(SHARE)/bash-completion/completions/runsc-c'
	install -D -m 644 build/runsc-c.zsh '$(SHARE)/zsh/site-functions/_runsc-c'
	install -D -m 644 build/runsc-c.fish '$(SHARE)/fish/vendor_completions.d/runsc-c.fish'
	find LICENSE README.md SECURITY.md docs examples -type f -exec install -D -m 644 {} '$(SHARE)/doc/runsc-c/{}' ';'

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/runsc-c' '$(DESTDIR)$(PREFIX)/bin/runsc-c-proxy' \
		'$(SHARE)/man/man1/runsc-c.1' '$(SHARE)/bash-completion/completions/runsc-c' \
		'$(SHARE)/zsh/site-functions/_runsc-c' '$(SHARE)/fish/vendor_completions.d/runsc-c.fish'
	rm -rf '$(SHARE)/doc/runsc-c'

deb:
	@.ci/install-packages dpkg-dev
	rm -rf build/debian
	$(MAKE) install DESTDIR=build/debian/runsc-c PREFIX=/usr
	runsc-shim/package/make-deb build

run: export GUEST_COMMAND = $(value COMMAND)
run: all
	@.ci/install-packages busybox-static python3
	@$(AS_ROOT) python3 -B tests/demo.py build/runsc-c "$$GUEST_COMMAND"

test: build/build.ninja build-sanitize/build.ninja
	@.ci/install-packages $(TEST_PACKAGES)
	ninja -C build
	ninja -C build-sanitize
	@$(AS_ROOT) python3 -B tests/run.py --only '$(ONLY)' build build-sanitize

test-races: build/build.ninja build-races/build.ninja
	@.ci/install-packages python3
	ninja -C build compat-programs
	ninja -C build-races runsc-c
	@$(AS_ROOT) env TSAN_OPTIONS=halt_on_error=1 python3 -B tests/run.py \
		--only '^build-races compat .*$(ONLY)' build build-races

fuzz: FUZZ_OPTIONS = --time '$(TIME)' --cache '$(FUZZ_CACHE)'
fuzz fuzz-quick: build-sanitize/build.ninja
	@.ci/install-packages python3
	ninja -C build-sanitize fuzzers
	@$(AS_ROOT) python3 -B tests/run_fuzzers.py build-sanitize --only '$(ONLY)' $(FUZZ_OPTIONS)

# Counting is slow and adds a mapping, so a test's failure here does not stop the report.
coverage: build/build.ninja build-coverage/build.ninja
	@.ci/install-packages $(TEST_PACKAGES)
	ninja -C build compat-programs
	ninja -C build-coverage all fuzzers
	@$(AS_ROOT) rm -rf build-coverage/counts
	-@$(AS_ROOT) python3 -B tests/run.py --only '^build-coverage ' build build-coverage
	-@$(AS_ROOT) python3 -B tests/run_fuzzers.py build-coverage --cache '$(FUZZ_CACHE)'
	@python3 -B tests/line_coverage.py build-coverage

gallery-quick: GALLERY_OPTIONS = --quick
gallery gallery-quick: all
	@.ci/install-packages mmdebstrap mount python3
	@$(AS_ROOT) python3 -B tests/run_gallery.py build/runsc-c --cache '$(GALLERY_CACHE)' \
		--only '$(ONLY)' $(GALLERY_OPTIONS)

test-docker: ENGINE_TESTS = discover -s engines -t .
test-churn: ENGINE_TESTS = engines.churn
test-docker test-churn: all
	@.ci/install-packages $(ENGINE_PACKAGES)
	@cd tests && $(AS_ROOT) python3 -B -m testbed ../build/runsc-c python3 -m unittest $(ENGINE_TESTS) -v -k '$(ONLY)'

test-kubernetes: all
	@.ci/install-packages $(ENGINE_PACKAGES) openssl
	@$(AS_ROOT) env PATH="$$PATH" tests/install_kubernetes.sh '$(KUBERNETES)'
	@cd tests && $(AS_ROOT) python3 -B -m testbed ../build/runsc-c env KUBERNETES='$(abspath $(KUBERNETES))' \
		python3 -m unittest -v -k '$(ONLY)' engines.kubernetes

test-qemu: all
	@.ci/install-packages e2fsprogs mmdebstrap mount python3 qemu-system-x86
	@$(AS_ROOT) python3 -B tests/run_qemu.py build/runsc-c --cache '$(GALLERY_CACHE)' --only '$(ONLY)'

test-install: build-packages
	@.ci/install-packages $(ENGINE_PACKAGES) dpkg-dev git
	@$(AS_ROOT) python3 -B tests/run_install.py

test-checkpoints: all
	@.ci/install-packages busybox-static gcc libc6-dev python3 python3-numpy redis-tools
	ninja -C build compat-programs
	@$(AS_ROOT) python3 -B tests/compat_checkpoints.py build
	@cd tests && $(AS_ROOT) env RUNSC_C=../build/runsc-c SEED='$(SEED)' python3 -B -m unittest -v e2e.survival

test-kills: all
	@.ci/install-packages busybox-static python3
	@cd tests && $(AS_ROOT) env RUNSC_C=../build/runsc-c KILLS=500 SEED='$(SEED)' python3 -B -m unittest -v e2e.test_kills

stress: all
	@.ci/install-packages python3 stress-ng
	@$(AS_ROOT) python3 -B tests/stress.py build/runsc-c --time '$(TIME)' --only '$(ONLY)'

# The guest runs what is in /usr/bin. Debian's npm conflicts with a Node that is not Debian's.
unless_present = $(if $(wildcard /usr/bin/$(1)),,$(2))
test-clients: all
	@.ci/install-packages $(TEST_PACKAGES) $(call unless_present,git,git) \
		$(call unless_present,pip3,python3-pip) $(call unless_present,npm,npm)
	@cd tests && $(AS_ROOT) env RUNSC_C=../build/runsc-c python3 -B -m unittest -v e2e.clients

bench: BENCH = bench.compare --json build/bench.json --chart docs/bench.svg
bench-scale: BENCH = bench.scale
bench-restore: BENCH = bench.restore
bench-docker: BENCH = testbed build/runsc-c python3 -m bench.docker --json build/bench-docker.json
bench-docker: BENCH_PACKAGES = busybox-static catatonit docker.io iproute2 iptables
bench bench-scale bench-docker bench-restore: all
	@.ci/install-packages mmdebstrap mount python3 runc $(BENCH_PACKAGES)
	ninja -C build bench-programs
	@$(AS_ROOT) env PYTHONPATH=tests python3 -B -m bench.root '$(GALLERY_CACHE)'
	@$(AS_ROOT) env PYTHONPATH=tests python3 -B -m $(BENCH) build --cache '$(GALLERY_CACHE)' \
		--only '$(ONLY)' --runtimes '$(RUNTIMES)' $(if $(ROUNDS),--rounds '$(ROUNDS)')

bench-do: all
	@.ci/install-packages bubblewrap python3
	@$(AS_ROOT) env PYTHONPATH=tests python3 -B -m bench.do build/runsc-c

bench-network: all
	@.ci/install-packages iperf3 iproute2 python3 runc
	@$(AS_ROOT) env PYTHONPATH=tests python3 -B -m bench.network build/runsc-c

lint: build/build.ninja build-gcc/build.ninja
	@.ci/install-packages $(LINT_PACKAGES)
	find $(SOURCE_FOLDERS) -name '*.[ch]' | xargs clang-format --dry-run --Werror
	python3 -B tests/check_includes.py
	pyflakes3 examples runsc-shim tests
	pycodestyle --max-line-length=120 examples runsc-shim tests
	mypy --strict --cache-dir=build/mypy runsc-shim/package examples/interpreter/interpreter.py
	shellcheck .ci/* runsc-shim/package/make-deb tests/*.sh tests/bench/jobs/*.sh tests/gallery/*.sh tests/gallery/*/*.sh
	ninja -C build-gcc
	find $(SOURCE_FOLDERS) -name '*.c' -not -path 'tests/gallery/*' | \
		xargs -P "$$(nproc)" -n 8 clang-tidy --quiet -p build

format:
	find $(SOURCE_FOLDERS) -name '*.[ch]' | xargs clang-format -i

syscall-table: build/build.ninja
	ninja -C build syscall-table

host-calls: all
	ninja -C build tests/unit/stub-filter
	python3 -B tests/host_calls.py build --write

clean:
	rm -rf build build-sanitize build-coverage build-races build-gcc
