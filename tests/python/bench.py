"""Times a search from Python: each candidate is a move, a new schedule, and its modelled cycles."""

import random
import sys
import time

import warpld

CANDIDATES = 5000


def main(path: str, name: str) -> None:
    kernel = warpld.Cubin(path).function(name)
    kernel.reschedule()
    chance, best, tried = random.Random(0), kernel.cycles(), 0
    first, clock, processor = best, time.perf_counter(), time.process_time()
    while tried < CANDIDATES:
        index = chance.randrange(len(kernel))
        to = chance.choice(kernel.places(index))
        if to == index:
            continue
        tried += 1
        kernel.move(index, to)
        kernel.reschedule()
        cycles = kernel.cycles()
        if cycles <= best:
            best = cycles
        else:
            kernel.move(to, index)
    clock, processor = time.perf_counter() - clock, time.process_time() - processor
    print(f"{name}: {len(kernel)} instructions, {first} -> {best} modelled cycles")
    print(f"{tried / clock:.0f} candidates a second by the clock, and {tried / processor:.0f} by processor time")


if __name__ == "__main__":
    main(*sys.argv[1:])
