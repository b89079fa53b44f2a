import operator
import os
import pickle
import subprocess
import sys
from functools import partial
from itertools import count, islice

import numpy as np
import psutil
import pytest
from servers import wait_until

from vfstream.errors import VfstreamError
from vfstream.models.loading import load_engine
from vfstream.models.network import load_network
from vfstream.models.runtime import probe
from vfstream.parallel import parallel_map


def test_results_keep_their_order_and_items_are_taken_as_needed():
    assert list(islice(parallel_map(partial(operator.mul, 3), count(), 2), 20)) == list(range(0, 60, 3))


def test_a_jobs_error_reaches_the_caller():
    with pytest.raises(ValueError, match="two"):
        list(parallel_map(int, ["1", "two"], 2))


def test_a_worker_that_dies_is_an_error_and_not_a_wait():
    with pytest.raises(VfstreamError, match="worker process died"):
        list(parallel_map(os._exit, [1], 2))


def test_workers_end_when_their_parent_is_killed():
    program = (
        "import time, vfstream.parallel as p\nfor _ in p.parallel_map(time.sleep, [0, 99, 99], 2): print(flush=True)"
    )
    with psutil.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        parent.stdout.readline()
        workers = parent.children(recursive=True)
        parent.kill()
    assert len(workers) >= 2
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))


def test_a_pickled_network_is_loaded_again_from_its_file(model_path):
    network = load_network(model_path)
    assert np.array_equal(pickle.loads(pickle.dumps(network)).embed(probe()), network.embed(probe()))


@pytest.mark.parametrize("system", ["fused", "cohort", "crossmatch"])
def test_every_system_can_go_to_a_worker(system):
    engine = load_engine("none", system=system)
    assert pickle.loads(pickle.dumps(engine)).fingerprint == engine.fingerprint
