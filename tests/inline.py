"""A cluster whose workers are in this process."""

import pickle
from concurrent.futures import Future

from miai.core.errors import WorkerDied
from miai.pipelines.scaling import host
from miai.pipelines.scaling.cluster import Cluster, Link


class Inline(Cluster):
    """Its workers answer at once, by way of a pickle. One dies at each call of work whose number is `fatal`."""

    deaths = (WorkerDied,)

    def __init__(self, size, fatal=()):
        self.size, self.fatal, self.calls, self.hired = size, fatal, 0, 0

    def start(self):
        self.hired += 1
        return InlineLink(self)


class InlineLink(Link):
    def __init__(self, cluster):
        self.cluster, self.host = cluster, host.Host(1)

    def call(self, method, *arguments):
        future = Future()
        self.cluster.calls += method != "start"
        if self.host is None or (method != "start" and self.cluster.calls in self.cluster.fatal):
            self.close(patient=False)
            future.set_exception(WorkerDied("Its node is gone."))
        else:
            future.set_result(pickle.loads(pickle.dumps(self.host.call(method, *arguments))))
        return future

    def close(self, patient):
        if self.host is not None:
            self.host.close()
        self.host = None
