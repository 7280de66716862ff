"""`anydnn run`, on small C programs that were linked with stand-ins for oneDNN and OpenCL."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import anydnn
from anydnn._command.run import launcher_path

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

HEADERS = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n#include <string.h>\n"
VERSION = "typedef struct { int numbers[3]; const char *hash; } Version; Version *dnnl_version(void);"
ONEDNN = f"""{VERSION}
    Version *dnnl_version(void) {{ static Version version = {{{{3}}, "upstream"}}; return &version; }}
    void dnnl_primitive_execute(void) {{}}
    void dnnl_brgemm_create(void) {{}}
    void dnnl_sycl_interop_engine_create(void) {{}}
"""
PRINTS_HASH = f"{VERSION} int main(void) {{ return puts(dnnl_version()->hash) < 0; }}"
# Loads each argument, and runs its main. Like many a host, it keeps quiet about one that does not load.
HOST = """
    int main(int count, char **paths) {
        while (*++paths) {
            void *plugin = dlopen(*paths, RTLD_NOW);
            if (plugin) ((int (*)(void))dlsym(plugin, "main"))();
        }
    }
"""
ANYDNN = (sys.executable, "-m", "anydnn", "run")


class Folder:
    """Builds and runs in a folder with a space in its name."""

    def __init__(self, path):
        self.path = path

    def program(self, name, source, *options):
        command = ["cc", "-x", "c", "-", "-x", "none", "-o", name, "-Wl,--no-as-needed", *map(str, options), "-ldl"]
        subprocess.run(command, input=HEADERS + source, text=True, cwd=self.path, check=True)
        return self.path / name

    def library(self, soname, source, *options):
        return self.program(soname, source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *options)

    def rpath(self, kind="RPATH"):
        return f"-Wl,-rpath,{self.path},--{'disable' if kind == 'RPATH' else 'enable'}-new-dtags"

    def run(self, *command, launcher=None, options=None, **settings):
        launcher = (launcher_path(), "run") if launcher is None else launcher
        environment = {
            **os.environ,
            "ANYDNN_LIBRARY": anydnn.library_path(),
            "PYTHONPATH": os.pathsep.join([str(Path(anydnn.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
            **settings,
        }
        options = {"capture_output": True, "text": True, "timeout": 60, **(options or {})}
        return subprocess.run([*launcher, *command], cwd=self.path, env=environment, check=False, **options)

    def output(self, *command, **settings):
        finished = self.run(*command, **settings)
        assert finished.returncode == 0 and "anydnn run" not in finished.stderr, finished.stderr
        return finished.stdout


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a b").mkdir()
    return Folder(tmp_path / "a b")


@pytest.fixture
def caller(folder):
    return folder.program("caller", PRINTS_HASH, folder.library("libdnnl.so.3.6", ONEDNN), folder.rpath())


@pytest.mark.parametrize(
    "soname, search",
    [
        ("libdnnl.so.3", "RPATH"),
        ("libdnnl.so.3.6", "RUNPATH"),
        ("libdnnl.so", "RPATH"),
        ("libdnnl-0a1b2c3d.so.3.1", "RPATH"),
    ],
)
def test_any_soname_and_search_path(folder, soname, search):
    program = folder.program("caller", PRINTS_HASH, folder.library(soname, ONEDNN), folder.rpath(search))
    assert folder.output(program, launcher=(), LD_LIBRARY_PATH="") == "upstream\n"
    assert folder.output(program).startswith("anydnn-")
    (folder.path / soname).unlink()
    assert folder.output(program).startswith("anydnn-")


@pytest.mark.parametrize("soname", ["libdnnl_tools.so.3", "libdnnl-tools.so"])
def test_a_library_with_a_like_name_is_left_alone(folder, soname):
    library = folder.library(soname, 'int main(void) { puts("itself"); }')
    assert folder.output(folder.program("host", HOST), library) == "itself\n"


def test_names_and_paths_that_are_opened_give_one_library(folder):
    source = f"""{VERSION}
        int main(int count, char **names) {{
            while (*++names) {{
                Version *(*version)(void) = dlsym(dlopen(*names, RTLD_NOW), "dnnl_version");
                printf("%s %p\\n", version()->hash, version);
            }}
        }}
    """
    names = [folder.library("libdnnl.so.3.6", ONEDNN), "libdnnl.so.3", "libdnnl.so", "/nowhere/libdnnl.so.3.13"]
    lines = folder.output(folder.program("opener", source), *names).splitlines()
    assert lines == [lines[0]] * 4 and lines[0].startswith("anydnn-")


def test_children_run_on_it_from_any_folder(folder, caller):
    (folder.path / "copy").symlink_to(anydnn.library_path())
    assert folder.output("sh", "-c", 'cd / && "$0"; true', caller, ANYDNN_LIBRARY="copy").startswith("anydnn-")


def test_an_install_with_a_space_finds_its_own_files(folder, caller):
    for name in ("anydnn-run", "libanydnn_run.so"):
        shutil.copy(launcher_path().with_name(name), folder.path)
    launcher = (folder.path / "anydnn-run", "run")
    assert "libdnnl.so.3: No such file" in folder.run(caller, launcher=launcher, ANYDNN_LIBRARY="").stderr
    (folder.path / "libdnnl.so.3").symlink_to(anydnn.library_path())
    assert folder.output(caller, launcher=launcher, ANYDNN_LIBRARY="").startswith("anydnn-")


def test_the_users_own_preloads_and_auditors_stay(folder, caller):
    greets = '__attribute__((constructor)) static void greet(void) { fputs("%s\\n", stderr); }'
    folder.library("preload.so", greets % "preloaded")
    folder.library("audit.so", "unsigned la_version(unsigned version) { return version; }" + greets % "audited")
    settings = {"LD_PRELOAD": "./preload.so", "LD_AUDIT": "./audit.so"}
    # Once in each launcher, and once in the program.
    finished = folder.run(launcher_path(), "run", caller, **settings)
    assert finished.stdout.startswith("anydnn-")
    assert finished.stderr.split() == ["audited", "preloaded"] * 3
    auditors = folder.output(launcher_path(), "run", "printenv", "LD_AUDIT", **settings).strip().split(":")
    assert [Path(path).name for path in auditors] == ["audit.so", "libanydnn_run.so"]


def test_static_tls_has_room_for_an_allocator_and_leaves_room_in_the_smallest_stack(folder):
    tls = '__attribute__((tls_model("initial-exec"))) __thread char room[4096]; char *start(void) { return room; }'
    source = """#include <pthread.h>
        void *start(void *);
        int main(void) {
            pthread_attr_t small;
            pthread_t thread;
            return pthread_attr_init(&small) || pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN)
                || pthread_create(&thread, &small, start, 0) || pthread_join(thread, 0) || puts("ran") < 0;
        }
    """
    program = folder.program("caller", source, folder.library("tls.so", tls), folder.rpath(), "-pthread")
    assert folder.output(program, GLIBC_TUNABLES="glibc.malloc.check=0") == "ran\n"
    for chosen in ("glibc.malloc.check=0", "glibc.rtld.optional_static_tls=1000000"):
        tunables = folder.output("printenv", "GLIBC_TUNABLES", GLIBC_TUNABLES=chosen)
        assert chosen in tunables.strip().split(":") and tunables.count("static_tls") == 1


def test_a_program_without_onednn_gains_neither_it_nor_opencl(folder):
    maps = folder.output("cat", "/proc/self/maps")
    assert "libanydnn_run.so" in maps
    assert not any(name in maps for name in ("libdnnl", "libOpenCL", "libgomp"))


@pytest.mark.parametrize("launcher", [None, ANYDNN], ids=["native", "python"])
class TestPassingThrough:
    def test_arguments_streams_and_status(self, folder, launcher):
        words = [b"--help", b"", b"a b", b"\xff", b"--"]
        script = 'printf "%s|" "$@"; cat; echo to stderr >&2; exit 7'
        options = {"input": b"in", "text": False}
        finished = folder.run("--", "sh", "-c", script, "sh", *words, launcher=launcher, options=options)
        assert (finished.stdout, finished.stderr) == (b"|".join([*words, b"in"]), b"to stderr\n")
        assert finished.returncode == 7

    def test_it_becomes_the_command_and_ends_by_its_signal(self, folder, launcher):
        finished = folder.run("sh", "-c", "echo $PPID; kill -TERM $$", launcher=launcher)
        assert (int(finished.stdout), finished.returncode) == (os.getpid(), -signal.SIGTERM)

    def test_ignored_signals(self, folder, launcher):
        source = """#include <signal.h>
            int main(void) { for (int i = 1; i < 32; i++) if (signal(i, SIG_DFL) == SIG_IGN) printf("%d ", i); }
        """
        program = folder.program("ignored", source)
        # Python cannot tell whether SIGPIPE was ignored before it started.
        for ignored in ["HUP INT"] if launcher else ["HUP INT", "PIPE"]:
            shell = ("sh", "-c", f'trap "" {ignored}; exec "$@"', "sh")
            through = (*shell, *(launcher or (launcher_path(), "run")))
            assert folder.output(program, launcher=through) == folder.output(program, launcher=shell) != ""


@pytest.mark.parametrize(
    "command, settings, status, message",
    [
        ([], {}, 125, "usage: anydnn run COMMAND"),
        (["--fast", "true"], {}, 125, "usage: anydnn run COMMAND"),
        (["no-such-thing"], {}, 127, "no-such-thing: no such command"),
        (["./script"], {}, 127, "./script: its interpreter is missing"),
        (["./text"], {}, 126, "./text: Permission denied"),
        (["true"], {"ANYDNN_LIBRARY": "absent"}, 125, "ANYDNN_LIBRARY is absent: No such file"),
        (["true"], {"ANYDNN_LIBRARY": "text"}, 125, "ANYDNN_LIBRARY is text: not a shared library"),
    ],
)
def test_bad_commands(folder, command, settings, status, message):
    (folder.path / "text").write_text("words")
    (folder.path / "script").write_text("#!/nowhere/sh\n")
    (folder.path / "script").chmod(0o755)
    finished = folder.run(*command, **settings)
    assert finished.returncode == status and message in finished.stderr


def test_onednn_2_stops_a_program_and_is_left_to_a_plugin(folder):
    linked = [folder.library("libdnnl.so.2", ONEDNN), folder.rpath()]
    complaint = "links libdnnl.so.2, but anyDNN has the ABI of oneDNN 3"
    finished = folder.run(folder.program("caller", PRINTS_HASH, *linked))
    assert (finished.returncode, finished.stdout) == (126, "") and f"caller {complaint}" in finished.stderr
    finished = folder.run(folder.program("host", HOST), folder.library("plugin.so", PRINTS_HASH, *linked))
    assert (finished.returncode, finished.stdout) == (0, "upstream\n") and f"plugin.so {complaint}" in finished.stderr


def test_a_static_onednn_stops_a_program_and_is_named_in_a_plugin(folder):
    source = ONEDNN + 'char *banner = "info,oneDNN v%d.%d.%d (commit %s)"; int main(void) { puts("ran"); }'
    finished = folder.run(folder.program("caller", source))
    assert (finished.returncode, finished.stdout) == (126, "") and "oneDNN linked in statically" in finished.stderr
    finished = folder.run(folder.program("host", HOST), folder.library("plugin.so", source))
    assert finished.stdout == "ran\n" and "plugin.so holds a oneDNN of its own" in finished.stderr


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_missing_functions_are_named(folder, hash_style):
    source = f"""{VERSION}
        void dnnl_brgemm_create(void), dnnl_sycl_interop_engine_create(void);
        __attribute__((weak)) void dnnl_optional(void);
        void unused(void) {{ dnnl_brgemm_create(), dnnl_sycl_interop_engine_create(), dnnl_optional(); }}
        int main(void) {{ puts(dnnl_version()->hash); }}
    """
    linked = [folder.library("libdnnl.so.3.6", ONEDNN), f"-Wl,--hash-style={hash_style}"]
    named = "needs what anyDNN lacks: dnnl_brgemm_create, dnnl_sycl_interop_engine_create\n"
    lazy = folder.run(program := folder.program("lazy", source, *linked, "-Wl,-z,lazy"))
    assert lazy.stdout.startswith("anydnn-") and lazy.stderr == f"anydnn run: {program} {named}"
    # This one exports nothing.
    assert folder.run(folder.program("fixed", source, *linked, "-no-pie", "-Wl,-z,lazy")).stderr.endswith(named)
    eager = folder.run(folder.program("eager", source, *linked, "-Wl,-z,now"))
    assert eager.returncode == 127 and f"eager {named}" in eager.stderr
    # The first comes before the library, and the second after it.
    plugins = [folder.library(name, source, *linked) for name in ("first.so", "second.so")]
    hosted = folder.run(folder.program("host", HOST), *plugins)
    assert hosted.stdout == "" and hosted.stderr == "".join(f"anydnn run: {plugin} {named}" for plugin in plugins)


CALLS_OPENMP = f"""{VERSION} int omp_get_max_threads(void);
    int main(void) {{ printf("%.7s %d\\n", dnnl_version()->hash, omp_get_max_threads()); }}
"""


@pytest.mark.parametrize("soname", ["libdnnl.so.3", "libdnnl.so.3.6"])
def test_openmp_is_supplied_to_a_plugin(folder, soname):
    onednn, host = folder.library(soname, ONEDNN), folder.program("host", HOST)
    plugin = folder.library("plugin.so", CALLS_OPENMP, onednn)
    assert folder.output(host, plugin, OMP_NUM_THREADS="5") == "anydnn- 5\n"
    # Here anyDNN is already there when the plug-in that calls OpenMP comes.
    lines = folder.output(host, folder.library("first.so", PRINTS_HASH, onednn), plugin, OMP_NUM_THREADS="5")
    assert lines.splitlines()[1:] == ["anydnn- 5"]


def test_openmp_is_supplied_to_a_program_that_was_linked_through_onednn(folder):
    onednn = folder.library("libdnnl.so.3", ONEDNN + "int omp_get_max_threads(void) { return 0; }")
    assert folder.output(folder.program("caller", CALLS_OPENMP, onednn), OMP_NUM_THREADS="5") == "anydnn- 5\n"


def test_an_openmp_runtime_that_is_there_is_shared(folder):
    onednn = folder.library("libdnnl.so.3", ONEDNN)
    runtime = folder.library("libiomp5.so", "int omp_get_max_threads(void) { return 77; }")
    plugins = [
        folder.library("own.so", CALLS_OPENMP, onednn, runtime, folder.rpath()),
        folder.library("bare.so", CALLS_OPENMP, onednn),
    ]
    assert folder.output(folder.program("host", HOST), *plugins) == "anydnn- 77\n" * 2


OPENCL = """
    int clGetDeviceInfo(void *, unsigned, size_t, void *, size_t *);
    void *clGetExtensionFunctionAddressForPlatform(void *, const char *);
    typedef __typeof__(&clGetDeviceInfo) Info;
    typedef __typeof__(&clGetExtensionFunctionAddressForPlatform) Address;
    typedef int Launch(void *, void *, unsigned, void *, void *, void *, unsigned, void *, void *);
    Launch clEnqueueNDRangeKernel;
    #define OPENED(name) dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name)
    #define UNHOOKED(name) ((Address)OPENED(clGetExtensionFunctionAddressForPlatform))(0, "unhooked " #name)
    #define LAUNCH_PARAMETERS void *q, void *k, unsigned d, void *o, void *i, void *g, unsigned c, void *l, void *e
"""
LOADER = f"""{OPENCL}
    int clGetDeviceInfo(void *d, unsigned name, size_t size, void *v, size_t *s) {{ return name + size; }}
    void *clGetExtensionFunctionAddressForPlatform(void *p, const char *name) {{ return (char *)name + 1; }}
    int clEnqueueNDRangeKernel(LAUNCH_PARAMETERS) {{ return d + c + (long)e; }}
    int clGetPlatformIDs(unsigned room, void **platforms, unsigned *count) {{ return 0; }}
    int clGetDeviceIDs(void *platform, long type, unsigned room, void **devices, unsigned *count) {{ return 0; }}
"""
# Finds the loader as anyDNN does, and leaves a mark on each answer.
MARKING_LIBRARY = f"""{ONEDNN} {OPENCL}
    int anydnn_ocl_get_device_info(void *d, unsigned name, size_t size, void *v, size_t *s) {{
        return 100 + ((Info)UNHOOKED(clGetDeviceInfo))(d, name, size, v, s);
    }}
    void *anydnn_ocl_get_extension_function_address(void *p, const char *name) {{
        return (char *)((Address)UNHOOKED(clGetExtensionFunctionAddressForPlatform))(p, name) + 1;
    }}
    int anydnn_ocl_enqueue_kernel(LAUNCH_PARAMETERS) {{
        return 100 + ((Launch *)UNHOOKED(clEnqueueNDRangeKernel))(q, k, d, o, i, g, c, l, e);
    }}
"""
ASKS = f"""{OPENCL} int main(void) {{
    printf("%%d %%s %%d", %s(0, 1, 2, 0, 0), (char *)%s(0, "abcd"), %s(0, 0, 1, 0, 0, 0, 2, 0, (void *)4));
}}"""
HOOKED = {
    "clGetDeviceInfo": "Info",
    "clGetExtensionFunctionAddressForPlatform": "Address",
    "clEnqueueNDRangeKernel": "Launch *",
}
BY_NAME = ASKS % tuple(HOOKED)
BY_DLSYM = ASKS % tuple(f"(({kind})OPENED({name}))" for name, kind in HOOKED.items())
WRAPS_DLSYM = """
    void *dlsym(void *handle, const char *name) {
        void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
        return real(handle, name);
    }
"""


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-no-pie", "dlsym"])
def test_a_programs_opencl_queries_go_to_the_library_and_its_own_to_the_loader(folder, binding):
    loader = folder.library("libOpenCL.so.1", LOADER)
    library = folder.library("marking.so", MARKING_LIBRARY, folder.rpath())
    source, linked = (BY_DLSYM, []) if binding == "dlsym" else (BY_NAME, [loader, binding])
    program = folder.program("caller", source, *linked, folder.rpath())
    assert folder.output(program, launcher=()) == "3 bcd 7"
    assert folder.output(program, ANYDNN_LIBRARY=library) == "103 cd 107"
    # Such as oneDNN itself, to compare with.
    assert folder.output(program, ANYDNN_LIBRARY=folder.library("other.so", ONEDNN)) == "3 bcd 7"


def test_other_opencl_calls_do_not_load_the_library(folder):
    source = """int clGetPlatformIDs(unsigned, void **, unsigned *);
        int main(void) {
            clGetPlatformIDs(0, 0, 0);
            puts(dlopen("libdnnl.so.3", RTLD_NOW | RTLD_NOLOAD) ? "loaded" : "not loaded");
        }
    """
    program = folder.program("caller", source, folder.library("libOpenCL.so.1", LOADER), folder.rpath())
    assert folder.output(program) == "not loaded\n"


def test_usm_is_found_on_this_driver(folder):
    source = f"""{OPENCL}
        int clGetPlatformIDs(unsigned, void **, unsigned *), clGetDeviceIDs(void *, long, unsigned, void **, unsigned *);
        enum {{ CL_DEVICE_TYPE_DEFAULT = 1, CL_DEVICE_EXTENSIONS = 0x1030 }};
        int main(void) {{
            void *platform, *device;
            static char extensions[1 << 16];
            return clGetPlatformIDs(1, &platform, 0) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, 0)
                || clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, 0)
                || !clGetExtensionFunctionAddressForPlatform(platform, "clDeviceMemAllocINTEL") || puts(extensions) < 0;
        }}
    """
    # With no search path, it runs on the machine's own loader.
    program = folder.program("caller", source, folder.library("libOpenCL.so.1", LOADER))
    assert folder.output(program).split().count("cl_intel_unified_shared_memory") == 1
    # As overlays and shims that share a GPU do.
    wrapper = folder.library("wrapper.so", WRAPS_DLSYM).relative_to(folder.path)
    preloads = f"./{wrapper} {os.environ.get('LD_PRELOAD', '')}"
    assert "cl_intel_unified_shared_memory" in folder.output(program, LD_PRELOAD=preloads)
