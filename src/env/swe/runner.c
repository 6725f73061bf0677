/* The drivers keep to Python 3.5, which old trees need. */
#include "env/swe/runner.h"

#include <glib.h>

/* The tree is kept off the path until these modules are loaded, so that it can't stand in for them.
 */
static const char PRELUDE[] = "import os, sys\n"
                              "sys.path[:] = [path for path in sys.path if path]\n"
                              "import binascii, runpy, unittest, warnings\n"
                              "def open_report():\n"
                              "    stream = os.fdopen(os.dup(1), 'wb', 0)\n"
                              "    os.dup2(2, 1)\n"
                              "    key = binascii.hexlify(os.urandom(16))\n"
                              "    stream.write(key + b'\\n')\n"
                              "    def report(status, name):\n"
                              "        line = u' %s %s\\n' % (status, name.replace('\\n', ' '))\n"
                              "        stream.write(key + line.encode('utf-8', 'replace'))\n"
                              "    return report\n"
                              "def enter_tree():\n"
                              "    os.environ['PYTHONPATH'] = sys.argv[1]\n"
                              "    sys.path[:0] = sys.argv[1].split(':')\n"
                              "def watch(cls, method, observe):\n"
                              "    original = getattr(cls, method)\n"
                              "    def watched(*args, **options):\n"
                              "        observe(*args)\n"
                              "        return original(*args, **options)\n"
                              "    setattr(cls, method, watched)\n";

static const char SYMPY[] =
    "def main(report, files):\n"
    "    warnings.simplefilter('ignore')\n"
    "    enter_tree()\n"
    "    import sympy\n"
    "    try:\n"
    "        from sympy.testing.runtests import PyTestReporter\n"
    "    except ImportError:\n"
    "        from sympy.utilities.runtests import PyTestReporter\n"
    "    running = ['']\n"
    "    def enter(reporter, test):\n"
    "        running[0] = test.__name__\n"
    "    watch(PyTestReporter, 'entering_test', enter)\n"
    "    for method, status in [('pass', 'P'), ('fail', 'F'), ('exception', 'F'),\n"
    "                           ('xfail', 'X'), ('xpass', 'S'), ('skip', 'S')]:\n"
    "        watch(PyTestReporter, 'test_' + method,\n"
    "              lambda *args, status=status: report(status, running[0]))\n"
    "    sympy.test(*files, verbose=True, colors=False, subprocess=False, seed=0)\n";

/* SWE-bench names a test that has a docstring by its first line. Only the first result object is
 * heard, since Django's tests of its own runner make more. */
static const char DJANGO[] =
    "def main(report, files):\n"
    "    results = []\n"
    "    def observe(status, result, test):\n"
    "        results[:] = results or [result]\n"
    "        if result is results[0] and status:\n"
    "            report(status, str(test))\n"
    "            if test.shortDescription():\n"
    "                report(status, test.shortDescription())\n"
    "    for method, status in [('startTest', ''), ('addSuccess', 'P'), ('addFailure', 'F'),\n"
    "                           ('addError', 'F'), ('addExpectedFailure', 'X'),\n"
    "                           ('addUnexpectedSuccess', 'S'), ('addSkip', 'S')]:\n"
    "        watch(unittest.TestResult, method,\n"
    "              lambda result, test, *rest, status=status: observe(status, result, test))\n"
    "    watch(unittest.TestResult, 'addSubTest',\n"
    "          lambda result, test, part, fault: observe(fault and 'F', result, test))\n"
    "    enter_tree()\n"
    "    sys.path.insert(0, os.path.abspath('tests'))\n"
    "    labels = [name[6:] if name.startswith('tests/') else name for name in files]\n"
    "    labels = [name[:-3] if name.endswith('.py') else name for name in labels]\n"
    "    sys.argv[1:] = ['--verbosity', '2', '--settings=test_sqlite', '--parallel', '1']\n"
    "    sys.argv += [label.replace('/', '.') for label in labels]\n"
    "    runpy.run_path(os.path.abspath('tests/runtests.py'), run_name='__main__')\n";

/* Only pytest's own tree is to supply pytest. */
static const char PYTEST[] =
    "def main(tell, files):\n"
    "    class Plugin(object):\n"
    "        def pytest_configure(self, config):\n"
    "            self.spell = getattr(config, 'cwd_relative_nodeid', str)\n"
    "        def pytest_runtest_logreport(self, report):\n"
    "            name = self.spell(report.nodeid).replace('::()::', '::')\n"
    "            is_expected = hasattr(report, 'wasxfail')\n"
    "            if report.failed:\n"
    "                tell('F', name)\n"
    "            elif report.skipped:\n"
    "                tell('X' if is_expected else 'S', name)\n"
    "            elif report.when == 'call':\n"
    "                tell('S' if is_expected else 'P', name)\n"
    "    try:\n"
    "        import pytest\n"
    "    except ImportError:\n"
    "        pass\n"
    "    enter_tree()\n"
    "    import pytest\n"
    "    pytest.main(['-rA', '--color=no', '--maxfail=0'] + files, plugins=[Plugin()])\n";

static const HpSweRunner RUNNERS[] = {
    {"sympy/sympy", "python3 -W ignore -c 'import sympy'",
     (const char *const[]){"sympy/testing", "sympy/utilities/runtests.py",
                           "sympy/utilities/pytest.py", NULL},
     SYMPY},
    {"django/django", "python3 tests/runtests.py --help",
     (const char *const[]){"django/test", NULL}, DJANGO},
    {NULL, "python3 -c 'import pytest'",
     (const char *const[]){"pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml",
                           "pytest.py", "pytest", "_pytest", NULL},
     PYTEST},
};

const HpSweRunner *hp_swe_runner_find(const char *repo)
{
    const HpSweRunner *runner = RUNNERS;
    while (runner->repo && !g_str_equal(runner->repo, repo))
        runner++;
    return runner;
}

char *hp_swe_driver_dup(const HpSweRunner *runner)
{
    return g_strconcat(PRELUDE, runner->main, "main(open_report(), sys.argv[2:])\n", NULL);
}
