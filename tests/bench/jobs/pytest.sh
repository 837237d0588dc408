# shellcheck shell=sh
# Part of NumPy's own suite, which parses text and uses temporary files.
python3 -m pytest --quiet -p no:cacheprovider --pyargs numpy.lib.tests.test_loadtxt numpy.lib.tests.test__datasource \
    numpy.core.tests.test_memmap -k 'not ValidHTTP and not InvalidHTTP' >report || { cat report; exit 1; }
tail -n 1 report | grep -o passed
