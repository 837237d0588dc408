"""A sample of survival.py, with the programs that every host of the tests has."""
from e2e import survival


class Sample(survival.Survival):
    rounds = 2
    test_redis_with_a_client = test_make_with_two_jobs = None
