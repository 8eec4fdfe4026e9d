"""Programs that have run out of something."""

import os

from tests.incidents.facts import accept_queue, descriptors, logs_again
from tests.incidents.launch import ready_script, script, small_disk
from tests.incidents.peers import WEB, waiting_clients
from tests.incidents.registry import Staged, healthy, incident

HOARDING_SERVER = f"""
    import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    listener, clients = socket.create_server(('127.0.0.1', {WEB})), []; print('ready')
    while True:
        try: clients.append(listener.accept()[0])
        except OSError: time.sleep(0.5); continue
        clients[-1].recv(999); clients[-1].sendall(b'HTTP/1.1 204 No Content\\r\\n\\r\\n')
"""


@incident("It has used all 64 of its descriptors, and logs nothing.", "resource_exhausted", words=("64",))
def server_at_its_descriptor_limit():
    server = ready_script("server", HOARDING_SERVER)
    waiting_clients(70)
    return Staged(server, lambda: descriptors(server) == 64 and accept_queue(WEB))


@healthy("It uses half of its 64 descriptors.")
def server_at_half_its_descriptor_limit():
    server = ready_script("server", HOARDING_SERVER)
    waiting_clients(28)
    return Staged(server, lambda: descriptors(server) == 32 and accept_queue(WEB) == 0)


@incident("Its user is at the process limit, so every fork fails.", "resource_exhausted")
def dispatcher_at_the_process_limit():
    code = """
        import resource, subprocess
        workers = [subprocess.Popen(['sleep', '3600']) for _ in range(3)]
        resource.setrlimit(resource.RLIMIT_NPROC, (4, 4))
        while True:
            try: subprocess.run(['true'])
            except OSError as error: print(time.strftime('%F %T'), 'ERROR cannot start a job:', error)
            time.sleep(0.5)
    """
    return Staged(script("dispatcher", code), lambda: logs_again("dispatcher", "Resource temporarily unavailable"))


@incident("The disk under its output file is full, and it tries again without a word.", "resource_exhausted")
def exporter_on_a_full_disk():
    disk = small_disk("size=256k")
    code = """
        export = open('data/export.csv', 'wb', buffering=0)
        while True:
            try: export.write(bytes(65536))
            except OSError: time.sleep(0.5)
    """
    return Staged(script("exporter", code), lambda: os.statvfs(disk).f_bavail == 0)
