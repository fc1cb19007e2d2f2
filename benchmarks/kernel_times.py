"""Where the time of one call goes, kernel by kernel."""

import time
from collections import Counter
from unittest import mock

from planish import memory
from planish.compute.cpu import Cpu
from planish.compute.cuda import Cuda

SHOWN = 10  # kernels


def _on_cpu(run, device, *launch):
    start = time.perf_counter()
    run(device, *launch)
    seconds = time.perf_counter() - start
    return lambda: seconds


def _on_gpu(run, device, *launch):
    """Between two events, which for a short kernel is the time that its launch takes."""
    from cuda.bindings import driver

    with device.stream.context:
        events = [memory.check(driver.cuEventCreate(0)) for _ in range(2)]
        memory.check(driver.cuEventRecord(events[0], device.stream.handle))
        run(device, *launch)
        memory.check(driver.cuEventRecord(events[1], device.stream.handle))

    def seconds():
        with device.stream.context:
            memory.check(driver.cuEventSynchronize(events[1]))
            milliseconds = memory.check(driver.cuEventElapsedTime(*events))
            for event in events:
                memory.check(driver.cuEventDestroy(event))
        return milliseconds / 1000

    return seconds


def profile(call, on_gpu):
    """A line of text. Sweeps are not recorded as graphs meanwhile, so that each kernel shows."""
    kind, timer = (Cuda, _on_gpu) if on_gpu else (Cpu, _on_cpu)
    run, launches = kind.run, []

    def timed(device, kernel, *arguments):
        launches.append((".".join(kernel.name.split(".")[-2:]), timer(run, device, kernel, *arguments)))

    with mock.patch.object(kind, "run", timed), mock.patch.object(kind, "record", lambda _, plain: plain):
        call()
    seconds, counts = Counter(), Counter(name for name, _ in launches)
    for name, measured in launches:
        seconds[name] += measured()
    most = (f"{name} {1e3 * value:.0f} ms in {counts[name]}" for name, value in seconds.most_common(SHOWN))
    return f"{len(launches):,} launches take {1e3 * seconds.total():.0f} ms: {', '.join(most)}"
