import multiprocessing
import sys


def square(number):
    return number * number


def total(count):
    with multiprocessing.Pool(2) as pool:
        return sum(pool.map(square, range(count + 1)))


def main():
    print(total(int(sys.argv[1])))
